use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The start of an id that we gave a call.
pub(crate) const OUR_ID: &str = "call_toolnexus_";

/// A model's request to call a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub(crate) id: Option<String>,
    name: String,
    arguments: Value,
}

impl ToolCall {
    /// A call with no id. Arguments may be an object, or the text of one.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self {
            id: None,
            name: name.into(),
            arguments: parse_arguments(&arguments),
        }
    }

    /// Sets the id.
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    pub(crate) fn read(id: &Value, name: &Value, arguments: &Value) -> Option<Self> {
        Some(Self {
            id: id.as_str().map(str::to_owned),
            name: name.as_str()?.to_owned(),
            arguments: parse_arguments(arguments),
        })
    }

    /// The id of the call. Gemini may give none, and the loop then makes one.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The name of the tool.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments, under the names of the tool's own schema.
    ///
    /// If the model sent text that is not JSON, this is that text. Executing it gives an error
    /// that tells the model so.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// The arguments, to change them.
    pub fn arguments_mut(&mut self) -> &mut Value {
        &mut self.arguments
    }

    pub(crate) fn providers_id(&self) -> Option<&str> {
        self.id().filter(|id| !id.starts_with(OUR_ID))
    }

    /// The arguments as a provider takes them back.
    #[cfg(feature = "client")]
    pub(crate) fn object(&self) -> Value {
        self.arguments
            .as_object()
            .cloned()
            .unwrap_or_default()
            .into()
    }
}

pub(crate) fn parse_arguments(arguments: &Value) -> Value {
    match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| arguments.clone()),
        _ => arguments.clone(),
    }
}
