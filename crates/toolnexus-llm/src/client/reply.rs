use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Usage;
use crate::ToolCall;
use crate::call::OUR_ID;

/// What a model said in one turn.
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

/// Why a [`Reply`] ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Finish {
    /// The model ended it, with or without calls.
    #[default]
    Complete,
    /// The provider took a break, and goes on when it is asked again.
    Paused,
    /// It reached its limit of tokens.
    MaxTokens,
    /// The provider ended it, for this reason.
    Stopped(String),
}

impl Reply {
    /// A complete reply with this text.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Sets the reasoning.
    pub fn with_reasoning(mut self, reasoning: impl Into<String>) -> Self {
        self.reasoning = reasoning.into();
        self
    }

    /// Adds calls. One whose id is missing or taken gets a new one.
    pub fn with_calls(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.calls.extend(calls);
        let mut taken = HashSet::new();
        for call in &mut self.calls {
            if call
                .id()
                .is_none_or(|id| id.is_empty() || !taken.insert(id.to_owned()))
            {
                call.id = Some(format!("{OUR_ID}{:016x}", RandomState::new().hash_one(())));
            }
        }
        self
    }

    /// Sets why it ends.
    pub fn with_finish(mut self, finish: Finish) -> Self {
        self.finish = finish;
        self
    }

    /// Sets the usage.
    pub fn with_usage(mut self, usage: Usage) -> Self {
        self.usage = usage;
        self
    }

    /// Keeps the message in the provider's own form, with its signatures and reasoning items.
    pub fn with_native(mut self, provider: &str, message: Value) -> Self {
        self.native = Some(Box::new(Native {
            provider: provider.to_owned(),
            message,
        }));
        self
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The reasoning, as far as the provider shows it.
    pub fn reasoning(&self) -> &str {
        &self.reasoning
    }

    /// The calls.
    pub fn calls(&self) -> &[ToolCall] {
        &self.calls
    }

    /// Why it ends.
    pub fn finish(&self) -> &Finish {
        &self.finish
    }

    /// The tokens of its turn.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The message in the form of `provider`, if that is where it came from.
    pub fn native(&self, provider: &str) -> Option<&Value> {
        let native = self.native.as_ref()?;
        (native.provider == provider).then_some(&native.message)
    }
}
