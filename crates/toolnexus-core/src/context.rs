use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use crate::ask::{self, WaitFor};
use crate::clock::{Clock, DEFAULT_CEILING};
use crate::{Answer, Error, ErrorKind, Request};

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
    extensions: Vec<Arc<dyn Any + Send + Sync>>,
    cancellation: CancellationToken,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) wait_for: Option<WaitFor>,
    pub(crate) clock: Option<Arc<Clock>>,
}

impl Context {
    /// A context with no caller, and nobody to ask.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names who is calling: a user, an agent or a client.
    pub fn with_caller(mut self, caller: impl Into<String>) -> Self {
        self.caller = Some(caller.into().into());
        self
    }

    /// Adds a value that tools and hooks find by its type. The model never sees it.
    pub fn with_extension<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.extensions.push(Arc::new(value));
        self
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

    /// Who is calling.
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// The value of this type that the host added last.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        let mut newest_first = self.extensions.iter().rev();
        newest_first.find_map(|value| value.downcast_ref())
    }

    /// Whether the call has been cancelled or has timed out.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Waits until the call is cancelled or times out.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// Tells the host how far the call is. This also extends its timeout.
    pub fn progress(&self, progress: Progress) {
        if let Some(clock) = &self.clock {
            clock.note_progress();
        }
        if let Some(on_progress) = &self.on_progress {
            on_progress(progress);
        }
    }

    /// Whether anybody is there to answer [`ask`](Self::ask).
    pub fn can_ask(&self) -> bool {
        self.wait_for.is_some()
    }

    /// Waits for a person. The call's timeout stands still meanwhile.
    ///
    /// # Errors
    ///
    /// [`CannotAsk`](ErrorKind::CannotAsk), at once, if nobody is there.
    /// [`Cancelled`](ErrorKind::Cancelled) if the call is cancelled first, and
    /// [`TimedOut`](ErrorKind::TimedOut) if the request expires.
    pub async fn ask(&self, request: Request) -> Result<Answer, Error> {
        let Some(wait_for) = &self.wait_for else {
            let message = "this call has a question, and nobody is there to answer it";
            return Err(Error::new(ErrorKind::CannotAsk, message));
        };
        let left = |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
        let patience = request.expires_at().map(left);
        let expired = async { tokio::time::sleep(patience.unwrap_or_default()).await };
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::cancelled()),
            () = expired, if patience.is_some() => {
                Err(Error::new(ErrorKind::TimedOut, "the question expired without an answer"))
            }
            answer = self.untimed(wait_for(request)) => Ok(answer),
        }
    }

    /// Awaits something that has a limit of its own, while the call's timeout stands still.
    pub async fn untimed<T>(&self, work: impl Future<Output = T>) -> T {
        let _pause = self.clock.as_deref().map(Clock::pause);
        work.await
    }

    /// Gives `work` a timeout like that of a call: progress restarts it, and asking stops it.
    ///
    /// It is for a request that is no tool call, and so has no [`Guards`](crate::Guards).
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

/// How far a call is.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    done: f64,
    total: Option<f64>,
    message: Option<String>,
}

impl Progress {
    /// Progress in any unit. It should grow with each report.
    pub fn new(done: f64) -> Self {
        Self {
            done,
            total: None,
            message: None,
        }
    }

    /// Sets the amount at which the call is done.
    pub fn with_total(mut self, total: f64) -> Self {
        self.total = Some(total);
        self
    }

    /// Sets the text to show.
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// The amount done.
    pub fn done(&self) -> f64 {
        self.done
    }

    /// The amount at which the call is done.
    pub fn total(&self) -> Option<f64> {
        self.total
    }

    /// The text to show.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}
