use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use crate::{Context, Error, Guards, ToolResult, ToolSpec};

/// The arguments of a call: a JSON object.
pub type Arguments = Map<String, Value>;

/// Free-form data that travels with a tool or a result, and is not meant for the model.
pub type Metadata = Map<String, Value>;

/// Something that a model can call.
///
/// Most tools are functions, and [`FnTool`](crate::FnTool) implements this trait for them.
/// Implement it yourself when the spec is only known at run time.
///
/// # Two kinds of failure
///
/// A tool that ran and failed returns `Ok` with [`ToolResult::error`]: the file was missing, the
/// command exited with 1. `Err` means that it could not run: its arguments were invalid, its
/// server was unreachable, it was cancelled.
///
/// ```
/// use toolnexus_core::{Arguments, Context, Error, Tool, ToolResult, ToolSpec, async_trait};
///
/// struct Ping(ToolSpec);
///
/// #[async_trait]
/// impl Tool for Ping {
///     fn spec(&self) -> &ToolSpec {
///         &self.0
///     }
///
///     async fn call(&self, _: Arguments, _: &Context) -> Result<ToolResult, Error> {
///         Ok(ToolResult::text("pong"))
///     }
/// }
/// ```
#[async_trait]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "for a function with `#[tool]`, write `its_name::tool()`; for any other, use `FnTool::new`"
)]
pub trait Tool: Send + Sync {
    /// Returns the tool's name, description and schemas.
    fn spec(&self) -> &ToolSpec;

    /// Runs the tool. Dropping the future must stop the work.
    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error>;

    /// The guards that already wrap this tool, so that it is not wrapped a second time.
    #[doc(hidden)]
    fn guards(&self) -> Option<&Guards> {
        None
    }
}

impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> &ToolSpec {
        T::spec(self)
    }

    // Written out, since `async_trait` would box the future a second time.
    fn call<'tool: 'call, 'cx: 'call, 'call>(
        &'tool self,
        args: Arguments,
        cx: &'cx Context,
    ) -> BoxFuture<'call, Result<ToolResult, Error>>
    where
        Self: 'call,
    {
        T::call(self, args, cx)
    }

    fn guards(&self) -> Option<&Guards> {
        T::guards(self)
    }
}

impl fmt::Debug for dyn Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.spec().name()).finish()
    }
}
