//! Rewrites the keywords of an OpenAPI schema as valid JSON Schema.

use serde_json::{Map, Value, json};
use toolnexus_io::fields::{Problem, as_flag, as_text};

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

/// Repairs common mistakes in hand-written schemas, such as a number in quotes. One such mistake
/// would turn off a tool's validation, and make a provider refuse the whole tool list.
///
/// A `type` that cannot be repaired is removed, and reported as the error.
pub(super) fn repair(schema: &mut Map<String, Value>) -> Result<(), Problem> {
    for (key, value) in schema.iter_mut().filter(|(_, value)| value.is_string()) {
        let is_number = ["min", "max", "exclusiveM", "multipleOf"]
            .iter()
            .any(|start| key.starts_with(start));
        let number = || Some(Value::Number(value.as_str()?.parse().ok()?));
        let flag = || as_flag(value).map(Value::from);
        if let Some(meant) = number()
            .or_else(flag)
            .filter(|_| is_number || key == "uniqueItems")
        {
            *value = meant;
        }
    }
    let Some(Value::String(written)) = schema.get_mut("type") else {
        return Ok(());
    };
    written.make_ascii_lowercase();
    let written = written.clone();
    if !TYPES.contains(&&*written) {
        schema.shift_remove("type");
        return Err(format!("`{written}` is not a type"));
    }
    // YAML reads `enum: [1, 2]` as numbers, even where the type is `string`.
    if let (Some(Value::Array(options)), "string") = (schema.get_mut("enum"), &*written) {
        for option in options {
            *option = as_text(option).map_or_else(|| option.take(), Value::from);
        }
    }
    Ok(())
}

/// Converts OpenAPI 3.0's `nullable` and its boolean exclusive bounds to JSON Schema.
pub(super) fn from_3_0(mut schema: Map<String, Value>, is_nullable: bool) -> Value {
    for (flag, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if schema.get(flag).is_some_and(Value::is_boolean)
            && schema.shift_remove(flag) == Some(true.into())
        {
            let bound = schema.shift_remove(bound);
            schema.extend(bound.map(|bound| (flag.to_owned(), bound)));
        }
    }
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
