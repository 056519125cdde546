//! Walks the subschemas of a JSON Schema. It follows only the keywords that hold schemas, so a
//! property that happens to be named `type` or `$ref` is not mistaken for a keyword.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Object;

/// Keywords that hold a schema, or a list of them.
const SCHEMA_KEYWORDS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold a map from names to schemas.
const SCHEMA_MAP_KEYWORDS: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// Visits `schema`, then each schema inside it.
pub fn each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Object)) {
    let schema = match schema {
        Value::Array(list) => return list.iter_mut().for_each(|one| each_subschema(one, visit)),
        Value::Object(schema) => schema,
        _ => return,
    };
    visit(schema);
    for (keyword, value) in schema {
        let is_in = |keywords: &[&str]| keywords.contains(&keyword.as_str());
        match value {
            Value::Object(named) if is_in(&SCHEMA_MAP_KEYWORDS) => {
                named
                    .values_mut()
                    .for_each(|one| each_subschema(one, visit));
            }
            Value::Object(_) | Value::Array(_) if is_in(&SCHEMA_KEYWORDS) => {
                each_subschema(value, visit)
            }
            _ => {}
        }
    }
}

/// Whether a schema can stand at a JSON pointer. None does at `/properties`, for one, and to repair
/// that map as a schema would remove a property that is named `title`.
pub(super) fn may_be_schema(pointer: &str) -> bool {
    let mut keys = pointer.split('/').skip(1);
    while let Some(key) = keys.next() {
        match key {
            "$vocabulary" | "dependentRequired" => return false,
            _ if SCHEMA_MAP_KEYWORDS.contains(&key) => {
                if keys.next().is_none() {
                    return false;
                }
            }
            _ if SCHEMA_KEYWORDS.contains(&key) || key.parse::<usize>().is_ok() => {}
            // Anything may be under a keyword that we do not know, such as `components`.
            _ => break,
        }
    }
    true
}

/// The JSON pointer of a `$ref` into the same document.
pub fn pointer(reference: &Value) -> Option<String> {
    let fragment = reference.as_str()?.strip_prefix('#')?;
    Some(
        percent_decode_str(fragment)
            .decode_utf8_lossy()
            .into_owned(),
    )
}
