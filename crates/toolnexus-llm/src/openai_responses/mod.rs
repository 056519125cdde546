//! OpenAI's Responses.

#[cfg(feature = "client")]
mod provider;

use serde_json::{Value, json};
use toolnexus_core::{ToolResult, ToolSpec};

#[cfg(feature = "client")]
pub(crate) use self::provider::OpenAiResponses;
use crate::ToolCall;
use crate::parts::{Image, Parts};
use crate::style::{Dialect, list};

pub(crate) const DIALECT: Dialect = Dialect {
    name: "openai-responses",
    max_tools: usize::MAX,
    restricts_keys: false,
    tools,
    items,
    call,
    messages,
};

fn tools(tools: Vec<(&ToolSpec, Value)>) -> Value {
    let tool = |(spec, schema): (&ToolSpec, Value)| {
        // Strict mode would make every optional argument a required one.
        json!({
            "type": "function",
            "name": spec.name(),
            "description": spec.description(),
            "parameters": schema,
            "strict": false,
        })
    };
    tools.into_iter().map(tool).collect()
}

fn items(reply: &Value) -> Option<&[Value]> {
    let output = reply.get("output").unwrap_or(reply);
    (output.is_array() && reply["error"].is_null()).then(|| list(output))
}

fn call(item: &Value) -> Option<ToolCall> {
    ToolCall::read(&item["call_id"], &item["name"], &item["arguments"])
        .filter(|_| item["type"] == "function_call")
}

fn messages(results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
    let item = |(call, result): &(ToolCall, ToolResult)| {
        let output = content(Parts::with_failure_in_text(result));
        json!({"type": "function_call_output", "call_id": call.id(), "output": output})
    };
    results.iter().map(item).collect()
}

fn content(Parts { text, images }: Parts<'_>) -> Value {
    let image = |image: &Image<'_>| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"});
    match images[..] {
        [] => text.into(),
        _ => [json!({"type": "input_text", "text": text})]
            .into_iter()
            .chain(images.iter().map(image))
            .collect(),
    }
}
