use serde_json::{Map, Value, json};

use super::syntax;

/// A tagged function, as its file describes it.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) line: usize,
    pub(crate) parameters: Vec<Parameter>,
    /// Whether it accepts arguments that it does not name, through `...` or `**kwargs`.
    pub(super) is_variadic: bool,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(super) description: String,
    /// The schema of its type.
    pub(super) schema: Value,
    /// The source text of its default value.
    pub(super) default: Option<String>,
}

impl Function {
    pub(crate) fn schema(&self) -> Value {
        let properties = Map::from_iter(
            self.parameters
                .iter()
                .map(|parameter| (parameter.name.clone(), parameter.property())),
        );
        let required = Vec::from_iter(
            self.parameters
                .iter()
                .filter(|parameter| parameter.default.is_none())
                .map(|parameter| &parameter.name),
        );
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": self.is_variadic})
    }
}

impl Parameter {
    /// Creates a parameter that accepts any value.
    pub(super) fn new(name: &str, default: Option<&str>) -> Self {
        Self {
            name: name.to_owned(),
            description: String::new(),
            schema: json!({}),
            default: default.map(str::to_owned),
        }
    }

    fn property(&self) -> Value {
        let mut schema = self.schema.clone();
        if !self.description.is_empty() {
            schema["description"] = self.description.as_str().into();
        }
        if let Some(default) = self.default.as_deref().and_then(syntax::literal) {
            schema["default"] = default;
        }
        schema
    }
}
