//! Our types as rmcp's. Both are MCP's JSON, so that is the way between them.

use rmcp::model::{CallToolResult, ContentBlock, ErrorData};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus_core::{Content, Error, ErrorKind, ToolResult, ToolSpec};

pub(super) fn convert<T: DeserializeOwned>(ours: impl Serialize) -> Result<T, ErrorData> {
    let converted = serde_json::to_value(ours).and_then(serde_json::from_value);
    converted.map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

/// An item that rmcp cannot carry is left out.
pub(super) fn items<T: DeserializeOwned>(
    ours: Result<Vec<impl Serialize>, Error>,
) -> Result<Vec<T>, ErrorData> {
    Ok(ours
        .map_err(error)?
        .iter()
        .filter_map(|item| convert(item).ok())
        .collect())
}

/// A strict client refuses the whole list if one schema is not that of an object.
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
        // rmcp cannot carry a kind that it does not know, so a model gets to read it.
        part => convert(&part).unwrap_or_else(|_| ContentBlock::text(json!(part).to_string())),
    };
    let content = std::mem::take(result.content_mut())
        .into_iter()
        .map(block)
        .collect();
    // The rest goes by JSON, which keeps a flag that was left out apart from one that is false.
    let mut converted: CallToolResult = convert(&result).unwrap_or_default();
    converted.content = content;
    converted
}

/// A failure of a request that is no tool call.
pub(super) fn error(error: Error) -> ErrorData {
    match error.kind() {
        ErrorKind::InvalidArguments => ErrorData::invalid_params(format!("{error:#}"), None),
        _ => ErrorData::internal_error(format!("{error:#}"), None),
    }
}
