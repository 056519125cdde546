//! The type in a `@param` line, as a schema.

use serde_json::{Map, Value, json};

use crate::language::syntax::{MAX_NESTING, split};

const STOPS: [char; 4] = ['.', ',', ':', ';'];
pub(super) const KNOWN: &str = "The types are string, number, integer, boolean, array, object, enum(a|b) and object{key: type, optional?: type}";

/// The schema and the description in what follows a parameter's name, or the word that is no type.
pub(super) fn read(text: &str) -> Result<(Value, &str), &str> {
    let written = split(text, ' ').next().unwrap_or_default();
    let schema = nested(written.trim_end_matches(STOPS), MAX_NESTING).ok_or(written)?;
    let prose = text[written.len()..].trim_start();
    // Plain roxygen starts with such a word too: "Number of rows", "List of names", "numeric vector".
    Ok(
        match prose
            .split(' ')
            .next()
            .unwrap_or_default()
            .trim_end_matches(STOPS)
        {
            "vector" => (
                json!({"anyOf": [schema, {"type": "array", "items": schema}]}),
                text,
            ),
            "of" if schema["type"] == "object" => (json!({}), text),
            "of" => (schema, text),
            _ => (schema, prose),
        },
    )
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
