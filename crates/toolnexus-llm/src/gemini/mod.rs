//! Google's Gemini.

#[cfg(feature = "client")]
mod provider;

use serde_json::{Value, json};
use toolnexus_core::{ToolResult, ToolSpec};

#[cfg(feature = "client")]
pub(crate) use self::provider::Gemini;
use crate::ToolCall;
use crate::parts::{Image, Parts};
use crate::style::{Dialect, list};

pub(crate) const DIALECT: Dialect = Dialect {
    name: "gemini",
    max_tools: 512,
    restricts_keys: false,
    tools,
    items,
    call,
    messages,
};

fn tools(tools: Vec<(&ToolSpec, Value)>) -> Value {
    let declaration = |(spec, schema): (&ToolSpec, Value)| json!({"name": spec.name(), "description": spec.description(), "parametersJsonSchema": schema});
    match tools.is_empty() {
        true => json!([]),
        false => {
            json!([{"functionDeclarations": tools.into_iter().map(declaration).collect::<Value>()}])
        }
    }
}

fn items(reply: &Value) -> Option<&[Value]> {
    match reply.get("candidates") {
        Some(candidates) => Some(list(&candidates[0]["content"]["parts"])),
        None => reply.get("parts").map(list),
    }
}

fn call(item: &Value) -> Option<ToolCall> {
    let call = &item["functionCall"];
    ToolCall::read(&call["id"], &call["name"], &call["args"])
}

/// Images go in separate parts after the function responses, because only the newest models accept
/// an image inside a response.
fn messages(results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
    let (mut responses, mut images) = (Vec::new(), Vec::new());
    for (call, result) in results {
        let parts = Parts::of(result);
        let key = if result.is_error() { "error" } else { "output" };
        let mut response = json!({"name": call.name(), "response": {key: parts.text}});
        if let Some(id) = call.provider_id() {
            response["id"] = id.into();
        }
        responses.push(json!({"functionResponse": response}));
        images.extend(parts.images.iter().map(image));
    }
    responses.append(&mut images);
    vec![json!({"role": "user", "parts": responses})]
}

fn image(image: &Image<'_>) -> Value {
    json!({"inlineData": {"mimeType": image.mime_type, "data": image.data}})
}
