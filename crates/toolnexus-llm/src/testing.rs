//! A model for your own tests, which needs no socket and no key.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use toolnexus_core::{Error, ErrorKind};

use crate::{LlmClient, ModelRequest, Reply, ToolCall};

/// Gives its replies in order, and records what it was asked. Clones share both.
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::ToolResult;
/// use toolnexus_core::testing::MockSource;
/// use toolnexus_llm::testing::ScriptedModel;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let tools = MockSource::from_json(r#"[{"name": "weather"}]"#)?;
/// tools.queue("weather", ToolResult::text("Sunny"));
/// let model = ScriptedModel::new().call("weather", json!({"city": "Paris"})).say("It is sunny.");
///
/// let outcome = model.client().run("Weather in Paris?", tools.clone()).await?;
/// assert_eq!(outcome.text(), "It is sunny.");
/// assert_eq!(tools.calls()[0].1["city"], "Paris");
/// assert_eq!(model.requests().len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    replies: VecDeque<Result<Reply, Error>>,
    requests: Vec<ModelRequest>,
}

impl ScriptedModel {
    /// A model with no replies yet. Asking for one more than it has is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reply that is only text.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.reply(Reply::new(text))
    }

    /// Adds a reply that calls one tool.
    pub fn call(self, tool: impl Into<String>, arguments: Value) -> Self {
        self.reply(Reply::default().with_calls([ToolCall::new(tool, arguments)]))
    }

    /// Adds any reply.
    pub fn reply(self, reply: Reply) -> Self {
        self.0.lock().replies.push_back(Ok(reply));
        self
    }

    /// Adds a turn that fails, as when the retries are used up.
    pub fn fail(self, error: Error) -> Self {
        self.0.lock().replies.push_back(Err(error));
        self
    }

    /// A client of this model.
    pub fn client(&self) -> LlmClient {
        LlmClient::scripted(self.clone())
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.0.lock().requests.clone()
    }

    pub(crate) fn next(&self, request: &ModelRequest) -> Result<Reply, Error> {
        let mut script = self.0.lock();
        script.requests.push(request.clone());
        script.replies.pop_front().unwrap_or_else(|| {
            let message = format!(
                "the script has no reply for request {}",
                script.requests.len()
            );
            Err(Error::new(ErrorKind::Other, message))
        })
    }
}
