//! Converts rmcp's results into our types.

use rmcp::model::{CustomResult, ServerResult};
use serde_json::Value;
use toolnexus_core::{Content, ToolResult};

pub(super) fn into_json(result: ServerResult) -> serde_json::Result<Value> {
    match result {
        ServerResult::CustomResult(CustomResult(value)) => Ok(value),
        // Going straight to a `Value` would widen each `f32` and change its digits.
        typed => serde_json::from_slice(&serde_json::to_vec(&typed)?),
    }
}

/// Moves each plain text over. serde would copy it, since it has to try each kind of content.
pub(super) fn tool_result(mut result: Value) -> serde_json::Result<ToolResult> {
    let part = |mut part: Value| {
        let is_plain = part["type"] == "text" && part.as_object().is_some_and(|it| it.len() == 2);
        match part.get_mut("text") {
            Some(Value::String(text)) if is_plain => Ok(Content::text(std::mem::take(text))),
            _ => serde_json::from_value(part),
        }
    };
    let parts = result.get_mut("content").and_then(Value::as_array_mut);
    let parts = parts.map(std::mem::take).unwrap_or_default();
    let mut result: ToolResult = serde_json::from_value(result)?;
    *result.content_mut() = parts.into_iter().map(part).collect::<Result<_, _>>()?;
    Ok(result)
}
