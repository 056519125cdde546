//! Anthropic's Messages.

#[cfg(feature = "client")]
mod provider;

use serde_json::{Value, json};
use toolnexus_core::{ToolResult, ToolSpec};

#[cfg(feature = "client")]
pub(crate) use self::provider::Anthropic;
use crate::ToolCall;
use crate::parts::Parts;
use crate::style::{Dialect, list};

pub(crate) const DIALECT: Dialect = Dialect {
    name: "anthropic",
    max_tools: usize::MAX,
    restricts_keys: true,
    tools,
    items,
    call,
    messages,
};

fn tools(tools: Vec<(&ToolSpec, Value)>) -> Value {
    let tool = |(spec, schema): (&ToolSpec, Value)| json!({"name": spec.name(), "description": spec.description(), "input_schema": schema});
    tools.into_iter().map(tool).collect()
}

fn items(reply: &Value) -> Option<&[Value]> {
    reply.get("content").map(list)
}

fn call(item: &Value) -> Option<ToolCall> {
    ToolCall::read(&item["id"], &item["name"], &item["input"])
        .filter(|_| item["type"] == "tool_use")
}

fn messages(results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
    let block = |(call, result): &(ToolCall, ToolResult)| {
        let content = blocks(Parts::of(result));
        json!({"type": "tool_result", "tool_use_id": call.id(), "content": content, "is_error": result.is_error()})
    };
    vec![json!({"role": "user", "content": results.iter().map(block).collect::<Value>()})]
}

fn blocks(Parts { text, images }: Parts<'_>) -> Vec<Value> {
    let images = images.iter().map(|image| {
        let source = json!({"type": "base64", "media_type": image.mime_type, "data": image.data});
        json!({"type": "image", "source": source})
    });
    [json!({"type": "text", "text": text})]
        .into_iter()
        .chain(images)
        .collect()
}
