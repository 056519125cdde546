use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::function::schema_settings;
use crate::{Arguments, Error};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a tool",
    label = "a model cannot give this",
    note = "derive `serde::Deserialize` and `schemars::JsonSchema` for it, or put it into the `Context` as an extension"
)]
pub trait Argument: DeserializeOwned + JsonSchema {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Argument for T {}

/// Builds the JSON Schema of an object, one property at a time.
#[derive(Debug)]
pub struct ObjectSchema {
    generator: SchemaGenerator,
    properties: Map<String, Value>,
    required: Vec<&'static str>,
}

impl ObjectSchema {
    pub fn of_input() -> Self {
        Self::new(schema_settings().into_generator())
    }

    pub(super) fn new(generator: SchemaGenerator) -> Self {
        Self {
            generator,
            properties: Map::new(),
            required: Vec::new(),
        }
    }

    /// Adds an argument. It is optional if its type accepts `null`, a test that also recognizes an
    /// `Option` behind a type alias.
    pub fn add<T: Argument>(&mut self, name: &'static str, description: &str) {
        self.property::<T>(name, description, T::deserialize(Value::Null).is_err());
    }

    pub(super) fn property<T: JsonSchema>(
        &mut self,
        name: &'static str,
        description: &str,
        is_required: bool,
    ) {
        let mut schema = self.generator.subschema_for::<T>();
        if !description.is_empty() {
            schema.insert("description".to_owned(), description.into());
        }
        self.properties.insert(name.to_owned(), schema.to_value());
        self.required.extend(is_required.then_some(name));
    }

    pub fn into_value(mut self) -> Value {
        let mut schema = json_schema!({"type": "object", "properties": self.properties, "required": self.required, "additionalProperties": false});
        let definitions = self.generator.take_definitions(false);
        if !definitions.is_empty() {
            schema.insert("$defs".to_owned(), definitions.into());
        }
        self.generator
            .transforms_mut()
            .for_each(|transform| transform.transform(&mut schema));
        schema.to_value()
    }
}

pub fn take<T: Argument>(tool: &str, args: &mut Arguments, name: &str) -> anyhow::Result<T> {
    let value = serde_path_to_error::deserialize(args.swap_remove(name).unwrap_or_default());
    Ok(value
        .map_err(|problem| Error::invalid_arguments(tool, format_args!("`{name}`: {problem}")))?)
}
