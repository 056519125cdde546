//! The steps of a call: the span, the user's hooks, validation, approval, and then the tool under
//! its timeout.

mod approval;
mod around;
pub(crate) mod panic;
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
use crate::{Answer, Arguments, Context, Error, InnerCalls, Request, Tool, ToolResult, ToolSpec};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// The checks and limits around a call.
///
/// A call passes, in this order, the [`around`](Self::around) hooks, validation of its arguments
/// against the tool's schema, and the [`approval`](Self::approval) policy. Then the tool runs,
/// under a timeout and with cancellation. A panic in any of these becomes a failed result. One
/// `tracing` span covers it all, named by OpenTelemetry's conventions for tool calls.
///
/// A toolkit guards its own tools, and [`ToolSourceExt`](crate::ToolSourceExt) gives any other
/// tool the defaults, so most programs never name this type.
///
/// ```
/// use std::sync::Arc;
/// use toolnexus_core::{Approval, Arguments, Context, ErrorKind, FnTool, Guards};
///
/// # #[tokio::main] async fn main() {
/// let wipe = FnTool::new("wipe", "Deletes everything.", |_: Arguments| "gone");
/// let guarded = Guards::new().approval(Approval::read_only()).wrap(Arc::new(wipe));
///
/// let refused = guarded.call(Arguments::new(), &Context::new()).await;
/// assert!(refused.is_err_and(|error| error.kind() == ErrorKind::Denied));
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Guards(Arc<Settings>);

#[derive(Clone, Default)]
struct Settings {
    hooks: Vec<Hook>,
    approval: Option<Approval>,
    wait_for: Option<WaitFor>,
    timeout: Option<Duration>,
    ceiling: Option<Duration>,
}

impl Guards {
    /// Creates the default guards. They have no hooks, allow every call, and have nobody to ask.
    /// The timeout is five minutes, and the ceiling is an hour.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a hook around every call. The first one added is the outermost.
    ///
    /// A hook may change the arguments, the context or the result. It may also proceed twice, or
    /// not at all.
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
    pub fn around<F>(self, hook: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ToolResult, Error>> + Send + 'static,
    {
        self.set(|it| it.hooks.push(Arc::new(move |call| Box::pin(hook(call)))))
    }

    /// Sets the policy that decides whether a call may run. By default every call may.
    pub fn approval(self, approval: Approval) -> Self {
        self.set(|it| it.approval = Some(approval))
    }

    /// Sets the function that answers a call's questions for a person. A call whose [`Context`]
    /// has its own `wait_for` uses that one. By default there is none, and asking fails at once.
    pub fn wait_for<F>(self, wait_for: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.set(|it| it.wait_for = Some(ask::erase(wait_for)))
    }

    /// Sets how long a call may go without progress. The default is five minutes. A tool's own
    /// [timeout](ToolSpec::with_timeout) takes precedence.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(|it| it.timeout = Some(timeout))
    }

    /// Sets how long a call may last in all, however often it reports progress. It never shortens
    /// a tool's timeout. The default is an hour.
    pub fn timeout_ceiling(self, ceiling: Duration) -> Self {
        self.set(|it| it.ceiling = Some(ceiling))
    }

    /// Returns the same tool, with these guards around every call.
    ///
    /// A tool that has these very guards already is returned as it is. One that has other guards,
    /// such as a tool of another toolkit, passes both, and keeps its time limits unless you set
    /// some here.
    pub fn wrap(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let (timeout, ceiling) = match tool.guards() {
            Some(inner) if Arc::ptr_eq(&inner.0, &self.0) => return tool,
            Some(_) => (Duration::MAX, Duration::MAX),
            None => (DEFAULT_TIMEOUT, DEFAULT_CEILING),
        };
        let spec = tool.spec();
        Arc::new(Guarded(Arc::new(Chain {
            timeout: spec.timeout().or(self.0.timeout).unwrap_or(timeout),
            ceiling: self.0.ceiling.unwrap_or(ceiling),
            // A tool that only calls other tools can skip the checks, because its inner calls get
            // them. That is not safe if it already has other guards: its inner calls may then never
            // pass through these.
            is_transparent: spec.inner_calls() == InnerCalls::Only && tool.guards().is_none(),
            guards: self.clone(),
            tool,
        })))
    }

    /// Wraps the tool in the default guards, unless it has guards already.
    pub(crate) fn unless_guarded(tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        match tool.guards() {
            Some(_) => tool,
            None => Self::new().wrap(tool),
        }
    }

    pub(crate) fn answerer(&self) -> Option<WaitFor> {
        self.0.wait_for.clone()
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl fmt::Debug for Guards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guards")
            .field("hooks", &self.0.hooks.len())
            .field("timeout", &self.0.timeout.unwrap_or(DEFAULT_TIMEOUT))
            .field("ceiling", &self.0.ceiling.unwrap_or(DEFAULT_CEILING))
            .finish_non_exhaustive()
    }
}

/// One tool with its guards.
#[derive(Debug)]
struct Chain {
    tool: Arc<dyn Tool>,
    guards: Guards,
    timeout: Duration,
    ceiling: Duration,
    /// Whether hooks, validation and approval are left to the calls that the tool makes.
    is_transparent: bool,
}

impl Chain {
    fn hook(&self, index: usize) -> Option<Hook> {
        let hook = self.guards.0.hooks.get(index);
        hook.filter(|_| !self.is_transparent).cloned()
    }

    /// The steps that follow the hooks.
    async fn run(&self, mut args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let spec = self.tool.spec();
        if !self.is_transparent {
            args = spec.validate(args).await?;
            // What a person has decided on is compared with what the tool would now get.
            let must_ask = cx.has_earlier_approval() && self.tool.guards().is_none();
            let policy = self.guards.0.approval.as_ref();
            if policy.is_some() || must_ask {
                Box::pin(approval::check(policy, must_ask, spec, &args, cx)).await?;
            }
        }
        let limited = timeout::call(&*self.tool, args, cx, self.timeout, self.ceiling);
        panic::catch(spec, pin!(limited)).await
    }
}

struct Guarded(Arc<Chain>);

#[async_trait]
impl Tool for Guarded {
    fn spec(&self) -> &ToolSpec {
        self.0.tool.spec()
    }

    async fn call(&self, args: Arguments, outer: &Context) -> Result<ToolResult, Error> {
        let mut cx = outer.clone();
        cx.wait_for = cx.wait_for.take().or_else(|| self.0.guards.answerer());
        cx.enter(self.spec());
        let call = Call::new(Arc::clone(&self.0), args, cx);
        // The future is large. Pinning it here avoids copying it into each future that wraps it.
        let call = pin!(call.proceed());
        span::record(self.spec(), outer, panic::catch(self.spec(), call)).await
    }

    fn guards(&self) -> Option<&Guards> {
        Some(&self.0.guards)
    }
}
