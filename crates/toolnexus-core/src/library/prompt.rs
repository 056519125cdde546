use serde::{Deserialize, Serialize};

use crate::{Content, Metadata};

/// A prompt that a source offers. Make one by deserializing an MCP prompt object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Vec<PromptArgument>>,
    #[serde(flatten)]
    extra: Metadata,
}

impl Prompt {
    /// Sets the name.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Returns the name to pass to [`Library::get_prompt`](crate::Library::get_prompt).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the prompt is for.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Returns the arguments that the prompt takes.
    pub fn arguments(&self) -> &[PromptArgument] {
        self.arguments.as_deref().unwrap_or_default()
    }
}

/// One argument of a [`Prompt`]. Its value is text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptArgument {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    required: Option<bool>,
    #[serde(flatten)]
    extra: Metadata,
}

impl PromptArgument {
    /// Returns the argument's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the argument means.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Returns whether the argument must be given.
    pub fn is_required(&self) -> bool {
        self.required.unwrap_or(false)
    }
}

/// A [`Prompt`] with its arguments filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptMessages {
    messages: Vec<PromptMessage>,
    #[serde(flatten)]
    extra: Metadata,
}

impl PromptMessages {
    /// Returns the messages, in order.
    pub fn messages(&self) -> &[PromptMessage] {
        &self.messages
    }

    /// Returns the content of each message, to change it.
    pub fn contents_mut(&mut self) -> impl Iterator<Item = &mut Content> {
        self.messages.iter_mut().map(|message| &mut message.content)
    }
}

/// One message of a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptMessage {
    role: String,
    content: Content,
}

impl PromptMessage {
    /// Returns who says the message: `user` or `assistant`.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// Returns the content of the message.
    pub fn content(&self) -> &Content {
        &self.content
    }
}
