use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::spec::null_as_default;
use crate::{Content, Error, Metadata};

/// What a tool that ran gives back, whether it succeeded or failed. Serializes as an MCP result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    #[serde(default, deserialize_with = "null_as_default")]
    content: Vec<Content>,
    #[serde(default, deserialize_with = "keep_null")]
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Value>,
    // An `Option`, so that a result which leaves the flag out passes through unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
    #[serde(rename = "_meta", default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
}

impl ToolResult {
    /// A success made of these parts.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self {
            content: content.into_iter().collect(),
            structured_content: None,
            is_error: Some(false),
            metadata: Metadata::new(),
        }
    }

    /// A success with one text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new([Content::text(text)])
    }

    /// A failure with one text part. Say what went wrong and what to try next.
    pub fn error(text: impl Into<String>) -> Self {
        Self::text(text).with_error(true)
    }

    /// Marks the result as a failure or a success.
    pub fn with_error(mut self, is_error: bool) -> Self {
        self.is_error = Some(is_error);
        self
    }

    /// Sets the structured content.
    pub fn with_structured_content(mut self, value: Value) -> Self {
        self.structured_content = Some(value);
        self
    }

    pub(crate) fn without_structured_content(mut self) -> Self {
        self.structured_content = None;
        self
    }

    /// Sets one entry of the metadata.
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The text for a model: the text parts, one to a line, or else the structured content as JSON.
    pub fn output(&self) -> String {
        let texts: Vec<&str> = self.content.iter().filter_map(Content::as_text).collect();
        match &self.structured_content {
            Some(value) if texts.is_empty() => value.to_string(),
            _ => texts.join("\n"),
        }
    }

    /// The parts.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// The parts, for a hook to rewrite.
    pub fn content_mut(&mut self) -> &mut Vec<Content> {
        &mut self.content
    }

    /// The result as data, for a program.
    pub fn structured_content(&self) -> Option<&Value> {
        self.structured_content.as_ref()
    }

    /// The metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Whether the tool ran and failed.
    pub fn is_error(&self) -> bool {
        self.is_error.unwrap_or(false)
    }
}

/// Shows a call that could not run to a model, so that it can correct the call.
impl From<Error> for ToolResult {
    fn from(error: Error) -> Self {
        Self::error(format!("{error:#}"))
    }
}

fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
