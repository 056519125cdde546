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
    /// Sets the URI.
    pub fn with_uri(mut self, uri: impl Into<String>) -> Self {
        self.uri = uri.into();
        self
    }

    /// Returns the URI to pass to [`Library::read_resource`](crate::Library::read_resource).
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Returns the resource's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the resource holds.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Returns the media type, if it is known.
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
    /// Sets the pattern of the URIs.
    pub fn with_uri_template(mut self, template: impl Into<String>) -> Self {
        self.uri_template = template.into();
        self
    }

    /// Returns the pattern of the URIs, as an RFC 6570 template.
    pub fn uri_template(&self) -> &str {
        &self.uri_template
    }

    /// Returns the template's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what these resources hold.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }
}
