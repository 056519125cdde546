use std::sync::Arc;

use toolnexus_core::{Context, Error, ToolResult, async_trait};

use super::{ModelRequest, Reply};
use crate::ToolCall;

/// Callbacks that run before and after each model request and each tool call.
///
/// Add a hook with [`LlmClient::hook`](super::LlmClient::hook). Every method does nothing by
/// default, so implement only those that you need. Each has a twin that ends in `_with` and
/// also gets the run's [`Context`]. The client calls the twin, which by default calls the plain one.
///
/// # Examples
///
/// This hook stops a run once its context has grown too large.
///
/// ```
/// use toolnexus_core::{Error, ErrorKind, ToolList, async_trait};
/// use toolnexus_llm::testing::ScriptedModel;
/// use toolnexus_llm::{Hook, Reply, Usage};
///
/// struct SizeLimit(u64);
///
/// #[async_trait]
/// impl Hook for SizeLimit {
///     async fn after_model(&self, reply: &Reply) -> Result<(), Error> {
///         if reply.usage().input_tokens() > self.0 {
///             return Err(Error::new(ErrorKind::LimitExceeded, "the context is too large"));
///         }
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// # let ping = toolnexus_core::FnTool::new("ping", "Answers.", |_: serde_json::Value| "pong");
/// let model = ScriptedModel::new().reply(Reply::new("Hi.").with_usage(Usage::new(5000, 2)));
/// let client = model.client().hook(SizeLimit(1000));
///
/// let error = client.run("Hello.", ToolList::new("demo", [ping])).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::LimitExceeded);
/// # }
/// ```
#[async_trait]
pub trait Hook: Send + Sync {
    /// Runs before each request to the model, and may edit it. An edit applies to this request
    /// only, and does not change the stored conversation.
    ///
    /// It also runs for a [summary](super::Compaction), with the messages to summarize and no tools.
    ///
    /// # Errors
    ///
    /// An error ends the run before the request is sent.
    async fn before_model(&self, _request: &mut ModelRequest) -> Result<(), Error> {
        Ok(())
    }

    /// Runs after each reply, before the reply is added to the conversation.
    ///
    /// # Errors
    ///
    /// An error discards the reply and ends the run.
    async fn after_model(&self, _reply: &Reply) -> Result<(), Error> {
        Ok(())
    }

    /// Runs before each tool call, and may edit its arguments. The conversation keeps the arguments
    /// that the model sent.
    ///
    /// Return a result to skip the tool and give the model that result instead. The `before_tool`
    /// of later hooks is then skipped too.
    ///
    /// This and [`after_tool`](Self::after_tool) also run for each call that a tool makes to
    /// another, as a script does. Such a call has no id, and the context names its outer tool.
    async fn before_tool(&self, _call: &mut ToolCall) -> Option<ToolResult> {
        None
    }

    /// Runs after each tool call, including one that failed or was skipped, and may edit the result
    /// before the model sees it.
    async fn after_tool(&self, _call: &ToolCall, _result: &mut ToolResult) {}

    /// Like [`before_model`](Self::before_model), with the context of the run.
    ///
    /// # Errors
    ///
    /// An error ends the run before the request is sent.
    async fn before_model_with(
        &self,
        request: &mut ModelRequest,
        _cx: &Context,
    ) -> Result<(), Error> {
        self.before_model(request).await
    }

    /// Like [`after_model`](Self::after_model), with the context of the run.
    ///
    /// # Errors
    ///
    /// An error discards the reply and ends the run.
    async fn after_model_with(&self, reply: &Reply, _cx: &Context) -> Result<(), Error> {
        self.after_model(reply).await
    }

    /// Like [`before_tool`](Self::before_tool), with the context of the run.
    async fn before_tool_with(&self, call: &mut ToolCall, _cx: &Context) -> Option<ToolResult> {
        self.before_tool(call).await
    }

    /// Like [`after_tool`](Self::after_tool), with the context of the run.
    async fn after_tool_with(&self, call: &ToolCall, result: &mut ToolResult, _cx: &Context) {
        self.after_tool(call, result).await;
    }
}

/// Returns the result with which a hook has answered the call, if one has.
pub(super) async fn before_tool(
    hooks: &[Arc<dyn Hook>],
    call: &mut ToolCall,
    cx: &Context,
) -> Option<ToolResult> {
    for hook in hooks {
        if let Some(result) = hook.before_tool_with(call, cx).await {
            return Some(result);
        }
    }
    None
}

pub(super) async fn after_tool(
    hooks: &[Arc<dyn Hook>],
    call: &ToolCall,
    result: &mut ToolResult,
    cx: &Context,
) {
    for hook in hooks {
        hook.after_tool_with(call, result, cx).await;
    }
}
