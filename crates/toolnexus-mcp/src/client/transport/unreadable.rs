//! Puts a placeholder for an item of a list that cannot be read, so that the other items still arrive.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const LISTS: [&str; 4] = ["tools", "prompts", "resources", "resourceTemplates"];
/// `serde_json` reads 128 levels, here and in the clients that we serve. The rest are left for the
/// messages that carry an item.
const MAX_DEPTH: usize = 100;
const CAUSE: &str = "toolnexus/unreadable";

/// Returns why an item could not be read, if this is the placeholder for one.
pub(in crate::client) fn why_unreadable(item: &Value) -> Option<&str> {
    item[CAUSE].as_str()
}

/// Reads a reply that has a list one item at a time. It serves where the whole cannot be read,
/// because one item nests too deeply or has a number such as `1e999`.
pub(super) fn list_by_items(message: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct Reply<'a> {
        id: Value,
        #[serde(borrow)]
        result: BTreeMap<String, &'a RawValue>,
    }
    #[derive(Default, Deserialize)]
    struct Named {
        name: Value,
    }
    let item = |raw: &RawValue| {
        serde_json::from_str(raw.get()).unwrap_or_else(|error| {
            let Named { name } = serde_json::from_str(raw.get()).unwrap_or_default();
            match error.to_string() {
                cause if cause.starts_with("recursion") => too_deep(&name),
                cause => json!({"name": name, CAUSE: cause}),
            }
        })
    };
    let Reply { id, result } = serde_json::from_slice(message).ok()?;
    let mut reply = json!({"jsonrpc": "2.0", "id": id, "result": {}});
    for (key, raw) in result {
        reply["result"][&key] = match LISTS.contains(&key.as_str()) {
            true => {
                let items: Vec<&RawValue> = serde_json::from_str(raw.get()).ok()?;
                items.into_iter().map(item).collect()
            }
            false => serde_json::from_str(raw.get()).ok()?,
        };
    }
    Some(reply)
}

/// Replaces each item that could be read, and is too deep to be passed on.
pub(super) fn replace_deep_items(result: &mut Value) {
    for key in LISTS {
        let items = result.get_mut(key).and_then(Value::as_array_mut);
        for item in items.into_iter().flatten() {
            if depth(item) > MAX_DEPTH {
                *item = too_deep(&item["name"]);
            }
        }
    }
}

fn too_deep(name: &Value) -> Value {
    json!({"name": name.as_str(), CAUSE: format!("it nests deeper than {MAX_DEPTH} levels")})
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or_default(),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or_default(),
        _ => 0,
    }
}
