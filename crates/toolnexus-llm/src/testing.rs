//! A fake model for your own tests, which needs no network and no API key.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use toolnexus_core::{Error, ErrorKind};

use crate::{LlmClient, ModelRequest, Reply, ToolCall};

/// A fake model that returns prepared replies in order, and records the requests that it gets.
///
/// Clones share the same replies and the same record.
///
/// # Examples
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
    /// Creates a model with no replies. A request that finds no reply left fails the run.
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

    /// Adds a reply that you have built yourself, such as one with several calls.
    pub fn reply(self, reply: Reply) -> Self {
        self.0.lock().replies.push_back(Ok(reply));
        self
    }

    /// Makes the next request in the script fail with `error`. It is not retried, so it acts like a
    /// real failure after the last retry.
    pub fn fail(self, error: Error) -> Self {
        self.0.lock().replies.push_back(Err(error));
        self
    }

    /// Returns a client that sends its requests to this model. Settings that concern HTTP have no
    /// effect on it.
    pub fn client(&self) -> LlmClient {
        LlmClient::scripted(self.clone())
    }

    /// Returns the requests that the model has received, oldest first.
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
