use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Deserializer, Serialize, de};
use toolnexus_core::{Content, Error, Request, ToolResult};

use super::compaction::Window;
use super::state::RunState;
use super::{Reply, Usage};
use crate::ToolCall;

const VERSION: u64 = 1;

/// The message history of a [`Chat`](super::Chat), in a form that belongs to no provider.
///
/// Every tool call in it has a result. Serialize it to save a chat, and resume it with
/// [`LlmClient::chat_from`](super::LlmClient::chat_from). The serialized form carries a format
/// version, and every later release can read it. It contains neither the API key nor the system
/// prompt.
///
/// Beside all the messages, it holds the [open requests](Self::open_requests) of a pending run, and
/// what [compaction](super::Compaction) has left for the model. It is cheap to clone.
///
/// # Examples
///
/// ```
/// use toolnexus_core::Content;
/// use toolnexus_llm::{Conversation, Message, Reply};
///
/// let conversation = Conversation::try_from(vec![
///     Message::User(vec![Content::text("Hello.")]),
///     Message::Assistant(Reply::new("Hello! How can I help?")),
/// ])?;
///
/// let saved = serde_json::to_string(&conversation)?;
/// assert_eq!(serde_json::from_str::<Conversation>(&saved)?, conversation);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Conversation {
    version: u64,
    messages: Arc<Vec<Message>>,
    #[serde(flatten)]
    pub(super) progress: Progress,
    /// It is the same in all copies that one chat has given out, and 0 in any other conversation.
    #[serde(skip)]
    lineage: u64,
}

/// All that a conversation holds beside its messages. Each field is left out while it is empty, and
/// release 0.1.0 ignores them, so the format is still version 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Progress {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pending: Option<RunState>,
    /// The user's messages that join the run at its next turn.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) steering: Vec<Vec<Content>>,
    /// The indices of the user's messages that came in the middle of a run, and so set no new task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) mid_run: Vec<usize>,
    #[serde(skip_serializing_if = "Window::is_whole")]
    pub(super) window: Arc<Window>,
    /// The usage that no reply among the messages records.
    #[serde(skip_serializing_if = "Usage::is_zero")]
    pub(super) other_usage: Usage,
}

/// One message of a [`Conversation`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    User(Vec<Content>),
    /// What the model said.
    Assistant(Reply),
    /// The tool calls of the preceding assistant message, each with its result.
    Tool(Vec<(ToolCall, ToolResult)>),
}

impl Message {
    /// The parts of a prompt, or those of each result.
    pub(crate) fn content(&self) -> impl Iterator<Item = &Content> {
        let prompt = match self {
            Self::User(content) => content.as_slice(),
            _ => &[],
        };
        let results = self.results().iter();
        prompt.iter().chain(results.flat_map(|it| it.1.content()))
    }

    pub(crate) fn results(&self) -> &[(ToolCall, ToolResult)] {
        match self {
            Self::Tool(results) => results,
            _ => &[],
        }
    }

    pub(super) fn has_media(&self) -> bool {
        self.content().any(|part| match part {
            Content::Resource { resource, .. } => resource.blob().is_some(),
            other => matches!(other, Content::Image { .. }),
        })
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a conversation")]
struct Stored {
    #[serde(rename = "version", deserialize_with = "known_version")]
    _version: (),
    messages: Vec<Message>,
    #[serde(flatten)]
    progress: Progress,
}

impl Conversation {
    /// Creates an empty conversation.
    pub fn new() -> Self {
        Self {
            version: VERSION,
            messages: Arc::default(),
            progress: Progress::default(),
            lineage: 0,
        }
    }

    /// Returns the messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Returns each call that waits for a person, with its approval or question.
    ///
    /// A chat that is [made from this conversation](super::LlmClient::chat_from) takes an `Answer`
    /// to any of them. A question from the middle of a running call is not among them, since only
    /// the chat that asked it can go on with that call.
    pub fn open_requests(&self) -> impl Iterator<Item = (&ToolCall, &Request)> {
        let waiting = self.progress.pending.iter().flat_map(|run| &run.waiting);
        waiting.filter_map(|it| Some((self.last_call(it.call)?, &it.request)))
    }

    /// Returns the tokens of all its runs, also of those that failed or were dropped.
    pub fn usage(&self) -> Usage {
        let mut usage = self.progress.other_usage;
        for message in self.messages() {
            if let Message::Assistant(reply) = message {
                usage += reply.usage();
            }
        }
        usage
    }

    /// This copies the messages if a clone of the conversation still has them.
    pub(super) fn messages_mut(&mut self) -> &mut Vec<Message> {
        Arc::make_mut(&mut self.messages)
    }

    pub(super) fn results(&self) -> impl Iterator<Item = &(ToolCall, ToolResult)> {
        self.messages.iter().flat_map(Message::results)
    }

    /// Returns one of the calls whose results are the last message.
    pub(super) fn last_call(&self, index: usize) -> Option<&ToolCall> {
        Some(&self.messages.last()?.results().get(index)?.0)
    }

    pub(super) fn start_lineage(&mut self) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.lineage = NEXT.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn lineage(&self) -> u64 {
        self.lineage
    }

    pub(super) fn into_parts(self) -> (Vec<Message>, Progress) {
        (Arc::unwrap_or_clone(self.messages), self.progress)
    }

    pub(super) fn from_parts(messages: Vec<Message>, progress: Progress) -> Result<Self, Error> {
        let misfit = match &progress.pending {
            Some(run) if !run.fits(&messages) => "pending",
            _ if !progress.window.fits(&messages) => "window",
            _ => return Self::try_from(messages).map(|it| Self { progress, ..it }),
        };
        let message = format!("its `{misfit}` does not match its messages; remove that key");
        Err(Error::invalid_config(message))
    }
}

impl PartialEq for Conversation {
    fn eq(&self, other: &Self) -> bool {
        (&self.messages, &self.progress) == (&other.messages, &other.progress)
    }
}

impl Default for Conversation {
    fn default() -> Self {
        Self::new()
    }
}

/// Builds a conversation from messages that you have shortened or written yourself.
///
/// This fails unless each assistant message that has calls is directly followed by a
/// [`Message::Tool`] with the same call ids in the same order, and no other message has results.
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
            messages: Arc::new(messages),
            ..Self::new()
        })
    }
}

impl TryFrom<Stored> for Conversation {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self, Error> {
        Self::from_parts(stored.messages, stored.progress)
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
