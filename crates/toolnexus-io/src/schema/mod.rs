//! Repairs JSON Schemas, for MCP tools, OpenAPI documents and model providers alike.
//!
//! One invalid schema makes a client or a provider refuse a whole list of tools. A valid schema is
//! left as it is, and a repaired one may allow more values than its author meant. Each function
//! returns a sentence for each change, to be shown as a notice.

mod keywords;
mod pattern;
mod tool;
mod walk;

use std::collections::BTreeSet;

use serde_json::{Map, Value};

pub use self::keywords::{exclusive_bounds, repair as repair_keywords, shown};
pub use self::pattern::is_portable as is_portable_pattern;
pub use self::tool::{repair as repair_tool, summary};
pub use self::walk::{each_subschema, pointer};

type Object = Map<String, Value>;

/// The longest chain of references to references. A longer one is taken to be a cycle.
const MAX_HOPS: usize = 32;

/// Repairs a schema and every schema inside it.
pub fn repair(schema: &mut Value) -> Vec<String> {
    let mut changes = Vec::new();
    let draft = schema["$schema"].as_str().unwrap_or_default();
    let (is_draft_4, is_current) = (draft.contains("draft-04"), !draft.contains("draft"));
    let is_current = is_current || draft.contains("2020-12");
    let references = each_reachable(schema, |schema| {
        changes.extend(keywords::repair(schema));
        changes.extend((!is_draft_4).then(|| exclusive_bounds(schema)).flatten());
        if is_current {
            changes.extend(keywords::tuple(schema));
            changes.extend(keywords::recursive_anchor(schema));
            changes.extend(keywords::invalid_names(schema));
        }
    });

    // With an `$id` or an anchor, a reference can be right without being a pointer from the root.
    let has_names = !references.is_empty() && has_names(schema);
    let is_broken = |reference: &String| match has_names {
        true => pointer(&reference.as_str().into()).is_some_and(|it| !walk::may_be_schema(&it)),
        false => !leads_to_schema(reference, schema),
    };
    let broken = BTreeSet::from_iter(references.into_iter().filter(is_broken));
    if !broken.is_empty() {
        let is_broken = |it: &Value| it.as_str().is_some_and(|it| broken.contains(it));
        each_reachable(schema, |schema| {
            schema.retain(|key, value| key != "$ref" || !is_broken(value));
        });
        let change = |it| format!("the `$ref` {it} leads to no schema, and is left out");
        changes.extend(
            broken
                .iter()
                .map(|it| change(keywords::shown(&it.as_str().into()))),
        );
    }
    changes
}

/// Visits each schema, also one that only a reference leads to, and returns the references.
fn each_reachable(root: &mut Value, mut visit: impl FnMut(&mut Object)) -> BTreeSet<String> {
    let (mut references, mut left) = (BTreeSet::new(), vec![String::new()]);
    let is_walked = |pointer: &str| {
        let is_definition = pointer.starts_with("/$defs/") || pointer.starts_with("/definitions/");
        pointer.is_empty() || is_definition && pointer.matches('/').count() == 2
    };
    while let Some(next) = left.pop() {
        let Some(start) = root.pointer_mut(&next).filter(|it| it.is_object()) else {
            continue;
        };
        each_subschema(start, &mut |schema| {
            visit(schema);
            if let Some(reference @ Value::String(text)) = schema.get("$ref")
                && references.insert(text.clone())
            {
                left.extend(
                    pointer(reference).filter(|it| !is_walked(it) && walk::may_be_schema(it)),
                );
            }
        });
    }
    references
}

fn leads_to_schema(reference: &str, root: &Value) -> bool {
    let own_id = root["$id"]
        .as_str()
        .unwrap_or_default()
        .trim_end_matches('#');
    let target = |reference: &str| {
        let local = reference.strip_prefix(own_id).unwrap_or(reference);
        let local = if local.is_empty() { "#" } else { local };
        root.pointer(&pointer(&local.into()).filter(|it| walk::may_be_schema(it))?)
    };
    let next = |schema: &&Value| schema["$ref"].as_str().map(target);
    let mut reached = target(reference);
    for _ in 0..MAX_HOPS {
        match reached.as_ref().and_then(next) {
            // A broken reference further on is removed by itself.
            Some(further @ Some(_)) => reached = further,
            _ => return reached.is_some_and(|it| it.is_object() || it.is_boolean()),
        }
    }
    false
}

/// Whether a schema gives a name to one of its parts, with an anchor or an inner `$id`.
fn has_names(root: &Value) -> bool {
    fn names(value: &Value, is_root: bool) -> bool {
        let is_name =
            |key: &str| matches!(key, "$anchor" | "$dynamicAnchor") || !is_root && key == "$id";
        match value {
            Value::Array(items) => items.iter().any(|item| names(item, false)),
            Value::Object(fields) => fields
                .iter()
                .any(|(key, value)| is_name(key) && value.is_string() || names(value, false)),
            _ => false,
        }
    }
    names(root, true)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn repaired(mut schema: Value) -> Value {
        repair(&mut schema);
        assert_eq!(repair(&mut schema), [""; 0]);
        schema
    }

    #[test]
    fn a_keyword_of_the_core_vocabulary_with_an_invalid_value_is_left_out() {
        for (key, valid, invalid) in [
            ("$anchor", json!("a-1"), json!("1 a")),
            ("$dynamicAnchor", json!("_a"), json!(1)),
            ("$dynamicAnchor", json!("a.b"), json!("")),
            ("$id", json!("a.json#"), json!("a.json#b")),
            ("$recursiveAnchor", json!("a"), json!("#")),
            ("$recursiveRef", json!("#"), json!(1)),
            ("$vocabulary", json!({"urn:a": true}), json!({"urn:a": 1})),
        ] {
            assert_eq!(repaired(json!({key: valid})), json!({key: valid}));
            assert_eq!(repaired(json!({key: invalid})), json!({}));
        }
        let old = json!({"$schema": "http://json-schema.org/draft-07/schema#", "$id": "#a"});
        assert_eq!(repaired(old.clone()), old);
    }

    #[test]
    fn a_reference_to_a_map_of_schemas_is_left_out_and_the_map_is_kept() {
        let schema =
            |a| json!({"properties": {"a": a, "title": {}, "properties": {"type": "null"}}});
        assert_eq!(
            repaired(schema(json!({"$ref": "#/properties"}))),
            schema(json!({}))
        );
        assert_eq!(
            repaired(schema(json!({"$anchor": "a", "$ref": "#/properties"}))),
            schema(json!({"$anchor": "a"}))
        );
        let valid = schema(json!({"$ref": "#/properties/properties"}));
        assert_eq!(repaired(valid.clone()), valid);
    }

    #[test]
    fn a_reference_into_a_keyword_that_an_output_schema_loses_goes_with_it() {
        let mut tool = json!({"outputSchema": {"items": {"$ref": "#/id"}, "id": {}}});
        repair_tool(tool.as_object_mut().unwrap());
        assert_eq!(tool, json!({"outputSchema": {"items": {}}}));
    }
}
