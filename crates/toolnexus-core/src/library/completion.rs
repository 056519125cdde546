use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Metadata;

/// Asks for the values that could complete an argument of a prompt or of a resource template.
///
/// It serializes as the parameters of MCP's `completion/complete`.
///
/// ```
/// use toolnexus_core::CompletionRequest;
///
/// let request = CompletionRequest::for_prompt("review", "language", "py");
/// assert_eq!((request.prompt(), request.template()), (Some("review"), None));
/// assert_eq!((request.argument(), request.value()), ("language", "py"));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CompletionRequest {
    #[serde(rename = "ref")]
    target: Target,
    argument: Argument,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Target {
    #[serde(rename = "ref/prompt")]
    Prompt { name: String },
    #[serde(rename = "ref/resource")]
    Template { uri: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Argument {
    name: String,
    value: String,
}

impl CompletionRequest {
    /// Creates a request for `argument` of the prompt `name`, of which `value` has been typed.
    pub fn for_prompt(name: &str, argument: &str, value: &str) -> Self {
        Self::new(Target::Prompt { name: name.into() }, argument, value)
    }

    /// Creates a request for the variable `argument` of a resource template, of which `value` has
    /// been typed.
    pub fn for_template(template: &str, argument: &str, value: &str) -> Self {
        let uri = template.into();
        Self::new(Target::Template { uri }, argument, value)
    }

    fn new(target: Target, name: &str, value: &str) -> Self {
        let (name, value) = (name.into(), value.into());
        Self {
            target,
            argument: Argument { name, value },
            context: None,
        }
    }

    /// Replaces the name of the prompt or the template.
    pub fn with_target(mut self, target: impl Into<String>) -> Self {
        let (Target::Prompt { name: old } | Target::Template { uri: old }) = &mut self.target;
        *old = target.into();
        self
    }

    /// Sets the other arguments that have been filled in. By default there are none.
    pub fn with_filled(mut self, arguments: Metadata) -> Self {
        self.context = Some(json!({"arguments": arguments}));
        self
    }

    /// Returns the name of the prompt, if the argument is a prompt's.
    pub fn prompt(&self) -> Option<&str> {
        match &self.target {
            Target::Prompt { name } => Some(name),
            Target::Template { .. } => None,
        }
    }

    /// Returns the resource template, if the argument is a template's.
    pub fn template(&self) -> Option<&str> {
        match &self.target {
            Target::Prompt { .. } => None,
            Target::Template { uri } => Some(uri),
        }
    }

    /// Returns the name of the argument.
    pub fn argument(&self) -> &str {
        &self.argument.name
    }

    /// Returns what has been typed of the argument.
    pub fn value(&self) -> &str {
        &self.argument.value
    }

    /// Returns the value of another argument, if it has been filled in.
    pub fn filled(&self, argument: &str) -> Option<&str> {
        self.context.as_ref()?["arguments"][argument].as_str()
    }
}

/// The values that could complete an argument, best first. The default has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    values: Vec<String>,
    #[serde(flatten)]
    extra: Metadata,
}

impl Completion {
    /// Creates a completion with these values.
    pub fn new(values: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            values: values.into_iter().map(Into::into).collect(),
            extra: Metadata::new(),
        }
    }

    /// Returns the values.
    pub fn values(&self) -> &[String] {
        &self.values
    }
}
