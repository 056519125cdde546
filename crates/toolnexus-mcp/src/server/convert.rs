//! Converts our types into rmcp's. Both serialize as MCP's JSON, so the conversion goes through
//! that.

use rmcp::model::{CallToolResult, ContentBlock, ErrorData};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus_core::{Content, Error, ErrorKind, ToolResult, ToolSpec};

pub(super) fn via_json<T: DeserializeOwned>(ours: impl Serialize) -> Result<T, ErrorData> {
    let converted = serde_json::to_value(ours).and_then(serde_json::from_value);
    converted.map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

/// Converts a list, and leaves out any item that rmcp cannot represent.
pub(super) fn items<T: DeserializeOwned>(
    ours: Result<Vec<impl Serialize>, Error>,
) -> Result<Vec<T>, ErrorData> {
    Ok(ours
        .map_err(error)?
        .iter()
        .filter_map(|item| via_json(item).ok())
        .collect())
}

/// Converts a tool. Its schema's type is forced to `object`, because a strict client refuses the
/// whole list if one schema has another type.
pub(super) fn tool(spec: &ToolSpec, name: String) -> Option<rmcp::model::Tool> {
    let mut tool = json!(spec);
    tool["name"] = name.into();
    if let Value::Object(schema) = &mut tool["inputSchema"] {
        schema.insert("type".to_owned(), "object".into());
    }
    let converted = serde_json::from_value(tool);
    converted
        .inspect_err(|error| tracing::warn!("`{}` cannot be served: {error}", spec.name()))
        .ok()
}

pub(super) fn result(mut result: ToolResult) -> CallToolResult {
    let block = |part: Content| match part {
        Content::Text { text, extra, .. } if extra.is_empty() => ContentBlock::text(text),
        // rmcp cannot represent a kind of content that it does not know, so that is sent as JSON
        // text.
        part => via_json(&part).unwrap_or_else(|_| ContentBlock::text(json!(part).to_string())),
    };
    let content = std::mem::take(result.content_mut())
        .into_iter()
        .map(block)
        .collect();
    // The other fields are converted through JSON, which keeps a missing `isError` distinct from
    // `false`.
    let mut converted: CallToolResult = via_json(&result).unwrap_or_default();
    converted.content = content;
    converted
}

/// Converts the error of a request that is not a tool call.
pub(super) fn error(error: Error) -> ErrorData {
    match error.kind() {
        ErrorKind::InvalidArguments => ErrorData::invalid_params(format!("{error:#}"), None),
        _ => ErrorData::internal_error(format!("{error:#}"), None),
    }
}
