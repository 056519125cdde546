//! The way of a call: the span, the user's hooks, validation, approval, then the run under its timeout.

mod approval;
mod around;
mod panic;
mod span;
mod timeout;

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::approval::{Approval, Decision};
pub use self::around::Call;
use self::around::Hook;
use crate::ask::{self, WaitFor};
use crate::clock::DEFAULT_CEILING;
use crate::{Answer, Arguments, Context, Error, Request, Tool, ToolResult, ToolSpec};

/// What stands around a call.
///
/// In order: the [`around`](Self::around) hooks, validation of the arguments, the
/// [`approval`](Self::approval), then the tool itself, under its timeout and cancellation.
/// A panic in any of them becomes a failed result.
/// One `tracing` span covers it all, named by OpenTelemetry's conventions for tool calls.
///
/// A toolkit guards its own tools, and [`ToolSourceExt`](crate::ToolSourceExt) gives any other
/// tool the defaults, so most programs never name this type.
#[derive(Clone)]
pub struct Guards {
    hooks: Vec<Hook>,
    approval: Option<Approval>,
    pub(crate) wait_for: Option<WaitFor>,
    timeout: Duration,
    ceiling: Duration,
}

impl Guards {
    /// The defaults: no hooks, nobody to ask, a timeout of five minutes and a ceiling of an hour.
    pub fn new() -> Self {
        Self {
            hooks: Vec::new(),
            approval: None,
            wait_for: None,
            timeout: Duration::from_secs(5 * 60),
            ceiling: DEFAULT_CEILING,
        }
    }

    /// Adds a hook around every call. The first one added is the outermost.
    ///
    /// A hook may change the arguments, change the result, proceed twice, or not proceed at all.
    ///
    /// ```
    /// use toolnexus_core::{Error, ErrorKind, Guards};
    ///
    /// let guards = Guards::new().around(|call| async move {
    ///     if call.spec().hints().is_destructive() {
    ///         return Err(Error::new(ErrorKind::Denied, "this agent may not destroy anything"));
    ///     }
    ///     call.proceed().await
    /// });
    /// ```
    pub fn around<F>(mut self, hook: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ToolResult, Error>> + Send + 'static,
    {
        self.hooks.push(Arc::new(move |call| Box::pin(hook(call))));
        self
    }

    /// Sets who decides whether a call may run. By default every call may.
    pub fn approval(mut self, approval: Approval) -> Self {
        self.approval = Some(approval);
        self
    }

    /// Answers the requests of every call whose [`Context`] brings no way to.
    pub fn wait_for<F>(mut self, wait_for: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.wait_for = Some(ask::erase(wait_for));
        self
    }

    /// Sets how long a call may go without progress, for tools that state no timeout themselves.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how far progress can extend a call. It never shortens a tool's timeout.
    pub fn timeout_ceiling(mut self, ceiling: Duration) -> Self {
        self.ceiling = ceiling;
        self
    }

    /// The same tool, with these guards around every call.
    pub fn wrap(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let guards = self.clone();
        Arc::new(Guarded(Arc::new(Chain { tool, guards })))
    }
}

impl Default for Guards {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Guards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guards")
            .field("hooks", &self.hooks.len())
            .field("timeout", &self.timeout)
            .field("ceiling", &self.ceiling)
            .finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct Chain {
    tool: Arc<dyn Tool>,
    guards: Guards,
}

impl Chain {
    /// Everything inside the hooks.
    async fn run(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let spec = self.tool.spec();
        let checked = spec.schema().check(args);
        let args = checked.map_err(|problem| Error::invalid_arguments(spec.name(), problem))?;
        if let Some(approval) = &self.guards.approval {
            Box::pin(approval.check(spec, &args, cx)).await?;
        }
        let timeout = spec.timeout().unwrap_or(self.guards.timeout);
        let limited = pin!(timeout::call(
            &*self.tool,
            args,
            cx,
            timeout,
            self.guards.ceiling
        ));
        panic::catch(spec, limited).await
    }
}

struct Guarded(Arc<Chain>);

#[async_trait]
impl Tool for Guarded {
    fn spec(&self) -> &ToolSpec {
        self.0.tool.spec()
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let mut cx = cx.clone();
        cx.wait_for = cx.wait_for.or_else(|| self.0.guards.wait_for.clone());
        let call = Call::new(Arc::clone(&self.0), args, cx);
        // Pinned here, or each step around it would hold a copy and move that.
        let call = pin!(call.proceed());
        span::record(self.spec(), panic::catch(self.spec(), call)).await
    }

    fn guards(&self) -> Option<&Guards> {
        Some(&self.0.guards)
    }
}
