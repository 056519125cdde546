use serde::{Deserialize, Deserializer, Serialize, de};
use toolnexus_core::{Content, Error, ToolResult};

use super::Reply;
use crate::ToolCall;

const VERSION: u64 = 1;

/// The messages of a [`Chat`](super::Chat), in which every call has a result.
///
/// It serializes with a format version, and every later release opens it. It holds no key and no
/// system prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Conversation {
    version: u64,
    pub(super) messages: Vec<Message>,
}

/// One message, in no provider's form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    User(Vec<Content>),
    /// What the model said.
    Assistant(Reply),
    /// Each call of the reply before it, with its result.
    Tool(Vec<(ToolCall, ToolResult)>),
}

#[derive(Deserialize)]
#[serde(expecting = "a conversation")]
struct Stored {
    #[serde(rename = "version", deserialize_with = "known_version")]
    _version: (),
    messages: Vec<Message>,
}

impl Conversation {
    /// One with no messages.
    pub fn new() -> Self {
        Self {
            version: VERSION,
            messages: Vec::new(),
        }
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(super) fn set_result(&mut self, index: usize, result: ToolResult) {
        if let Some(Message::Tool(results)) = self.messages.last_mut()
            && let Some((_, slot)) = results.get_mut(index)
        {
            *slot = result;
        }
    }
}

impl Default for Conversation {
    fn default() -> Self {
        Self::new()
    }
}

/// For messages that you have shortened or written yourself. Calls and results must pair up.
impl TryFrom<Vec<Message>> for Conversation {
    type Error = Error;

    fn try_from(messages: Vec<Message>) -> Result<Self, Error> {
        let mut open = Vec::new();
        for (index, message) in messages.iter().map(Some).chain([None]).enumerate() {
            let answered = match message {
                Some(Message::Tool(results)) => results.iter().map(|(call, _)| call.id()).collect(),
                _ => Vec::new(),
            };
            if answered != open {
                let message =
                    format!("the calls of message {index} do not match the results after it");
                return Err(Error::invalid_config(message));
            }
            open = match message {
                Some(Message::Assistant(reply)) => reply.calls().iter().map(ToolCall::id).collect(),
                _ => Vec::new(),
            };
        }
        Ok(Self {
            version: VERSION,
            messages,
        })
    }
}

impl TryFrom<Stored> for Conversation {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self, Error> {
        stored.messages.try_into()
    }
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    match u64::deserialize(deserializer)? {
        VERSION => Ok(()),
        other => Err(de::Error::custom(format_args!(
            "it has format version {other}, and this release reads {VERSION}; upgrade toolnexus"
        ))),
    }
}
