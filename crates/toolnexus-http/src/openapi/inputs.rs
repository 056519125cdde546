use serde_json::{Map, Value, json};

use super::schema::Converter;

/// The arguments of one tool, as they are collected from its parameters and its body.
pub(super) struct Inputs<'a> {
    pub(super) converter: Converter<'a>,
    properties: Map<String, Value>,
    required: Vec<String>,
}

/// One argument of a tool.
pub(super) struct Input<'a> {
    pub(super) name: &'a str,
    /// Where the argument goes, such as `query` or `body`.
    pub(super) place: &'a str,
    pub(super) schema: Value,
    pub(super) description: &'a Value,
    pub(super) is_required: bool,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(converter: Converter<'a>) -> Self {
        Self {
            converter,
            properties: Map::new(),
            required: Vec::new(),
        }
    }

    /// Adds an argument, and returns its name. If the name is taken, its location is put in front,
    /// as in `body_id`.
    pub(super) fn add(
        &mut self,
        Input {
            name,
            place,
            mut schema,
            description,
            is_required,
        }: Input<'_>,
    ) -> String {
        let mut argument = name.to_owned();
        while self.properties.contains_key(&argument) {
            argument = format!("{place}_{argument}");
        }
        if let (Value::Object(schema), Some(description)) = (&mut schema, description.as_str()) {
            self.converter.size += description.len();
            schema.insert("description".to_owned(), description.into());
        }
        self.properties.insert(argument.clone(), schema);
        self.required.extend(is_required.then(|| argument.clone()));
        argument
    }

    pub(super) fn schema(&mut self) -> Value {
        let mut schema = json!({"type": "object", "properties": {}, "required": self.required, "additionalProperties": false});
        schema["properties"] = std::mem::take(&mut self.properties).into();
        let definitions = self.converter.definitions();
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        schema
    }
}
