//! OpenAI's chat completions.

#[cfg(feature = "embeddings")]
pub(crate) mod embeddings;
#[cfg(feature = "client")]
mod provider;
#[cfg(feature = "client")]
mod stream;

use serde_json::{Value, json};
use toolnexus_core::{ToolResult, ToolSpec};

#[cfg(feature = "client")]
pub(crate) use self::provider::OpenAi;
use crate::ToolCall;
use crate::parts::Parts;
use crate::style::{Dialect, list};

pub(crate) const DIALECT: Dialect = Dialect {
    name: "openai",
    max_tools: 128,
    restricts_keys: false,
    tools,
    items,
    call,
    messages,
};

fn tools(tools: Vec<(&ToolSpec, Value)>) -> Value {
    let tool = |(spec, schema): (&ToolSpec, Value)| {
        let function =
            json!({"name": spec.name(), "description": spec.description(), "parameters": schema});
        json!({"type": "function", "function": function})
    };
    tools.into_iter().map(tool).collect()
}

fn items(reply: &Value) -> Option<&[Value]> {
    let message = reply.pointer("/choices/0/message").unwrap_or(reply);
    message.get("role").or(message.get("tool_calls"))?;
    Some(list(&message["tool_calls"]))
}

fn call(item: &Value) -> Option<ToolCall> {
    ToolCall::read(
        &item["id"],
        &item["function"]["name"],
        &item["function"]["arguments"],
    )
}

/// A tool message holds only text, so the images follow in a message from the user.
fn messages(results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
    let (mut messages, mut images) = (Vec::new(), Vec::new());
    for (call, result) in results {
        let parts = Parts::with_failure_in_text(result);
        messages.push(json!({"role": "tool", "tool_call_id": call.id(), "content": parts.text}));
        for image in parts.images {
            images
                .push(json!({"type": "text", "text": format!("An image from `{}`:", call.name())}));
            images.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
        }
    }
    if !images.is_empty() {
        messages.push(json!({"role": "user", "content": images}));
    }
    messages
}
