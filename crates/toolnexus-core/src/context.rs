use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::ask::{self, WaitFor};
use crate::clock::{Clock, DEFAULT_CEILING};
use crate::inner::Nesting;
use crate::resume::{EarlierAnswers, Resumable};
use crate::{
    Answer, Error, ErrorKind, InnerCall, InnerCalls, InnerTools, Progress, Request, ToolResult,
    ToolSource, ToolSpec,
};

/// What one call knows of its host: who is calling, whether to stop, and how to reach a person.
///
/// The host builds it with the `with_` methods, and the tool reads it. It is cheap to clone.
///
/// ```
/// use toolnexus_core::Context;
///
/// struct Tenant(u32);
///
/// let cx = Context::new().with_caller("ada").with_extension(Tenant(7));
/// assert_eq!(cx.caller(), Some("ada"));
/// assert_eq!(cx.extension::<Tenant>().map(|tenant| tenant.0), Some(7));
/// ```
#[derive(Clone, Default)]
pub struct Context {
    caller: Option<Arc<str>>,
    /// How many callers this process had named before this one.
    serial: u64,
    /// Clones share the list, since a context is cloned several times in each call.
    extensions: Option<Arc<Vec<Extension>>>,
    cancellation: CancellationToken,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) wait_for: Option<WaitFor>,
    pub(crate) clock: Option<Arc<Clock>>,
    pub(crate) nesting: Option<Arc<Nesting>>,
    /// How many running tools this context has passed through.
    pub(crate) depth: usize,
    earlier: Option<Arc<EarlierAnswers>>,
}

type Extension = Arc<dyn Any + Send + Sync>;

/// It is kept among the extensions, so it goes wherever the caller's identity does.
struct Variable {
    name: String,
    value: String,
}

impl Context {
    /// Creates a context that names no caller and cannot ask questions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names who is calling: a user, an agent or a client. By default nobody is named.
    ///
    /// The name keeps callers apart. Connections, lists of tools and stored outputs that belong to
    /// one name are never given to another, so use one that is unique and that you have verified.
    pub fn with_caller(mut self, caller: impl Into<String>) -> Self {
        static NAMED: AtomicU64 = AtomicU64::new(0);
        self.serial = NAMED.fetch_add(1, Ordering::Relaxed);
        self.caller = Some(caller.into().into());
        self
    }

