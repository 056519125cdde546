//! A tool's input schema: compiled once, then used to repair and check arguments.

mod explain;
mod repair;

use std::sync::OnceLock;

use jsonschema::Validator;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::Arguments;

#[derive(Debug, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct InputSchema {
    json: Value,
    compiled: OnceLock<Result<Validator, String>>,
}

impl InputSchema {
    pub(crate) fn json(&self) -> &Value {
        &self.json
    }

    pub(crate) fn fault(&self) -> Option<&str> {
        Some(self.compiled.get()?.as_ref().err()?)
    }

    /// Returns the arguments, repaired if need be, or what is wrong with them. If the schema does
    /// not compile, they pass unchecked.
    pub(crate) fn check(&self, args: Arguments) -> Result<Arguments, String> {
        let Ok(validator) = self.compiled.get_or_init(|| self.compile()) else {
            return Ok(args);
        };
        let mut args = Value::Object(args);
        if !validator.is_valid(&args) && !repair::parse_quoted_json(validator, &mut args) {
            return Err(explain::problems(&self.json, validator.iter_errors(&args)));
        }
        match args {
            Value::Object(args) => Ok(args),
            _ => Err("expected an object".to_owned()),
        }
    }

    fn compile(&self) -> Result<Validator, String> {
        // `offline` holds even when another crate turns on jsonschema's fetching features.
        // Formats are left to the tool, which often accepts more than the standard does.
        jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .build(&self.json)
            .map_err(|error| error.masked_with("a value").to_string())
            .inspect_err(|error| tracing::warn!(error, "the input schema does not compile"))
    }
}

impl From<Value> for InputSchema {
    /// Adds `type: object` if the root has no type, as MCP requires. Arguments are always an
    /// object, so this does not change what is valid.
    fn from(mut json: Value) -> Self {
        match &mut json {
            Value::Object(root) => drop(root.entry("type").or_insert("object".into())),
            Value::Null | Value::Bool(true) => return Self::default(),
            _ => {}
        }
        let compiled = OnceLock::new();
        Self { json, compiled }
    }
}

impl Default for InputSchema {
    fn default() -> Self {
        Self::from(json!({"type": "object", "properties": {}}))
    }
}

impl PartialEq for InputSchema {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.json == other.json
    }
}

impl Serialize for InputSchema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}
