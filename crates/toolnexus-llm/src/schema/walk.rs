//! Finds the schemas that describe one value.

use serde_json::Value;
pub(super) use toolnexus_io::schema::{each_subschema, pointer};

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
