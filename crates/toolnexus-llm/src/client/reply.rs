use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Usage;
use super::json::{fields, merge};
use crate::ToolCall;
use crate::call::GENERATED_ID_PREFIX;
use crate::fit::Stamp;
use crate::style::list;

/// The reason for a reply whose calls could not be read.
const MALFORMED_CALL: &str = "malformed_tool_call";

/// What a model said in one turn: its text, its reasoning and its tool calls.
///
/// The client builds replies from a provider's responses. Build one yourself in a custom
/// [`Provider`](super::Provider) or in a test.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_llm::{Finish, Reply, ToolCall};
///
/// let call = ToolCall::new("weather", json!({"city": "Paris"}));
/// let reply = Reply::new("Let me check.").with_calls([call]);
///
/// assert_eq!(reply.finish(), &Finish::Complete);
/// assert!(reply.calls()[0].id().is_some());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<ToolCall>,
    finish: Finish,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    native: Option<Box<Native>>,
    /// The fields with which the same request gets the rest of this reply.
    #[serde(skip)]
    continuation: Option<Box<Value>>,
    /// Whether it was cut short by the end of the context, and not by the limit on a reply.
    #[serde(skip)]
    is_context_full: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Native {
    provider: String,
    message: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stamp: Option<Stamp>,
}

/// Why a [`Reply`] ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Finish {
    /// The model finished the reply, with or without tool calls.
    #[default]
    Complete,
    /// The provider paused a long turn. The client sends another request so that it continues.
    Paused,
    /// The reply reached the token limit.
    MaxTokens,
    /// The provider stopped the reply for the given reason, such as `refusal`. The reason is
    /// `cancelled` for the start of a reply whose run was cancelled.
    Stopped(String),
}

impl Finish {
    pub(crate) fn malformed_call() -> Self {
        Self::Stopped(MALFORMED_CALL.to_owned())
    }

    /// Whether the model tried to call a tool, and the provider or we could not read the call.
    pub(crate) fn is_malformed_call(&self) -> bool {
        let reasons = [
            MALFORMED_CALL,
            "MALFORMED_FUNCTION_CALL",
            "UNEXPECTED_TOOL_CALL",
        ];
        matches!(self, Self::Stopped(reason) if reasons.contains(&reason.as_str()))
    }

    /// Whether Gemini has more of the reply than one response holds.
    pub(crate) fn is_continuation(&self) -> bool {
        matches!(self, Self::Stopped(reason) if reason == "CONTINUATION")
    }
}

impl Reply {
    /// Creates a complete reply with this text and no tool calls.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Sets the model's reasoning, which is empty by default.
    pub fn with_reasoning(mut self, reasoning: impl Into<String>) -> Self {
        self.reasoning = reasoning.into();
        self
    }

    /// Appends tool calls. A call whose id is missing, empty or already used in this reply gets a
    /// generated id.
    pub fn with_calls(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.calls.extend(calls);
        let mut taken = HashSet::new();
        for call in &mut self.calls {
            if call
                .id()
                .is_none_or(|id| id.is_empty() || !taken.insert(id.to_owned()))
            {
                call.id = Some(format!(
                    "{GENERATED_ID_PREFIX}{:016x}",
                    RandomState::new().hash_one(())
                ));
            }
        }
        self
    }

    /// Sets why the reply ended. The default is [`Finish::Complete`].
    pub fn with_finish(mut self, finish: Finish) -> Self {
        self.finish = finish;
        self
    }

    /// Sets the tokens that the turn used. All counts are zero by default.
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.usage = usage;
        self
    }

    /// Stores the message in the wire format of the named provider.
    ///
    /// A provider needs some data back unchanged on later turns, such as signatures and reasoning
    /// items. It stores the message here when it decodes a reply, and reads it with
    /// [`native`](Self::native) when it encodes the history.
    pub fn with_native(mut self, provider: &str, message: Value) -> Self {
        self.native = Some(Box::new(Native {
            provider: provider.to_owned(),
            message,
            stamp: None,
        }));
        self
    }

    /// Returns the text, which may be empty if the model only called tools.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns as much of the model's reasoning as the provider exposes, which may be none.
    pub fn reasoning(&self) -> &str {
        &self.reasoning
    }

    /// Returns the tool calls, in the order that the model made them.
    pub fn calls(&self) -> &[ToolCall] {
        &self.calls
    }

    /// Returns why the reply ended.
    pub fn finish(&self) -> &Finish {
        &self.finish
    }

    /// Returns the tokens that this turn used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Returns the message that [`with_native`](Self::with_native) stored, if it was stored for
    /// `provider`.
    pub fn native(&self, provider: &str) -> Option<&Value> {
        let native = self.native.as_ref()?;
        (native.provider == provider).then_some(&native.message)
    }

    pub(crate) fn any_native(&self) -> Option<&Value> {
        self.native.as_ref().map(|native| &native.message)
    }

    pub(crate) fn stamp(&self) -> Option<&Stamp> {
        self.native.as_ref()?.stamp.as_ref()
    }

    pub(crate) fn with_stamp(mut self, stamp: Option<Stamp>) -> Self {
        if let Some(native) = &mut self.native {
            native.stamp = stamp;
        }
        self
    }

    /// Whether it has nothing for the user or a tool. Thinking does not count, but a part that only
    /// its provider understands does, such as an image or a search.
    pub(crate) fn is_blank(&self) -> bool {
        let is_words = |part: &Value| match part["type"].as_str() {
            Some(kind) => [
                "message",
                "reasoning",
                "redacted_thinking",
                "text",
                "thinking",
            ]
            .contains(&kind),
            None => fields(part).all(|(key, _)| key == "text" || key.starts_with("thought")),
        };
        self.text.trim().is_empty()
            && self.calls.is_empty()
            && self
                .any_native()
                .is_none_or(|native| list(native).iter().all(is_words))
    }

    pub(crate) fn with_continuation(mut self, fields: Option<Value>) -> Self {
        self.continuation = fields.map(Box::new);
        self
    }

    pub(super) fn take_continuation(&mut self) -> Option<Value> {
        self.continuation.take().map(|fields| *fields)
    }

    pub(crate) fn with_context_full(mut self, is_full: bool) -> Self {
        self.is_context_full = is_full;
        self
    }

    pub(super) fn take_is_context_full(&mut self) -> bool {
        std::mem::take(&mut self.is_context_full)
    }

    /// Joins two pieces of one reply.
    pub(super) fn followed_by(mut self, rest: Self) -> Self {
        self.text += &rest.text;
        self.reasoning += &rest.reasoning;
        self.usage += rest.usage;
        if let (Some(native), Some(more)) = (&mut self.native, rest.native) {
            merge(&mut native.message, &more.message);
        }
        (self.finish, self.continuation) = (rest.finish, rest.continuation);
        self.with_calls(rest.calls)
    }
}
