//! Writes a fitted conversation as the fields of a request.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::Style;
use crate::client::json::{text, without_nulls};
use crate::fit::{Encoded, History, Item, Said};
use crate::style::list;

pub(crate) fn encode(history: History<'_>) -> Encoded {
    // From 6.2, GPT reads `instructions` after the input, where they are never cached.
    let mut system = Some(history.system).filter(|system| !system.is_empty());
    let leading = system.take_if(|_| history.rules.system_in_input);
    let mut input = Vec::from_iter(leading.map(|it| json!({"role": "developer", "content": it})));
    let mut loaded = HashSet::new();
    for item in history.items {
        match item {
            Item::Prompt(parts) => {
                input.push(json!({"role": "user", "content": super::content(&parts)}))
            }
            Item::Reply(said) => input.extend(items(&said, &loaded)),
            Item::Results(outputs) => {
                let tools = outputs.iter().flat_map(|it| it.loaded.iter().copied());
                loaded.extend(tools.map(|tool| text(&tool["name"])));
                input.extend(super::messages(outputs, history.rules));
            }
        }
    }
    let mut fields = without_nulls(json!({"instructions": system}));
    fields["input"] = input.into();
    Encoded {
        fields,
        tools: (history.is_deferring).then(|| json!(history.tools)),
        ..Encoded::default()
    }
}

/// `loaded` has the names of the tools that the input has added so far. Each is in a namespace of
/// its own name, which a call to it must give.
fn items(said: &Said<'_>, loaded: &HashSet<&str>) -> Vec<Value> {
    let mut items = match said.own_native(Style::OpenAiResponses) {
        Some(native) => list(native).to_vec(),
        None => {
            let text = Some(said.reply.text()).filter(|text| !text.is_empty());
            // OpenAI takes it without a type too, but llama.cpp does not.
            let text =
                text.map(|text| json!({"type": "message", "role": "assistant", "content": text}));
            let calls = said.calls.iter().map(|call| {
                json!({"type": "function_call", "call_id": call.id(), "name": call.name(), "arguments": call.arguments().to_string()})
            });
            text.into_iter().chain(calls).collect()
        }
    };
    let calls = items
        .iter_mut()
        .filter(|it| it["type"] == "function_call" && it["name"].is_string());
    for (item, call) in calls.zip(&said.calls) {
        (item["call_id"], item["name"]) = (call.id().into(), call.name().into());
        if loaded.contains(call.name()) {
            item["namespace"] = call.name().into();
        } else if let Value::Object(fields) = item {
            fields.retain(|key, value| key != "namespace" || value != call.name());
        }
    }
    items
}
