//! Rewrites the keywords of an OpenAPI schema as valid JSON Schema.

use serde_json::{Map, Value, json};
use toolnexus_io::fields::as_text;
use toolnexus_io::schema::{exclusive_bounds, repair_keywords};

/// Repairs the mistakes of a hand-written schema, and returns a sentence for each.
pub(super) fn repair(schema: &mut Map<String, Value>) -> Vec<String> {
    let changes = repair_keywords(schema);
    // YAML reads `enum: [1, 2]` as numbers, even where the type is `string`.
    if schema.get("type").is_some_and(|kind| kind == "string")
        && let Some(Value::Array(options)) = schema.get_mut("enum")
    {
        for option in options {
            *option = as_text(option).map_or_else(|| option.take(), Value::from);
        }
    }
    changes
}

/// Converts OpenAPI 3.0's `nullable` and its boolean exclusive bounds to JSON Schema.
pub(super) fn from_3_0(mut schema: Map<String, Value>, is_nullable: bool) -> Value {
    exclusive_bounds(&mut schema);
    if !is_nullable {
        return schema.into();
    }
    if ["$ref", "allOf", "anyOf", "oneOf"]
        .iter()
        .any(|key| schema.contains_key(*key))
    {
        return json!({"anyOf": [schema, {"type": "null"}]});
    }
    if let Some(kind @ Value::String(_)) = schema.get_mut("type") {
        *kind = json!([kind.take(), "null"]);
    }
    if let Some(Value::Array(options)) = schema.get_mut("enum").filter(|options| {
        options
            .as_array()
            .is_some_and(|options| !options.contains(&Value::Null))
    }) {
        options.push(Value::Null);
    }
    schema.into()
}
