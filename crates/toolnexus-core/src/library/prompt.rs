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

    /// The name to get it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it is for.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// What can be filled in.
    pub fn arguments(&self) -> &[PromptArgument] {
        self.arguments.as_deref().unwrap_or_default()
    }
}

/// A text that a [`Prompt`] takes.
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
    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What to fill in.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Whether it must be given.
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
    /// The messages, in order.
    pub fn messages(&self) -> &[PromptMessage] {
        &self.messages
    }
}

/// One message of a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptMessage {
    role: String,
    content: Content,
}

impl PromptMessage {
    /// Who says it: `user` or `assistant`.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// What is said.
    pub fn content(&self) -> &Content {
        &self.content
    }
}
