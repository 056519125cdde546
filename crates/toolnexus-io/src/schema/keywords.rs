//! Repairs the keywords of one schema, without looking inside its subschemas.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Object;

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];
const MAX_SHOWN: usize = 80;

/// What becomes of a keyword's value.
enum Verdict {
    Keep,
    Replace(Value),
    Remove,
}

impl Verdict {
    fn keep_if(is_valid: bool) -> Self {
        if is_valid { Self::Keep } else { Self::Remove }
    }

    /// The verdict for a value that should be `right`, or that means nothing if that is `None`.
    fn make(value: &Value, right: Option<Value>) -> Self {
        match right {
            Some(right) if right == *value => Self::Keep,
            Some(right) => Self::Replace(right),
            None => Self::Remove,
        }
    }
}

/// Gives each keyword a value of the kind that it takes. Where the meaning is plain, as with a
/// number in quotes, the value is corrected. Otherwise the keyword is removed.
pub fn repair(schema: &mut Object) -> Vec<String> {
    let mut changes = Vec::new();
    schema.retain(|key, value| match judge(key, value) {
        Verdict::Keep => true,
        Verdict::Replace(right) => {
            changes.push(format!(
                "`{key}` is {}, and is read as {}",
                shown(value),
                shown(&right)
            ));
            *value = right;
            true
        }
        Verdict::Remove => {
            changes.push(left_out(key, value));
            false
        }
    });
    changes
}

fn judge(key: &str, value: &Value) -> Verdict {
    let is_schema = |value: &Value| value.is_object() || value.is_boolean();
    let as_schema = |value: &Value| {
        if is_schema(value) {
            value.clone()
        } else {
            json!({})
        }
    };
    let unquoted = || match value {
        Value::String(text) => serde_json::from_str(&text.to_ascii_lowercase()).unwrap_or_default(),
        other => other.clone(),
    };
    let scalar =
        |is_valid: fn(&Value) -> bool| Verdict::make(value, Some(unquoted()).filter(is_valid));
    match key {
        "type" if value.as_str().is_some_and(|it| TYPES.contains(&it)) => Verdict::Keep,
        "type" => Verdict::make(value, types(value)),
        "required" => Verdict::make(value, names(value)),
        "enum" => Verdict::keep_if(value.as_array().is_some_and(|it| !it.is_empty())),
        "examples" => Verdict::keep_if(value.is_array()),
        "$anchor" | "$comment" | "$dynamicAnchor" | "$dynamicRef" | "$id" | "$recursiveRef"
        | "$ref" | "$schema" | "contentEncoding" | "contentMediaType" | "description"
        | "format" | "pattern" | "title" => Verdict::keep_if(value.is_string()),
        "$vocabulary" => Verdict::keep_if(
            value
                .as_object()
                .is_some_and(|it| it.values().all(Value::is_boolean)),
        ),
        "maximum" | "minimum" => scalar(Value::is_number),
        "exclusiveMaximum" | "exclusiveMinimum" => scalar(|it| it.is_number() || it.is_boolean()),
        "multipleOf" => scalar(|it| it.as_f64().is_some_and(|it| it > 0.0)),
        "maxContains" | "maxItems" | "maxLength" | "maxProperties" | "minContains" | "minItems"
        | "minLength" | "minProperties" => {
            scalar(|it| it.as_f64().is_some_and(|it| it >= 0.0 && it.fract() == 0.0))
        }
        "deprecated" | "readOnly" | "uniqueItems" | "writeOnly" => scalar(Value::is_boolean),
        "items" if !value.is_array() => Verdict::keep_if(is_schema(value)),
        "additionalItems"
        | "additionalProperties"
        | "contains"
        | "contentSchema"
        | "else"
        | "if"
        | "not"
        | "propertyNames"
        | "then"
        | "unevaluatedItems"
        | "unevaluatedProperties" => Verdict::keep_if(is_schema(value)),
        "allOf" | "anyOf" | "items" | "oneOf" | "prefixItems" => match value.as_array() {
            Some(list) if list.iter().all(is_schema) => Verdict::keep_if(!list.is_empty()),
            Some(list) => Verdict::Replace(list.iter().map(as_schema).collect()),
            None => Verdict::Remove,
        },
        "$defs" | "definitions" | "dependentSchemas" | "patternProperties" | "properties" => {
            match value {
                Value::Object(map) if map.values().all(is_schema) => Verdict::Keep,
                Value::Object(map) => {
                    let entries = map.iter().map(|(name, it)| (name.clone(), as_schema(it)));
                    Verdict::Replace(entries.collect())
                }
                // PHP writes an empty map as `[]`.
                Value::Array(list) if list.is_empty() => Verdict::Replace(json!({})),
                _ => Verdict::Remove,
            }
        }
        "dependencies" | "dependentRequired" => {
            let is_valid = |it: &Value| {
                names(it).as_ref() == Some(it) || key == "dependencies" && is_schema(it)
            };
            Verdict::keep_if(
                value
                    .as_object()
                    .is_some_and(|map| map.values().all(is_valid)),
            )
        }
        _ => Verdict::Keep,
    }
}

