//! Reassembles a streamed chat completion. The servers that implement this API split a reply into
//! chunks in different ways.

use serde_json::{Value, json};

use crate::Event;
use crate::client::json::{append, field, fields, last_where, overlay, push, text};
use crate::style::list;

pub(super) fn fold(response: &mut Value, chunk: &Value, show: &mut dyn FnMut(Event)) {
    if chunk["usage"].is_object() {
        *field(response, "usage") = chunk["usage"].clone();
    }
    let is_first = |choice: &&Value| choice["index"].as_u64().unwrap_or_default() == 0;
    let Some(new) = list(&chunk["choices"]).iter().find(is_first) else {
        return;
    };
    let choices = field(response, "choices");
    if choices.is_null() {
        *choices = json!([{"message": {}}]);
    }
    if !text(&new["finish_reason"]).is_empty() {
        choices[0]["finish_reason"] = new["finish_reason"].clone();
    }

    let (message, delta) = (&mut choices[0]["message"], &new["delta"]);
    for (key, value) in fields(delta) {
        match (key.as_str(), value) {
            (_, Value::Null) => {}
            ("content" | "refusal" | "reasoning" | "reasoning_content", Value::String(more)) => {
                append(&mut message[key], more)
            }
            ("content", Value::Array(parts)) => parts.iter().for_each(|part| {
                append(&mut message[key], text(&part["text"]));
                show(Event::Text(text(&part["text"]).to_owned()));
            }),
            ("tool_calls", calls) => list(calls)
                .iter()
                .for_each(|call| add_call(&mut message[key], call)),
            ("reasoning_details", details) => list(details)
                .iter()
                .for_each(|detail| add_detail(&mut message[key], detail)),
            _ => message[key] = value.clone(),
        }
    }
    let reasoning = delta["reasoning_content"]
        .as_str()
        .unwrap_or(text(&delta["reasoning"]));
    show(Event::Reasoning(reasoning.to_owned()));
    show(Event::Text(
        [text(&delta["content"]), text(&delta["refusal"])].concat(),
    ));
}

/// Merges a fragment of a tool call into the call that it continues, or starts a new call.
///
/// Neither the index nor the id is enough to tell which: some servers send no index, some send
/// index 0 for every call, and some send no id.
fn add_call(calls: &mut Value, new: &Value) {
    let (id, name) = (text(&new["id"]), text(&new["function"]["name"]));
    let is_same = |call: &Value| {
        (id.is_empty() || call["id"] == id)
            && (new["index"].is_null() || call["index"] == new["index"])
    };
    let more = match &new["function"]["arguments"] {
        Value::Null => String::new(),
        Value::String(more) => more.clone(),
        whole => whole.to_string(),
    };
    // A fragment starts a new call if the previous arguments are already complete JSON, and it
    // either names another tool or repeats the name and opens a new object.
    let is_continued = |call: &&mut Value| {
        let is_another =
            !name.is_empty() && (call["function"]["name"] != name || more.starts_with('{'));
        !is_another || serde_json::from_str::<Value>(text(&call["function"]["arguments"])).is_err()
    };
    match last_where(calls, is_same).filter(is_continued) {
        Some(call) => {
            append(&mut call["function"]["arguments"], &more);
            if !name.is_empty() {
                call["function"]["name"] = name.into();
            }
            overlay(call, &json!({"extra_content": new["extra_content"]}));
        }
        None => {
            let mut call = new.clone();
            *field(&mut call, "function") = json!({"name": name, "arguments": more});
            push(calls, call);
        }
    }
}

/// Merges a fragment of OpenRouter's `reasoning_details`, whose text arrives in pieces.
fn add_detail(details: &mut Value, new: &Value) {
    let last = details
        .as_array_mut()
        .and_then(|details| details.last_mut());
    let is_continued = |last: &&mut Value| {
        new["data"].is_null() && last["type"] == new["type"] && last["index"] == new["index"]
    };
    let Some(last) = last.filter(is_continued) else {
        return push(details, new.clone());
    };
    for (key, value) in fields(new) {
        match (key.as_str(), value) {
            ("text" | "summary", Value::String(more)) => append(field(last, key), more),
            (_, Value::Null) => {}
            _ => *field(last, key) = value.clone(),
        }
    }
}