    /// Adds a value that tools and hooks find by its type. The model never sees it.
    pub fn with_extension<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        Arc::make_mut(self.extensions.get_or_insert_default()).push(Arc::new(value));
        self
    }

    /// Gives `${caller:NAME}` in a config its value for this caller, such as the caller's own token
    /// at a service. The value is never expanded, and the model never sees it.
    pub fn with_variable(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.with_extension(Variable { name, value })
    }

    /// Cancels the call when `token` is cancelled.
    pub fn with_cancellation(mut self, token: CancellationToken) -> Self {
        self.cancellation = token;
        self
    }

    /// Sends the call's progress to `on_progress`, which must not block.
    pub fn with_progress(mut self, on_progress: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(on_progress));
        self
    }

    /// Answers the call's requests with `wait_for`, in place of the toolkit's.
    pub fn with_wait_for<F>(
        mut self,
        wait_for: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.wait_for = Some(ask::erase(wait_for));
        self
    }

    /// Gives a call that starts again the answers to what it asked before, perhaps in another
    /// process. Do so only for a call that was [resumable](crate::Handler::is_resumable).
    ///
    /// The call passes the guards as they are now. An answer counts only for a request that says
    /// exactly what the earlier one did and has not expired, and anything else is asked anew. So a
    /// call that was approved runs only with the same arguments and the same preview, even if the
    /// policy no longer asks. One that was refused does not run.
    pub fn with_earlier_answers(
        mut self,
        answers: impl IntoIterator<Item = (Request, Answer)>,
    ) -> Self {
        let answers = EarlierAnswers::new(self.depth, Vec::from_iter(answers));
        self.earlier = Some(Arc::new(answers));
        self
    }

    /// Makes this the context of the same caller as `other`, with `other`'s extensions too.
    ///
    /// If this one names that caller already, its own extensions count as the newer ones.
    /// Otherwise `other`'s do. The same goes for variables. `Context::new().with_identity(&cx)` keeps who is calling, and
    /// nothing that belongs to one call, such as its cancellation.
    pub fn with_identity(mut self, other: &Self) -> Self {
        let is_same_caller = self.caller == other.caller;
        match (&mut self.extensions, &other.extensions) {
            (None, others) => self.extensions.clone_from(others),
            (Some(own), Some(others)) if !Arc::ptr_eq(own, others) => {
                let at = if is_same_caller { 0 } else { own.len() };
                Arc::make_mut(own).splice(at..at, others.iter().cloned());
            }
            _ => {}
        }
        if !is_same_caller && other.caller.is_some() {
            (self.caller, self.serial) = (other.caller.clone(), other.serial);
        }
        self
    }

    /// Sets the source whose [`tools`](Self::tools) the called tool can call.
    ///
    /// Calling a tool by name sets this for you. You need it only for a tool that you call directly.
    pub fn with_tools(mut self, source: Arc<dyn ToolSource>) -> Self {
        let nesting = self.nesting_mut();
        (nesting.source, nesting.is_snapshot) = (Some(source), false);
        self
    }

    /// Tells `observer` of each call that the called tool makes to another, at any depth, when it
    /// ends. That includes a call which was refused. The observer must not block.
    pub fn with_inner_call_observer(
        mut self,
        observer: impl Fn(&InnerCall<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.nesting_mut().observer = Some(Arc::new(observer));
        self
    }

    /// Returns the name of the caller, if the host has given one.
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// Returns whether this context's caller was named before that of `other`. Of two contexts of
    /// one caller, the later has the variables that count.
    #[doc(hidden)]
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.serial < other.serial
    }

    /// Returns the extension of type `T`. If several were added, it returns the last.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.newest_first().next()
    }

    /// Returns the value of one of the caller's [variables](Self::with_variable). If it was given
    /// several, it returns the last.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let variable = self.newest_first::<Variable>().find(|it| it.name == name);
        Some(&variable?.value)
    }

    fn newest_first<T: 'static>(&self) -> impl Iterator<Item = &T> {
        let all = self.extensions.as_deref().map_or(&[][..], Vec::as_slice);
        all.iter().rev().filter_map(|value| value.downcast_ref())
    }

    /// Returns the name of the tool that made this call, if a tool made it.
    pub fn outer_tool(&self) -> Option<&str> {
        self.nesting.as_ref()?.outer.as_deref()
    }

    /// Calls another tool of the source that the running tool was called through.
    ///
    /// It is an ordinary call by the same caller: switches, hooks, validation and approval all
    /// apply to it, and its questions and progress go where this call's do.
    ///
    /// ```
    /// use serde_json::{Value, json};
    /// use toolnexus_core::{Context, FnTool, InnerCalls, ToolList, ToolSourceExt};
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let city = FnTool::new("city", "Names the user's city.", |_: Value| "Oslo");
    /// let greet = FnTool::new("greet", "Greets the user.", |_: Value, cx: Context| async move {
    ///     let city = cx.call_tool("city", json!({})).await?;
    ///     Ok(format!("Hello, {}!", city.output()))
    /// });
    /// let tools = ToolList::new("demo", [city, greet.with_inner_calls(InnerCalls::Allowed)]);
    /// assert_eq!(tools.execute("greet", json!({})).await?.output(), "Hello, Oslo!");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`tools`](Self::tools), and of [`execute`](crate::ToolSourceExt::execute).
    /// [`LimitExceeded`](ErrorKind::LimitExceeded) if calls are nested over 16 deep.
    pub async fn call_tool(
        &self,
        name: &str,
        args: impl Into<Value> + Send,
    ) -> Result<ToolResult, Error> {
        let (tools, args) = (self.tools()?, args.into());
        Box::pin(tools.call(name, args)).await
    }

    /// The tools that the running tool can call, as a source.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) if the tool has not declared its
    /// [`InnerCalls`], or was called directly rather than through a source.
    pub fn tools(&self) -> Result<InnerTools, Error> {
        InnerTools::of(self).ok_or_else(|| {
            let message = "this tool cannot call others: declare that with `with_inner_calls`, \
                           and call it by name through a source";
            Error::new(ErrorKind::Unsupported, message)
        })
    }

    /// Returns whether the call has been cancelled or has timed out.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Waits until the call is cancelled or times out.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Reports progress to the host. This also restarts the call's timeout, though the call still
    /// ends at its [ceiling](crate::Guards::timeout_ceiling).
    pub fn progress(&self, progress: Progress) {
        if let Some(clock) = &self.clock {
            clock.note_progress();
        }
        if let Some(on_progress) = &self.on_progress {
            on_progress(progress);
        }
    }

    /// Returns whether the host has provided a way to answer [`ask`](Self::ask).
    pub fn can_ask(&self) -> bool {
        self.wait_for.is_some()
    }

    /// Asks a person a question, and waits for the answer. The call's timeout is paused meanwhile.
    ///
    /// # Errors
    ///
    /// [`CannotAsk`](ErrorKind::CannotAsk), at once, if nobody is there.
    /// [`Cancelled`](ErrorKind::Cancelled) if the call is cancelled first, and
    /// [`TimedOut`](ErrorKind::TimedOut) if the request expires.
    pub async fn ask(&self, mut request: Request) -> Result<Answer, Error> {
        request.resumable = match (request.resumable, self.depth.checked_sub(1)) {
            (Resumable::Declared, Some(depth)) => Resumable::AtDepth(depth),
            // This includes the question of another call, which the running tool passes on.
            _ => Resumable::No,
        };
        self.send(request).await
    }

    /// Asks whether the call that is about to begin may run.
    pub(crate) async fn ask_approval(&self, mut request: Request) -> Result<Answer, Error> {
        request.resumable = Resumable::AtDepth(self.depth);
        self.send(request).await
    }

    /// Whether a person has decided on the call that is about to begin, before it started again.
    pub(crate) fn has_earlier_approval(&self) -> bool {
        let earlier = self.earlier.as_ref();
        earlier.is_some_and(|it| it.has_approval(self.depth))
    }

    async fn send(&self, request: Request) -> Result<Answer, Error> {
        if let Some(answer) = self.earlier.as_ref().and_then(|it| it.answer(&request)) {
            return Ok(answer);
        }
        let Some(wait_for) = &self.wait_for else {
            let message = "this call has a question, and nobody is there to answer it";
            return Err(Error::new(ErrorKind::CannotAsk, message));
        };
        let left = |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
        let time_left = request.expires_at().map(left);
        let expired = async { tokio::time::sleep(time_left.unwrap_or_default()).await };
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::cancelled()),
            () = expired, if time_left.is_some() => {
                Err(Error::new(ErrorKind::TimedOut, "the question expired without an answer"))
            }
            answer = self.untimed(wait_for(request)) => Ok(answer),
        }
    }

    /// Awaits `work` with the call's timeout paused. Use it for work that has a time limit of its
    /// own.
    pub async fn untimed<T>(&self, work: impl Future<Output = T>) -> T {
        let _pause = self.clock.as_deref().map(Clock::pause);
        work.await
    }

    /// Runs `work` under a timeout like that of a tool call: progress restarts it, and it is paused
    /// while a person is asked.
    ///
    /// Use it for a request that is not a tool call, and so has no [`Guards`](crate::Guards).
    /// `work` must report and ask through the context that it is given.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](ErrorKind::TimedOut), with `what` in the message, if the time runs out, and
    /// [`Cancelled`](ErrorKind::Cancelled) if this context is cancelled. An error from `work` is
    /// returned unchanged.
    pub async fn timed<T, F>(
        &self,
        what: &str,
        timeout: Duration,
        work: impl FnOnce(Self) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (clock, mut cx) = (Clock::start(self.clock.clone()), self.clone());
        cx.clock = Some(Arc::clone(&clock));
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::cancelled()),
            outcome = work(cx) => outcome,
            limit = clock.expired(timeout, DEFAULT_CEILING.max(timeout)) => Err(Error::timed_out(what, limit)),
        }
    }

    pub(crate) fn nesting_mut(&mut self) -> &mut Nesting {
        Arc::make_mut(self.nesting.get_or_insert_default())
    }

    /// Whether a tool has made this call through a copy of its source's list.
    pub(crate) fn is_call_from_snapshot(&self) -> bool {
        let nesting = self.nesting.as_deref();
        nesting.is_some_and(|it| it.is_snapshot && it.outer.is_some() && it.running.is_none())
    }

    /// Records which tool is about to run. If it has not declared inner calls, the source is
    /// removed from the context so that it cannot make any.
    pub(crate) fn enter(&mut self, tool: &ToolSpec) {
        let has_tools = self.nesting.as_ref().is_some_and(|it| it.source.is_some());
        match tool.inner_calls() {
            _ if !has_tools => {}
            InnerCalls::None => self.nesting_mut().source = None,
            mode => self.nesting_mut().running = Some((tool.name().into(), mode)),
        }
    }

    /// Returns the context for an inner call, and the token that cancels it.
    ///
    /// `given` is the context that the outer tool passed. Only its callbacks for questions and
    /// progress are used, so a tool cannot pose as another caller.
    pub(crate) fn inner_context(&self, given: &Self) -> (Self, CancellationToken) {
        let (outer, token) = self.child();
        let inner = Self {
            on_progress: given.on_progress.clone().or(outer.on_progress),
            wait_for: given.wait_for.clone().or(outer.wait_for),
            ..outer
        };
        (inner, token)
    }

    /// A copy that can be cancelled without cancelling this one, and the token that does it.
    pub(crate) fn child(&self) -> (Self, CancellationToken) {
        let token = self.cancellation.child_token();
        (self.clone().with_cancellation(token.clone()), token)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("caller", &self.caller)
            .field("can_ask", &self.can_ask())
            .field("is_cancelled", &self.is_cancelled())
            .finish_non_exhaustive()
    }
}
