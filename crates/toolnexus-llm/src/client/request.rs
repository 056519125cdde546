use std::fmt;
use std::sync::Arc;

use toolnexus_core::ToolSpec;

use super::Message;
use super::offer::Offer;

/// What the model is asked in one turn, in no provider's form.
#[derive(Clone)]
pub struct ModelRequest {
    pub(super) model: String,
    pub(super) system: String,
    pub(super) messages: Vec<Message>,
    pub(super) offer: Arc<Offer>,
    pub(super) tool_choice: ToolChoice,
    pub(super) max_tokens: Option<u32>,
    pub(super) is_streamed: bool,
}

/// Whether the model may or must call a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// It decides.
    Auto,
    /// It sees the tools, and calls none.
    None,
    /// It calls at least one.
    Required,
    /// It calls this one.
    Tool(String),
}

impl ModelRequest {
    /// The model.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The user's system prompt and the source's instructions. It may be empty.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// The system prompt, to change it.
    pub fn system_mut(&mut self) -> &mut String {
        &mut self.system
    }

    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The messages, to leave out or shorten old ones. Keep each call with its result.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        &mut self.messages
    }

    /// The tools on offer.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.offer.specs
    }

    /// The choice. With no tools it is always [`Auto`](ToolChoice::Auto).
    pub fn tool_choice(&self) -> &ToolChoice {
        if self.tools().is_empty() {
            &ToolChoice::Auto
        } else {
            &self.tool_choice
        }
    }

    /// Sets the choice.
    pub fn set_tool_choice(&mut self, choice: ToolChoice) {
        self.tool_choice = choice;
    }

    /// The most tokens of the reply, if the user has said.
    pub fn max_tokens(&self) -> Option<u32> {
        self.max_tokens
    }

    /// Whether the reply should come as a stream.
    pub fn is_streamed(&self) -> bool {
        self.is_streamed
    }
}

impl fmt::Debug for ModelRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRequest")
            .field("model", &self.model)
            .field("system", &self.system)
            .field("messages", &self.messages)
            .field(
                "tools",
                &Vec::from_iter(self.tools().iter().map(ToolSpec::name)),
            )
            .finish_non_exhaustive()
    }
}
