//! Anthropic's Messages.

use serde_json::{Value, json};
use toolnexus_core::{ToolResult, ToolSpec};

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
    ToolCall::new(&item["id"], &item["name"], &item["input"]).filter(|_| item["type"] == "tool_use")
}

fn messages(results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
    let block = |(call, result): &(ToolCall, ToolResult)| {
        let Parts { text, images } = Parts::of(result);
        let mut content = vec![json!({"type": "text", "text": text})];
        for image in images {
            let source =
                json!({"type": "base64", "media_type": image.mime_type, "data": image.data});
            content.push(json!({"type": "image", "source": source}));
        }
        json!({"type": "tool_result", "tool_use_id": call.id(), "content": content, "is_error": result.is_error()})
    };
    vec![json!({"role": "user", "content": results.iter().map(block).collect::<Value>()})]
}
