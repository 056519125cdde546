//! OpenAPI's schemas as one self-contained JSON Schema for a tool's input.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value, json};
use toolnexus_core::name;
use toolnexus_io::fields::Problem;

use super::document::Document;
use super::keywords;

/// How many references deep a schema is followed.
const MAX_DEPTH: usize = 8;
/// Roughly how many bytes of schema one tool gets.
const MAX_SIZE: usize = 128 << 10;
const MAX_NESTING: usize = 40;

/// The keywords that are removed, because they tell a model nothing or would change what a
/// reference means.
const DROPPED: [&str; 11] = [
    "$anchor",
    "$defs",
    "$id",
    "$schema",
    "definitions",
    "discriminator",
    "externalDocs",
    "nullable",
    "readOnly",
    "writeOnly",
    "xml",
];

/// Converts the schemas of one tool. Each reference becomes an entry of its `$defs`, nearest first.
pub(super) struct Converter<'a> {
    document: &'a Document,
    names: HashMap<&'a str, String>,
    pending: VecDeque<(String, &'a Value, usize)>,
    depth: usize,
    pub(super) size: usize,
    /// The references and types that could not be followed. Any value passes in their place.
    pub(super) problems: Vec<Problem>,
    /// What was corrected or left out, because it is not valid JSON Schema.
    pub(super) repairs: Vec<String>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        Self {
            document,
            names: HashMap::new(),
            pending: VecDeque::new(),
            depth: 0,
            size: 0,
            problems: Vec::new(),
            repairs: Vec::new(),
        }
    }

    pub(super) fn convert(&mut self, schema: &'a Value) -> Value {
        self.schema(schema, 0)
    }

    /// Converts every schema that has been referred to so far, and returns them as `$defs`.
    pub(super) fn definitions(&mut self) -> Map<String, Value> {
        let mut definitions = Map::new();
        while let Some((name, schema, depth)) = self.pending.pop_front() {
            self.depth = depth;
            definitions.insert(
                name,
                if depth > MAX_DEPTH {
                    cut(schema)
                } else {
                    self.convert(schema)
                },
            );
        }
        definitions
    }

    /// Returns whether a property is `readOnly`, and so appears only in responses.
    pub(super) fn is_read_only(&self, property: &Value) -> bool {
        let says_so = |schema: &Value| {
            schema["readOnly"] == true
                || self
                    .document
                    .resolve(schema)
                    .is_ok_and(|schema| schema["readOnly"] == true)
        };
        says_so(property)
            || property["allOf"]
                .as_array()
                .is_some_and(|parts| parts.iter().any(says_so))
    }

    fn schema(&mut self, schema: &'a Value, nesting: usize) -> Value {
        self.size += 8;
        let Value::Object(keywords) = schema else {
            return schema.as_bool().map_or(json!({}), Value::from);
        };
        if self.size > MAX_SIZE || nesting > MAX_NESTING {
            return cut(schema);
        }
        let mut out = Map::new();
        for (key, value) in keywords
            .iter()
            .filter(|(key, _)| !key.starts_with("x-") && !DROPPED.contains(&key.as_str()))
        {
            self.size += key.len() + 4;
            let (key, value) = match (key.as_str(), value) {
                ("$ref", Value::String(reference)) => match self.reference(reference) {
                    Some(name) => ("$ref", format!("#/$defs/{name}").into()),
                    None => continue,
                },
                (
                    key @ ("properties" | "patternProperties" | "dependentSchemas"),
                    Value::Object(schemas),
                ) => {
                    let mut kept = Map::new();
                    for (name, schema) in schemas {
                        if !self.is_read_only(schema) {
                            self.size += name.len();
                            kept.insert(name.clone(), self.schema(schema, nesting + 1));
                        }
                    }
                    (key, kept.into())
                }
                // `oneOf` becomes `anyOf`, because branches often overlap in real documents, and
                // more so once they are truncated.
                (key @ ("allOf" | "anyOf" | "oneOf" | "prefixItems"), Value::Array(schemas)) => {
                    let key = if key == "oneOf" && !keywords.contains_key("anyOf") {
                        "anyOf"
                    } else {
                        key
                    };
                    (
                        key,
                        schemas
                            .iter()
                            .map(|schema| self.schema(schema, nesting + 1))
                            .collect(),
                    )
                }
                // A referenced schema may be truncated to one that accepts anything, and its `not`
                // would then reject everything.
                ("not", _) if value.to_string().contains("$ref") => continue,
                (
                    key @ ("items"
                    | "additionalProperties"
                    | "unevaluatedProperties"
                    | "unevaluatedItems"
                    | "propertyNames"
                    | "contains"
                    | "contentSchema"
                    | "not"
                    | "if"
                    | "then"
                    | "else"),
                    _,
                ) => (key, self.schema(value, nesting + 1)),
                ("required", Value::Array(names)) => {
                    let names = names.iter().filter(|name| {
                        !self.has_read_only(schema, name.as_str().unwrap_or_default())
                    });
                    ("required", names.cloned().collect())
                }
                ("required", _) | ("examples", Value::Object(_)) => continue,
                ("example", _) => ("examples", json!([self.copy(value)])),
                (key, _) => (key, self.copy(value)),
            };
            out.insert(key.to_owned(), value);
        }
        // One part of an `allOf` may require a property that another part marks as read-only.
        let parts = out
            .get_mut("allOf")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for required in parts.filter_map(|part| part.get_mut("required")?.as_array_mut()) {
            required.retain(|name| !self.has_read_only(schema, name.as_str().unwrap_or_default()));
        }
        self.repairs.extend(keywords::repair(&mut out));
        keywords::from_3_0(out, schema["nullable"] == true)
    }

    fn copy(&mut self, value: &Value) -> Value {
        self.size += value
            .as_str()
            .map_or_else(|| value.to_string().len(), str::len);
        value.clone()
    }

    fn has_read_only(&self, object: &Value, name: &str) -> bool {
        let parts = object["allOf"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|part| self.document.resolve(part).ok());
        parts
            .chain([object])
            .any(|part| self.is_read_only(&part["properties"][name]))
    }

    fn reference(&mut self, reference: &'a str) -> Option<String> {
        if let Some(name) = self.names.get(reference) {
            return Some(name.clone());
        }
        let target = self
            .document
            .target(reference)
            .and_then(|target| self.document.resolve(target).map(|_| target));
        let target = target.map_err(|problem| self.problems.push(problem)).ok()?;
        let last = reference.rsplit('/').next().unwrap_or_default();
        let mut name = name::sanitize(last);
        if name != last || reference.strip_suffix(last) != Some("#/components/schemas/") {
            // This cannot collide with an unchanged name, since those never contain a dot.
            name = format!("{name}.{}", self.names.len());
        }
        self.names.insert(reference, name.clone());
        self.pending
            .push_back((name.clone(), target, self.depth + 1));
        Some(name)
    }
}

fn cut(schema: &Value) -> Value {
    let mut cut = json!({"description": "The rest of this schema is left out, for its size."});
    if let Some(kind) = schema
        .get("type")
        .filter(|kind| kind.is_string() && schema["nullable"] != true)
    {
        cut["type"] = kind.clone();
    }
    cut
}
