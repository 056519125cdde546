//! Walks the subschemas of a JSON Schema. It follows only the keywords that hold schemas, so a
//! property that happens to be named `type` or `$ref` is not mistaken for a keyword.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Object;

/// Keywords that hold a schema, or a list of them.
const SCHEMA_KEYWORDS: &str = "additionalItems additionalProperties allOf anyOf contains else if items \
    not oneOf prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
/// Keywords that hold a map from names to schemas.
const SCHEMA_MAP_KEYWORDS: &str =
    "$defs definitions dependencies dependentSchemas patternProperties properties";

/// Visits `schema`, then each schema inside it.
pub(super) fn each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Object)) {
    let schema = match schema {
        Value::Array(list) => return list.iter_mut().for_each(|one| each_subschema(one, visit)),
        Value::Object(schema) => schema,
        _ => return,
    };
    visit(schema);
    for (keyword, value) in schema {
        let is_in = |keywords: &str| keywords.split(' ').any(|known| known == keyword);
        match value {
            Value::Object(named) if is_in(SCHEMA_MAP_KEYWORDS) => {
                named
                    .values_mut()
                    .for_each(|one| each_subschema(one, visit));
            }
            Value::Object(_) | Value::Array(_) if is_in(SCHEMA_KEYWORDS) => {
                each_subschema(value, visit)
            }
            _ => {}
        }
    }
}

/// The JSON pointer of a `$ref` into the same document.
pub(super) fn pointer(reference: &Value) -> Option<String> {
    let fragment = reference.as_str()?.strip_prefix('#')?;
    Some(
        percent_decode_str(fragment)
            .decode_utf8_lossy()
            .into_owned(),
    )
}

/// Returns `schema` and every subschema that may describe the same value: the target of its `$ref`
/// and its branches, recursively.
pub(super) fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let mut seen = std::collections::HashSet::from([std::ptr::from_ref(schema)]);
    let mut found = vec![schema];
    let mut next = 0;
    while let Some(&schema) = found.get(next) {
        let target = pointer(&schema["$ref"]).and_then(|pointer| root.pointer(&pointer));
        let branches = ["allOf", "anyOf", "oneOf"]
            .into_iter()
            .filter_map(|key| schema[key].as_array());
        let all = target.into_iter().chain(branches.flatten()).chain(
            ["then", "else"]
                .into_iter()
                .filter_map(|key| schema.get(key)),
        );
        found.extend(all.filter(|&more| seen.insert(std::ptr::from_ref(more))));
        next += 1;
    }
    found
}
