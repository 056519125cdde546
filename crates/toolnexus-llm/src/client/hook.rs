use toolnexus_core::{Error, ToolResult, async_trait};

use super::{ModelRequest, Reply};
use crate::ToolCall;

/// Your own steps in the loop. Each method does nothing by default.
///
/// ```
/// use toolnexus_core::{Error, ErrorKind, async_trait};
/// use toolnexus_llm::{Hook, Reply};
///
/// struct Budget(u64);
///
/// #[async_trait]
/// impl Hook for Budget {
///     async fn after_model(&self, reply: &Reply) -> Result<(), Error> {
///         if reply.usage().input_tokens() > self.0 {
///             return Err(Error::new(ErrorKind::LimitExceeded, "the context has grown too large"));
///         }
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait Hook: Send + Sync {
    /// May change one request, and leaves the conversation as it is. An error ends the run.
    async fn before_model(&self, _request: &mut ModelRequest) -> Result<(), Error> {
        Ok(())
    }

    /// Sees a reply before it joins the conversation. An error discards it, and ends the run.
    async fn after_model(&self, _reply: &Reply) -> Result<(), Error> {
        Ok(())
    }

    /// May change a call's arguments. With a result, the tool does not run and the model gets that.
    async fn before_tool(&self, _call: &mut ToolCall) -> Option<ToolResult> {
        None
    }

    /// May change what the model gets, failures included.
    async fn after_tool(&self, _call: &ToolCall, _result: &mut ToolResult) {}
}
