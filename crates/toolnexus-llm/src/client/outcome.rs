use std::fmt;

use toolnexus_core::{Request, ToolResult};

use super::{Chat, Message, Usage};
use crate::ToolCall;

/// How a run has ended, and what it did. A run that was resumed counts from its prompt.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(super) ending: Ending,
    pub(super) messages: Vec<Message>,
    pub(super) usage: Usage,
    pub(super) chat: Chat,
}

/// Why a run is over.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The model has answered.
    Done,
    /// A call has a question, and no `wait_for` is set. Run the [chat](Outcome::chat) with the
    /// answer. The calls that have finished do not run again.
    Pending(Request),
    /// The run stopped before the model was done.
    Incomplete(Reason),
}

/// Why a run is [incomplete](Ending::Incomplete).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The model still had work after its last turn.
    MaxTurns,
    /// A reply reached its limit of tokens. Its calls did not run.
    MaxTokens,
    /// The caller cancelled it.
    Cancelled,
    /// The provider ended a reply for this reason of its own, such as `refusal`.
    Stopped(String),
}

impl Outcome {
    /// Done, pending or incomplete.
    pub fn ending(&self) -> &Ending {
        &self.ending
    }

    /// The text of the model's last reply.
    pub fn text(&self) -> &str {
        let last = self
            .messages
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::Assistant(reply) => Some(reply.text()),
                _ => None,
            });
        last.unwrap_or_default()
    }

    /// The messages that this run added, its prompt first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Each call with its result, in the model's order. In a pending run, those that have not ended
    /// stand as failed until it goes on.
    pub fn calls(&self) -> impl Iterator<Item = &(ToolCall, ToolResult)> {
        self.messages.iter().flat_map(|message| match message {
            Message::Tool(results) => results.as_slice(),
            _ => &[],
        })
    }

    /// The tokens of all its turns.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The chat that it ran in, to answer a request or to say more.
    pub fn chat(&self) -> &Chat {
        &self.chat
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaxTurns => f.write_str("the model was not done after its last turn"),
            Self::MaxTokens => f.write_str("the reply reached its limit of tokens"),
            Self::Cancelled => f.write_str("the run was cancelled"),
            Self::Stopped(reason) => write!(f, "the provider stopped the reply: {reason}"),
        }
    }
}
