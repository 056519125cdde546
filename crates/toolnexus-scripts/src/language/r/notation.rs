//! The type in a `@param` line, as a schema.

use serde_json::{Map, Value, json};

use crate::language::syntax::{MAX_NESTING, split};

pub(super) const KNOWN: &str = "The types are string, number, integer, boolean, array, object, enum(a|b) and object{key: type, optional?: type}";

pub(super) fn schema(written: &str) -> Option<Value> {
    nested(written, MAX_NESTING)
}

fn nested(written: &str, room: usize) -> Option<Value> {
    let (head, rest) = written.split_at(written.find(['(', '{']).unwrap_or(written.len()));
    let inside = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
    let kind = match (&*head.trim().to_lowercase(), rest) {
        ("character" | "string", "") => "string",
        ("numeric" | "number", "") => "number",
        ("integer" | "int", "") => "integer",
        ("logical" | "boolean" | "bool", "") => "boolean",
        ("array" | "json_array", "") => "array",
        ("object" | "list" | "named_list" | "json_object", "") => "object",
        ("enum", _) => {
            let values = Vec::from_iter(split(inside('(', ')')?, '|').map(super::unquoted));
            return (!values.is_empty()).then(|| json!({"type": "string", "enum": values}));
        }
        ("object", _) => return object(inside('{', '}')?, room.checked_sub(1)?),
        _ => return None,
    };
    Some(json!({"type": kind}))
}

fn object(fields: &str, room: usize) -> Option<Value> {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for field in split(fields, ',') {
        let (key, written) = field.split_once(':')?;
        let name = super::unquoted(key.trim_end().trim_end_matches('?'));
        let is_new = properties
            .insert(name.to_owned(), nested(written.trim(), room)?)
            .is_none();
        required.extend((is_new && !key.trim_end().ends_with('?')).then_some(name));
    }
    Some(json!({"type": "object", "properties": properties, "required": required}))
}
