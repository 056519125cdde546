//! A final answer of a Rust type: what the model is told of it, and how its reply is checked.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus_core::{Arguments, FnTool, Tool, ToolSpec};

use crate::schema;

const NAME: &str = "answer";

/// The type that a run's final answer must have.
pub(crate) struct AnswerType {
    /// An answer is checked like the arguments of a tool with this spec.
    spec: ToolSpec,
    is_wrapped: bool,
    deserialize: fn(&Value) -> Result<(), String>,
    /// The schema in the form to which providers can hold a model, if it has such a form.
    pub(crate) strict: Option<Value>,
}

// Providers take only an object with fixed properties at the root.
#[derive(Deserialize, JsonSchema)]
struct Wrapped<T> {
    #[serde(rename = "answer")]
    _answer: T,
}

impl AnswerType {
    pub(super) fn of<T: DeserializeOwned + JsonSchema + 'static>() -> Self {
        let wrapped = spec_of::<Wrapped<T>>();
        let inner = &wrapped.input_schema()["properties"][NAME];
        let is_wrapped = inner["type"] != "object" || inner.get("properties").is_none();
        let spec = if is_wrapped { wrapped } else { spec_of::<T>() };
        Self {
            strict: schema::strict(spec.input_schema()),
            deserialize: |value| T::deserialize(value).map(drop).map_err(|it| it.to_string()),
            spec,
            is_wrapped,
        }
    }

    /// The text for the system prompt. Every model gets it, since a gateway may drop the field that
    /// holds the model to the schema, and that field lacks bounds such as `maximum`.
    pub(super) fn instruction(&self) -> String {
        format!(
            "Your final answer must be one JSON object with no other text, and follow this JSON \
             Schema:\n{}",
            self.spec.input_schema()
        )
    }

    /// Returns the answer as JSON that deserializes, or else what the model has to correct.
    pub(super) async fn check(&self, text: &str) -> Result<Value, String> {
        let value = serde_json::from_str(without_fence(text));
        let value: Value = value.map_err(|why| format!("it is not JSON ({why})"))?;
        let has_only_answer = |it: &Arguments| it.len() == 1 && it.contains_key(NAME);
        let is_bare = self.is_wrapped && !value.as_object().is_some_and(has_only_answer);
        let value = if is_bare { json!({NAME: value}) } else { value };
        let fields: Arguments =
            serde_json::from_value(value).map_err(|_| "it is not a JSON object")?;
        let mut fields = self.spec.validate(fields).await.map_err(|error| {
            let prefix = format!("invalid arguments for `{NAME}`: ");
            error.to_string().trim_start_matches(&prefix).to_owned()
        })?;
        let answer = match self.is_wrapped {
            true => fields.shift_remove(NAME).unwrap_or_default(),
            false => fields.into(),
        };
        (self.deserialize)(&answer).map(|()| answer)
    }
}

/// This `FnTool` is never called. It only derives the schema in the same way as for a tool.
fn spec_of<T: DeserializeOwned + JsonSchema + 'static>() -> ToolSpec {
    FnTool::new(NAME, "", |_: T| async {}).spec().clone()
}

/// Models often put JSON into a Markdown fence, whatever they are told.
fn without_fence(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```");
    match inside.and_then(|it| it.strip_suffix("```")) {
        Some(inside) => inside.trim_start_matches(char::is_alphabetic),
        None => text,
    }
}
