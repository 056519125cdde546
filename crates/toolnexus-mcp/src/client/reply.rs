//! Converts rmcp's results into our types.

use rmcp::model::{CustomResult, ServerResult};
use serde_json::Value;
use toolnexus_core::{Content, Context, ToolResult};

use super::transport::unparsed;

/// Marks the context of a call whose result will be sent on, and most likely not looked into.
pub(crate) struct PassesThrough;

pub(super) fn into_json(result: ServerResult) -> serde_json::Result<Value> {
    match result {
        ServerResult::CustomResult(CustomResult(value)) => Ok(value),
        // Going straight to a `Value` would widen each `f32` and change its digits.
        typed => serde_json::from_slice(&serde_json::to_vec(&typed)?),
    }
}

/// Structured content that the transport has left unparsed stays so if it only passes through.
/// Otherwise it is parsed now, since later that would happen on the runtime's thread.
pub(super) async fn tool_result(mut result: Value, cx: &Context) -> anyhow::Result<ToolResult> {
    let Some(json) = unparsed::take(&mut result) else {
        return Ok(convert(result)?);
    };
    let passes_through = cx.extension::<PassesThrough>().is_some();
    let finish = move || {
        let result = convert(result)?;
        Ok(match passes_through {
            true => result.with_unparsed_content(unparsed::checked(json)?),
            false => result.with_structured_content(serde_json::from_str(&json)?),
        })
    };
    tokio::task::spawn_blocking(finish).await?
}

/// Moves each plain text over. serde would copy it, since it has to try each kind of content.
fn convert(mut result: Value) -> serde_json::Result<ToolResult> {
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
