//! Converts the type in a `@param` line into a JSON Schema.

use serde_json::{Map, Value, json};

use crate::language::syntax::{MAX_NESTING, split};

const PUNCTUATION: [char; 4] = ['.', ',', ':', ';'];
pub(super) const KNOWN_TYPES: &str = "The types are string, number, integer, boolean, array, object, enum(a|b) and object{key: type, optional?: type}";

/// Splits the text after a parameter's name into its schema and its description. If the first word
/// is not a known type, that word is the error.
pub(super) fn read(text: &str) -> Result<(Value, &str), &str> {
    let written = split(text, ' ').next().unwrap_or_default();
    let schema = nested(written.trim_end_matches(PUNCTUATION), MAX_NESTING).ok_or(written)?;
    let prose = text[written.len()..].trim_start();
    // An ordinary description can also start with a type's name: "Number of rows", "List of names",
    // "numeric vector". The next word tells these apart, and they keep their full text.
    Ok(
        match prose
            .split(' ')
            .next()
            .unwrap_or_default()
            .trim_end_matches(PUNCTUATION)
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

fn nested(written: &str, depth_left: usize) -> Option<Value> {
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
        ("object", _) => return object(inside('{', '}')?, depth_left.checked_sub(1)?),
        _ => return None,
    };
    Some(json!({"type": kind}))
}

fn object(fields: &str, depth_left: usize) -> Option<Value> {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for field in split(fields, ',') {
        let (key, written) = field.split_once(':')?;
        let name = super::unquoted(key.trim_end().trim_end_matches('?'));
        let is_new = properties
            .insert(name.to_owned(), nested(written.trim(), depth_left)?)
            .is_none();
        required.extend((is_new && !key.trim_end().ends_with('?')).then_some(name));
    }
    Some(json!({"type": "object", "properties": properties, "required": required}))
}
