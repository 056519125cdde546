use std::sync::Arc;

use serde_json::Value;

use crate::{Context, Error, Handler, InnerCalls, ToolList, ToolResult, ToolSource};

/// Calls the tools of any [`ToolSource`] by name, through the [`Guards`](crate::Guards).
///
/// The name is looked up in the source [as the caller sees it](ToolSource::for_caller). The
/// arguments are a JSON object, or a string that holds one.
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{FnTool, ToolList, ToolSourceExt};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let echo = FnTool::new("echo", "Repeats a text.", |args: Value| args["text"].clone());
/// let result = ToolList::new("demo", [echo]).execute("echo", json!({"text": "hi"})).await?;
/// assert_eq!(result.output(), "hi");
/// # Ok(()) }
/// ```
pub trait ToolSourceExt: ToolSource {
    /// Calls a tool and waits for its result.
    ///
    /// # Errors
    ///
    /// If the tool could not run: it is unknown or off, its arguments are invalid, the call was
    /// denied, or it timed out. A tool that ran and failed gives `Ok`, with
    /// [`is_error`](ToolResult::is_error) set.
    fn execute(
        &self,
        name: &str,
        args: impl Into<Value> + Send,
    ) -> impl Future<Output = Result<ToolResult, Error>> + Send {
        self.execute_with(name, args, Context::new())
    }

    /// Like [`execute`](Self::execute), with a [`Context`] that names the caller, cancels the call,
    /// takes its progress or answers its questions.
    fn execute_with(
        &self,
        name: &str,
        args: impl Into<Value> + Send,
        cx: Context,
    ) -> impl Future<Output = Result<ToolResult, Error>> + Send {
        async move { self.handler_with(name, cx).await?.run(args.into()).await }
    }

    /// Prepares a call whose questions you answer step by step.
    ///
    /// # Errors
    ///
    /// If the tool is unknown or off, or its source is down.
    fn handler(&self, name: &str) -> impl Future<Output = Result<Handler, Error>> + Send {
        self.handler_with(name, Context::new())
    }

    /// Like [`handler`](Self::handler), with a [`Context`] that names the caller, cancels the call
    /// or takes its progress.
    fn handler_with(
        &self,
        name: &str,
        mut cx: Context,
    ) -> impl Future<Output = Result<Handler, Error>> + Send {
        async move {
            let own = self.for_caller(&cx);
            let resolve = match &own {
                Some(own) => own.resolve(name),
                None => self.resolve(name),
            };
            let tool = tokio::select! {
                biased;
                tool = resolve => tool?,
                () = cx.cancelled() => return Err(Error::cancelled()),
            };
            if tool.spec().inner_calls() != InnerCalls::None {
                cx = match &own {
                    Some(own) => Box::pin(with_tools_of(&**own, cx)).await?,
                    None => Box::pin(with_tools_of(self, cx)).await?,
                };
            }
            Ok(Handler::new(tool, cx).holding(own))
        }
    }
}

impl<S: ToolSource + ?Sized> ToolSourceExt for S {}

/// Returns the context for a tool that may call the other tools of `source`.
async fn with_tools_of(source: &(impl ToolSource + ?Sized), cx: Context) -> Result<Context, Error> {
    if let Some(live) = source.for_inner_calls() {
        return Ok(cx.with_tools(live));
    }
    // The call may outlive the borrow of the source, so it gets a copy of the list.
    let copy = ToolList::new(source.id().clone(), source.tools().await?);
    let mut cx = cx.with_tools(Arc::new(copy));
    cx.nesting_mut().is_snapshot = true;
    Ok(cx)
}
