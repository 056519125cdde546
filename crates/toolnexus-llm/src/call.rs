use serde_json::{Value, json};

/// A model's request to call a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    id: Option<String>,
    name: String,
    pub(crate) arguments: Value,
}

impl ToolCall {
    pub(crate) fn new(id: &Value, name: &Value, arguments: &Value) -> Option<Self> {
        let arguments = match arguments {
            Value::Null => json!({}),
            Value::String(text) if text.trim().is_empty() => json!({}),
            Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| arguments.clone()),
            _ => arguments.clone(),
        };
        Some(Self {
            id: id.as_str().map(str::to_owned),
            name: name.as_str()?.to_owned(),
            arguments,
        })
    }

    /// The provider's id of the call. Gemini may give none.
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
}
