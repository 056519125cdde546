//! Converts our types into rmcp's. Both serialize as MCP's JSON, so the conversion goes through
//! that.

use rmcp::model::{CallToolResult, ContentBlock, ErrorData, MetaObject, ProtocolVersion};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus_core::{Content, Error, ErrorKind, ToolResult};

pub(super) fn via_json<T: DeserializeOwned>(ours: impl Serialize) -> Result<T, ErrorData> {
    let converted = serde_json::to_value(ours).and_then(serde_json::from_value);
    converted.map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

/// Converts a list, and leaves out any item that rmcp cannot represent.
pub(super) fn items<T: DeserializeOwned>(
    ours: Result<Vec<impl Serialize>, Error>,
) -> Result<Vec<T>, ErrorData> {
    let left_out =
        |error: &ErrorData| tracing::warn!("an item cannot be served: {}", error.message);
    Ok(ours
        .map_err(error)?
        .iter()
        .filter_map(|item| via_json(item).inspect_err(left_out).ok())
        .collect())
}

/// Replaces a kind of content that the client's revision does not have with a text. Such a client
/// would refuse the whole result.
pub(super) fn fit_content(part: &mut Content, version: Option<&ProtocolVersion>) {
    let is_before = |first| version.is_some_and(|version| *version < first);
    *part = Content::text(match &*part {
        Content::ResourceLink {
            uri, name, extra, ..
        } if is_before(ProtocolVersion::V_2025_06_18) => {
            let description = extra.get("description").and_then(Value::as_str);
            let description = description.map(|it| format!("\n{it}")).unwrap_or_default();
            format!("The resource `{name}` is at {uri}{description}")
        }
        Content::Audio { mime_type, .. } if is_before(ProtocolVersion::V_2025_03_26) => {
            format!(
                "[Audio of the type {mime_type} is left out: this client's revision of MCP has none.]"
            )
        }
        _ => return,
    });
}

pub(super) fn result(mut result: ToolResult, version: Option<&ProtocolVersion>) -> CallToolResult {
    result
        .content_mut()
        .iter_mut()
        .for_each(|part| fit_content(part, version));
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
    let mut converted = CallToolResult::default();
    converted.structured_content = result.take_structured_content();
    converted.is_error = result.error_flag();
    let meta = Some(result.metadata()).filter(|meta| !meta.is_empty());
    converted.meta = meta.cloned().map(MetaObject);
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
