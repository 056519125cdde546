//! Flattens the root of a schema. Providers require an object with `properties` there, and reject a
//! union or a reference.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Object, walk};

const FORBIDDEN_AT_ROOT: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"];
/// The key in `$defs` for a copy of the original root. The copy is added when a `$ref` points into
/// the root, because flattening may have removed its target.
const ORIGINAL_ROOT_KEY: &str = "toolnexus_original";
/// The most subschemas to visit when collecting the required names. References can form a cycle, or
/// make the number of visits grow exponentially.
const MAX_VISITS: usize = 1000;

pub(super) fn plain_object(schema: &Value) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let is_composite = FORBIDDEN_AT_ROOT
        .iter()
        .any(|keyword| root.contains_key(*keyword));
    root.insert("type".to_owned(), "object".into());
    if !root.get("properties").is_some_and(Value::is_object) {
        root.insert("properties".to_owned(), json!({}));
    }
    if !is_composite {
        return root.into();
    }

    root.retain(|keyword, _| !FORBIDDEN_AT_ROOT.contains(&&**keyword) && keyword != "required");
    root.insert("properties".to_owned(), merged_properties(schema).into());
    let required = required(schema, schema, &mut { MAX_VISITS });
    if !required.is_empty() {
        root.insert("required".to_owned(), required.into());
    }
    preserve_ref_targets(root.into(), schema)
}

/// Collects the properties of all branches. A property that has different schemas in different
/// branches becomes an `anyOf` of them.
fn merged_properties(schema: &Value) -> Object {
    let (mut order, mut forms) = (Vec::new(), BTreeMap::<&str, Vec<&Value>>::new());
    for branch in walk::alternatives(schema, schema) {
        for (name, form) in branch["properties"].as_object().into_iter().flatten() {
            let known = forms.entry(name).or_default();
            order.extend(known.is_empty().then_some(name));
            if !known.contains(&form) {
                known.push(form);
            }
        }
    }
    let merged = |name: &String| match &forms[&**name][..] {
        [only] => (name.clone(), (*only).clone()),
        several => (name.clone(), json!({"anyOf": several})),
    };
    order.into_iter().map(merged).collect()
}

/// The names that are required whichever branch is taken.
fn required(schema: &Value, root: &Value, budget: &mut usize) -> Vec<Value> {
    let Some(left) = budget.checked_sub(1) else {
        return Vec::new();
    };
    *budget = left;
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let target = walk::pointer(&schema["$ref"]).and_then(|pointer| root.pointer(&pointer));

    let mut names: Vec<Value> = list("required").cloned().collect();
    for part in target.into_iter().chain(list("allOf")) {
        names.extend(required(part, root, budget));
    }
    for union in ["anyOf", "oneOf"] {
        let of_branches = list(union).map(|branch| required(branch, root, budget));
        let common =
            of_branches.reduce(|a, b| a.into_iter().filter(|name| b.contains(name)).collect());
        names.extend(common.into_iter().flatten());
    }
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.to_string()));
    names
}

/// Keeps each `$ref` into the root valid after flattening, by pointing it at a copy of the
/// original.
fn preserve_ref_targets(mut root: Value, original: &Value) -> Value {
    let redirect = |schema: &mut Value| {
        let mut is_needed = false;
        walk::each_subschema(schema, &mut |schema| {
            if let Some(Value::String(reference)) = schema.get_mut("$ref")
                && reference.starts_with("#/")
                && !["#/$defs/", "#/definitions/"]
                    .iter()
                    .any(|kept| reference.starts_with(kept))
            {
                reference.replace_range(..1, &format!("#/$defs/{ORIGINAL_ROOT_KEY}"));
                is_needed = true;
            }
        });
        is_needed
    };
    if redirect(&mut root)
        && let Value::Object(mut kept) = original.clone()
    {
        kept.retain(|keyword, _| !["$defs", "definitions", "$schema", "$id"].contains(&&**keyword));
        let mut kept = Value::Object(kept);
        redirect(&mut kept);
        if !root["$defs"].is_object() {
            root["$defs"] = json!({});
        }
        root["$defs"][ORIGINAL_ROOT_KEY] = kept;
    }
    root
}
