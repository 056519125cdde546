use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use toolnexus_core::{Error, ToolResult, ToolSpec};

use crate::{ToolCall, anthropic, gemini, openai, openai_responses};

/// The form of a provider's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Style {
    /// OpenAI's chat completions, and the many servers that copy them.
    OpenAi,
    /// OpenAI's Responses.
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's Gemini.
    Gemini,
}

impl Style {
    /// Every style.
    pub const ALL: &[Self] = &[
        Self::OpenAi,
        Self::OpenAiResponses,
        Self::Anthropic,
        Self::Gemini,
    ];

    /// Its name in text: `openai`, `openai-responses`, `anthropic` or `gemini`.
    pub fn as_str(self) -> &'static str {
        self.dialect().name
    }

    pub(crate) fn dialect(self) -> &'static Dialect {
        match self {
            Self::OpenAi => &openai::DIALECT,
            Self::OpenAiResponses => &openai_responses::DIALECT,
            Self::Anthropic => &anthropic::DIALECT,
            Self::Gemini => &gemini::DIALECT,
        }
    }
}

impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Style {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL
            .iter()
            .find(|style| style.as_str().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            let all: Vec<&str> = Self::ALL.iter().map(|style| style.as_str()).collect();
            let message = format!("unknown style `{name}`; use one of {}", all.join(", "));
            Error::invalid_config(message)
        })
    }
}

/// All that differs between providers.
pub(crate) struct Dialect {
    pub(crate) name: &'static str,
    pub(crate) max_tools: usize,
    pub(crate) restricts_keys: bool,
    /// The request's `tools`, from each spec and its rewritten schema.
    pub(crate) tools: fn(Vec<(&ToolSpec, Value)>) -> Value,
    /// The items among which the calls are, or `None` if this is no reply of this provider.
    pub(crate) items: fn(&Value) -> Option<&[Value]>,
    /// The call, if the item is one.
    pub(crate) call: fn(&Value) -> Option<ToolCall>,
    pub(crate) messages: fn(&[(ToolCall, ToolResult)]) -> Vec<Value>,
}

/// The items of a list that providers leave out, or set to something else, when it is empty.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
