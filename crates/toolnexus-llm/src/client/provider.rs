use std::sync::Arc;

use serde_json::{Value, json};
use toolnexus_core::Error;

use super::{Event, ModelRequest, Reply};
use crate::{Style, anthropic, gemini, openai, openai_responses};

/// Translates to and from one form of API. It does no I/O: the client sends, retries and loops.
pub trait Provider: Send + Sync {
    /// Marks what a [`Reply`] keeps for this provider alone, and stands in messages.
    fn name(&self) -> &str;

    /// Whose rules its tool schemas follow.
    fn style(&self) -> Style;

    /// Where the API is, unless the user says otherwise.
    fn base_url(&self) -> &str;

    /// The variable that names another base URL.
    fn base_url_variable(&self) -> Option<&str> {
        None
    }

    /// The variables that may hold the key. The first that is set counts.
    fn key_variables(&self) -> &[&str] {
        &[]
    }

    /// The headers of every request.
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
    }

    /// The fields of the body that declare the tools, from [`ToolSchemas::tools`](crate::ToolSchemas::tools).
    /// They are kept until the list changes.
    fn declare(&self, tools: Value) -> Value {
        json!({"tools": tools})
    }

    /// The path under the base URL, with any query, and the other fields of the body.
    fn encode(&self, request: &ModelRequest) -> Result<(String, Value), Error>;

    /// Adds one event of a stream to `response`, which starts as `null` and ends as
    /// [`decode`](Self::decode) takes it. Text and reasoning also go to `show`.
    fn fold(&self, response: &mut Value, event: Value, show: &mut dyn FnMut(Event));

    /// Whether a stream that has ended in this `response` is whole. The event `[DONE]` also says so.
    fn is_whole(&self, response: &Value) -> bool;

    /// Reads a response. `None` if it is not one of this API.
    fn decode(&self, response: Value) -> Option<Reply>;

    /// Whether a refusal with this status may pass. By default, what the SDKs of OpenAI and
    /// Anthropic send again.
    fn is_transient(&self, status: u16, error: &Value) -> bool {
        // OpenAI gives 429 for an empty account too.
        matches!(status, 408 | 409 | 429 | 500..) && error["code"] != "insufficient_quota"
    }
}

impl Style {
    /// The provider of this style, for one of your own to build on.
    pub fn provider(self) -> Arc<dyn Provider> {
        match self {
            Self::OpenAi => Arc::new(openai::OpenAi),
            Self::OpenAiResponses => Arc::new(openai_responses::OpenAiResponses),
            Self::Anthropic => Arc::new(anthropic::Anthropic),
            Self::Gemini => Arc::new(gemini::Gemini),
        }
    }
}