/// The types in lower case and without repeats, or `None` if one is not known.
fn types(value: &Value) -> Option<Value> {
    let known = |name: &Value| {
        // YAML reads an unquoted `null` as the value.
        let name = if name.is_null() {
            "null"
        } else {
            name.as_str()?
        };
        let known = TYPES.iter().find(|it| it.eq_ignore_ascii_case(name));
        known.map(|&it| Value::from(it))
    };
    match value {
        Value::Array(list) if !list.is_empty() => {
            names(&list.iter().map(known).collect::<Option<_>>()?)
        }
        Value::String(_) => known(value),
        _ => None,
    }
}

/// The strings of a list, without repeats.
fn names(value: &Value) -> Option<Value> {
    let mut seen = HashSet::new();
    let names = value.as_array()?.iter().filter_map(Value::as_str);
    Some(names.filter(|name| seen.insert(*name)).collect())
}

/// Rewrites the boolean `exclusiveMinimum` and `exclusiveMaximum` of draft 4 and OpenAPI 3.0, which
/// modify `minimum` and `maximum`, as the numbers that they have been since.
pub fn exclusive_bounds(schema: &mut Object) -> Option<String> {
    let mut change = None;
    for (flag, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if schema.get(flag).is_some_and(Value::is_boolean) {
            if schema.shift_remove(flag) == Some(true.into()) {
                let bound = schema.shift_remove(bound);
                schema.extend(bound.map(|bound| (flag.to_owned(), bound)));
            }
            change = Some(format!(
                "`{flag}` is true or false, and is rewritten as a bound"
            ));
        }
    }
    change
}

/// Rewrites a list under `items`, which was a tuple before JSON Schema 2020-12.
pub(super) fn tuple(schema: &mut Object) -> Option<String> {
    schema.get("items").filter(|it| it.is_array())?;
    let items = schema.shift_remove("items")?;
    schema.shift_remove("additionalItems");
    schema.insert("prefixItems".to_owned(), items);
    Some("`items` is a list, and is read as `prefixItems`".to_owned())
}

/// Removes the boolean `$recursiveAnchor` of JSON Schema 2019-09, which is invalid in 2020-12.
pub(super) fn recursive_anchor(schema: &mut Object) -> Option<String> {
    schema
        .get("$recursiveAnchor")
        .filter(|it| !it.is_string())?;
    schema.shift_remove("$recursiveAnchor");
    Some("`$recursiveAnchor` belongs to JSON Schema 2019-09, and is left out".to_owned())
}

/// Removes the anchors and the `$id` that JSON Schema 2020-12 does not allow as names.
pub(super) fn invalid_names(schema: &mut Object) -> Vec<String> {
    let is_anchor = |name: &str| {
        name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
            && name
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
    };
    let mut changes = Vec::new();
    schema.retain(|key, value| {
        let is_valid = match (key.as_str(), value.as_str()) {
            ("$anchor" | "$dynamicAnchor" | "$recursiveAnchor", Some(name)) => is_anchor(name),
            ("$id", Some(id)) => id.split_once('#').is_none_or(|(_, it)| it.is_empty()),
            _ => true,
        };
        changes.extend((!is_valid).then(|| left_out(key, value)));
        is_valid
    });
    changes
}

fn left_out(key: &str, value: &Value) -> String {
    format!("`{key}` cannot be {}, and is left out", shown(value))
}

/// The start of a value's JSON, for a notice.
pub fn shown(value: &Value) -> String {
    let json = crate::secrets::hide_known(value.to_string());
    match json.char_indices().nth(MAX_SHOWN) {
        Some((end, _)) => format!("{}…", &json[..end]),
        None => json,
    }
}
