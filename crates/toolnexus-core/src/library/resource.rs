use serde::{Deserialize, Serialize};

use crate::Metadata;

/// Something that can be read by its URI. Make one by deserializing an MCP resource object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    uri: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
    #[serde(flatten)]
    extra: Metadata,
}

impl Resource {
    /// The URI to read it by.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it holds.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// The media type.
    pub fn mime_type(&self) -> Option<&str> {
        self.mime_type.as_deref()
    }
}

/// A family of resources. Make one by deserializing an MCP resource template object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceTemplate {
    uri_template: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(flatten)]
    extra: Metadata,
}

impl ResourceTemplate {
    /// The pattern of their URIs, by RFC 6570.
    pub fn uri_template(&self) -> &str {
        &self.uri_template
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What they hold.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }
}
