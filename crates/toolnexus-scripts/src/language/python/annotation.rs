//! Converts a parameter's type annotation into a JSON Schema.

use serde_json::{Value, json};

use crate::language::syntax::{MAX_NESTING, literal, split};

pub(super) const KNOWN_TYPES: &str =
    "The types are str, int, float, bool, None, Any, list, tuple, dict, Literal and their unions";

pub(super) fn schema(written: &str) -> Option<Value> {
    nested(written, MAX_NESTING)
}

fn nested(written: &str, depth_left: usize) -> Option<Value> {
    let depth_left = depth_left.checked_sub(1)?;
    let all = |parts: &[&str]| {
        parts
            .iter()
            .map(|part| nested(part, depth_left))
            .collect::<Option<Vec<_>>>()
    };
    let choices = Vec::from_iter(split(written, '|'));
    let [written] = choices[..] else {
        return Some(json!({"anyOf": all(&choices)?}));
    };
    if let Some(Value::String(quoted)) = literal(written) {
        return nested(&quoted, depth_left);
    }
    let (path, inside) = match written.split_once('[') {
        Some((path, rest)) => (path, Vec::from_iter(split(rest.strip_suffix(']')?, ','))),
        None => (written, Vec::new()),
    };
    Some(match (path.trim().rsplit('.').next()?, &inside[..]) {
        ("str", []) => json!({"type": "string"}),
        ("int", []) => json!({"type": "integer"}),
        ("float", []) => json!({"type": "number"}),
        ("bool", []) => json!({"type": "boolean"}),
        ("None", []) => json!({"type": "null"}),
        ("Any" | "object", []) => json!({}),
        ("list" | "List" | "Sequence" | "Iterable" | "tuple" | "Tuple", []) => {
            json!({"type": "array"})
        }
        ("list" | "List" | "Sequence" | "Iterable", [item])
        | ("tuple" | "Tuple", [item, "..."]) => {
            json!({"type": "array", "items": nested(item, depth_left)?})
        }
        ("tuple" | "Tuple", items) => {
            json!({"type": "array", "prefixItems": all(items)?, "minItems": items.len(), "maxItems": items.len()})
        }
        ("dict" | "Dict" | "Mapping", []) => json!({"type": "object"}),
        ("dict" | "Dict" | "Mapping", ["str", value]) => {
            json!({"type": "object", "additionalProperties": nested(value, depth_left)?})
        }
        ("Optional", [some]) => json!({"anyOf": all(&[some, "None"])?}),
        ("Union", choices @ [_, ..]) => json!({"anyOf": all(choices)?}),
        ("Literal", values @ [_, ..]) => {
            json!({"enum": values.iter().map(|value| literal(value).or((*value == "None").then_some(Value::Null))).collect::<Option<Vec<_>>>()?})
        }
        ("Annotated", [inner, notes @ ..]) => {
            let mut schema = nested(inner, depth_left)?;
            if let Some(text) = notes
                .iter()
                .filter_map(|note| literal(note))
                .find(Value::is_string)
            {
                schema["description"] = text;
            }
            schema
        }
        _ => return None,
    })
}
