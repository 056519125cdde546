use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Usage;
use crate::ToolCall;
use crate::call::GENERATED_ID_PREFIX;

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
    pub(super) calls: Vec<ToolCall>,
    finish: Finish,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    native: Option<Box<Native>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Native {
    provider: String,
    message: Value,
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
    /// The provider stopped the reply for the given reason, such as `refusal`.
    Stopped(String),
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
}
