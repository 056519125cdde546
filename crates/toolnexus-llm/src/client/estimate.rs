//! Estimates tokens without a tokenizer, which most providers do not publish.

use serde_json::Value;
use toolnexus_core::{Content, ToolResult, ToolSpec};

use super::{Message, Reply};

/// This holds for English and for code. A provider's own counts correct it for other text.
pub(super) const BYTES_PER_TOKEN: usize = 4;
/// About what Anthropic and OpenAI charge for a large image.
const IMAGE: u64 = 1500;
/// Most of a PDF is fonts and images, and only its pages count.
const BASE64_PER_DOCUMENT_TOKEN: usize = 40;
/// The role of a message, or the id and the framing of a call.
const FRAME: u64 = 8;

pub(super) fn of_bytes(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

pub(super) fn of_message(message: &Message) -> u64 {
    match message {
        Message::User(content) => FRAME + content.iter().map(of_content).sum::<u64>(),
        Message::Assistant(reply) => FRAME + of_reply(reply),
        Message::Tool(results) => results.iter().map(|(_, result)| of_result(result)).sum(),
    }
}

pub(super) fn of_reply(reply: &Reply) -> u64 {
    let calls = reply.calls().iter();
    let calls = calls.map(|call| FRAME + of_bytes(call.name().len() + length(call.arguments())));
    of_bytes(reply.text().len() + reply.reasoning().len()) + calls.sum::<u64>()
}

pub(super) fn of_result(result: &ToolResult) -> u64 {
    let content: u64 = result.content().iter().map(of_content).sum();
    // The text usually repeats the structured content, which is then not sent.
    let data = of_bytes(result.structured_content().map_or(0, length));
    FRAME + content.max(data)
}

pub(super) fn of_tool(spec: &ToolSpec) -> u64 {
    FRAME + of_bytes(spec.name().len() + spec.description().len() + spec.input_schema_size())
}

fn of_content(content: &Content) -> u64 {
    match content {
        Content::Text { text, .. } => of_bytes(text.len()),
        Content::Image { .. } => IMAGE,
        Content::Resource { resource, .. } => match (resource.text(), resource.blob()) {
            (Some(text), _) => of_bytes(text.len()),
            (None, blob) => {
                IMAGE.max((blob.map_or(0, str::len) / BASE64_PER_DOCUMENT_TOKEN) as u64)
            }
        },
        _ => FRAME,
    }
}

/// About how long a value is as JSON.
fn length(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(|item| length(item) + 1).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| key.len() + 4 + length(it))
            .sum(),
        _ => 4,
    }
}
