//! Converts rmcp's results into our types.

use rmcp::model::{CallToolResult, ContentBlock, ServerResult};
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolnexus_core::{Content, PromptMessages, ToolResult};

pub(super) trait Reply: DeserializeOwned {
    fn from_result(result: ServerResult) -> serde_json::Result<Self> {
        via_json_text(&result)
    }
}

impl Reply for Value {}

impl Reply for PromptMessages {}

impl Reply for ToolResult {
    /// Converts plain text directly. Most results are plain text, and this saves serializing and
    /// parsing them again.
    fn from_result(result: ServerResult) -> serde_json::Result<Self> {
        let is_plain = |block: &ContentBlock| {
            block
                .as_text()
                .is_some_and(|text| text.annotations.is_none() && text.meta.is_none())
        };
        match result {
            ServerResult::CallToolResult(CallToolResult {
                content,
                structured_content: None,
                is_error: Some(is_error),
                meta: None,
                ..
            }) if content.iter().all(is_plain) => {
                let text = |block| {
                    if let ContentBlock::Text(block) = block {
                        Some(Content::text(block.text))
                    } else {
                        None
                    }
                };
                Ok(Self::new(content.into_iter().filter_map(text)).with_error(is_error))
            }
            other => via_json_text(&other),
        }
    }
}

/// Converts through JSON text. Going through a `Value` would widen each `f32` and change its
/// digits.
fn via_json_text<T: DeserializeOwned>(result: &ServerResult) -> serde_json::Result<T> {
    serde_json::from_slice(&serde_json::to_vec(result)?)
}
