//! Rewrites the schema of an answer into the subset to which OpenAI, Anthropic and Gemini can all
//! hold a model: each object is closed, and all its properties are required.

use serde_json::{Value, json};

use super::Object;
use crate::style::list;

/// These change what a value is like, and some provider cannot enforce them.
const UNSUPPORTED: [&str; 5] = ["$ref", "allOf", "not", "patternProperties", "prefixItems"];

/// Returns `None` if the schema has no such form, as for a map, a tuple or a type that contains
/// itself. Bounds such as `maximum` are left out, so the answer must still be validated.
pub(crate) fn rewrite(schema: &Value) -> Option<Value> {
    let source = schema.as_object()?;
    if UNSUPPORTED.iter().any(|key| source.contains_key(*key)) {
        return None;
    }
    let has_type = |name| schema["type"] == name || list(&schema["type"]).contains(&json!(name));
    let choices = source.get("const").map(std::slice::from_ref);
    let choices = choices.unwrap_or(list(&schema["enum"]));
    let mut strict = match source.get("anyOf").or(source.get("oneOf")) {
        Some(_) if source.contains_key("properties") => return None,
        Some(branches) => {
            let branches: Option<Value> = list(branches).iter().map(rewrite).collect();
            json!({"anyOf": branches?})
        }
        None if !choices.is_empty() => one_of(choices)?,
        None => json!({"type": source.get("type")?}),
    };
    if has_type("array") && strict.get("type").is_some() {
        strict["items"] = rewrite(&schema["items"])?;
    }
    if has_type("object") && strict.get("type").is_some() {
        let is_map = source.get("additionalProperties");
        let is_map = is_map.is_some_and(|it| *it != false);
        let properties = schema["properties"].as_object().filter(|_| !is_map)?;
        let rewritten = |(name, it): (&String, _)| Some((name.clone(), rewrite(it)?));
        let all: Option<Object> = properties.iter().map(rewritten).collect();
        strict["properties"] = all?.into();
        strict["required"] = properties.keys().cloned().collect();
        strict["additionalProperties"] = false.into();
    }
    if let Some(description) = source.get("description") {
        strict["description"] = description.clone();
    }
    Some(strict)
}

/// Gemini takes only strings and numbers as choices, so `null` becomes a branch of its own.
fn one_of(choices: &[Value]) -> Option<Value> {
    let values = Vec::from_iter(choices.iter().filter(|it| !it.is_null()));
    let kind = match values.as_slice() {
        [] => return Some(json!({"type": "null"})),
        all if all.iter().all(|it| it.is_string()) => "string",
        all if all.iter().all(|it| it.is_number()) => "number",
        _ => return None,
    };
    let schema = json!({"type": kind, "enum": values});
    Some(match values.len() < choices.len() {
        true => json!({"anyOf": [schema, {"type": "null"}]}),
        false => schema,
    })
}
