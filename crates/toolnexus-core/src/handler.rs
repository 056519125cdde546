//! One call as a state machine.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::DropGuard;

use crate::ask::WaitFor;
use crate::{
    Answer, Arguments, Context, Error, ErrorKind, Guards, Request, RequestKind, Tool, ToolResult,
    ToolSource, ToolSpec,
};

/// Runs one call step by step, so that you can answer its questions from your own loop.
///
/// Get one from [`ToolSourceExt::handler`](crate::ToolSourceExt::handler). Call
/// [`start`](Self::start), and then [`answer`](Self::answer) for each [`Step::Ask`] until you get
/// [`Step::Done`]. If a callback can answer the questions, `execute` is simpler.
///
/// The call makes progress only while you await a step. Dropping the handler cancels it.
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::*;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let deploy = FnTool::new("deploy", "Deploys.", |_: Arguments, cx: Context| async move {
///     let answer = cx.ask(Request::new(RequestKind::Approval, "Deploy now?")).await?;
///     Ok(if answer.is_accepted() { "deployed" } else { "left alone" })
/// });
/// let mut handler = ToolList::new("ops", [deploy]).handler("deploy").await?;
///
/// let mut step = handler.start(json!({})).await?;
/// let result = loop {
///     match step {
///         Step::Ask(request) => step = handler.answer(Answer::accept(request.id())).await?,
///         Step::Done(result) => break result,
///     }
/// };
/// assert_eq!(result.output(), "deployed");
/// # Ok(()) }
/// ```
pub struct Handler {
    state: State,
    /// Keeps the caller's own source alive, because dropping it may stop its tools.
    _source: Option<Arc<dyn ToolSource>>,
}

/// The outcome of one step of a [`Handler`].
///
/// This enum is exhaustive on purpose, since a host could not handle an outcome that it does not
/// know.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The call waits for [`Handler::answer`].
    Ask(Request),
    /// The call has ended with this result.
    Done(ToolResult),
}

enum State {
    New(Arc<dyn Tool>, Context),
    Running(Running),
    Ended,
}

struct Running {
    // Fields are dropped in order. This one is first, so that the call is cancelled before its
    // future is dropped.
    cancel_if_dropped: DropGuard,
    call: BoxFuture<'static, Result<ToolResult, Error>>,
    questions: mpsc::UnboundedReceiver<Question>,
    open: Option<Question>,
    /// The depth of the context that the call began with.
    depth: usize,
    /// The kinds of all requests so far, or `None` once one was not resumable.
    resumable: Option<Vec<RequestKind>>,
}

struct Question {
    request: Request,
    reply: oneshot::Sender<Answer>,
}

impl Handler {
    /// Prepares a call to `tool`, without starting it. A tool that has no [`Guards`] gets the
    /// default ones.
    pub fn new(tool: Arc<dyn Tool>, cx: Context) -> Self {
        Self {
            state: State::New(Guards::unless_guarded(tool), cx),
            _source: None,
        }
    }

    pub(crate) fn holding(mut self, source: Option<Arc<dyn ToolSource>>) -> Self {
        self._source = source;
        self
    }

    /// Returns the spec of the tool that is about to be called, or `None` once the call has
    /// started.
    pub fn spec(&self) -> Option<&ToolSpec> {
        match &self.state {
            State::New(tool, _) => Some(tool.spec()),
            _ => None,
        }
    }

    /// Starts the call, and runs it until it ends or asks a question.
    ///
    /// # Errors
    ///
    /// The call's own error, which ends it, or [`InvalidStep`](ErrorKind::InvalidStep) if it has
    /// started already.
    pub async fn start(&mut self, args: impl Into<Value>) -> Result<Step, Error> {
        self.begin(args.into())?;
        self.advance().await
    }

    /// Answers the open request, and runs the call until it ends or asks another question.
    ///
    /// # Errors
    ///
    /// The call's own error, which ends it, or [`InvalidStep`](ErrorKind::InvalidStep) if no
    /// request is open or the answer has another id. The request then stays open.
    pub async fn answer(&mut self, answer: Answer) -> Result<Step, Error> {
        let running = self.running()?;
        match running
            .open
            .take_if(|open| open.request.id() == answer.id())
        {
            // Sending fails only if the tool has stopped waiting, which is not the host's mistake.
            Some(open) => drop(open.reply.send(answer)),
            None => return Err(wrong_answer(&answer, self.request())),
        }
        self.advance().await
    }

    /// Returns the request that is waiting for an answer, if there is one.
    pub fn request(&self) -> Option<&Request> {
        match &self.state {
            State::Running(running) => running.open.as_ref().map(|open| &open.request),
            _ => None,
        }
    }

    /// Returns whether the open request came before the call did anything: it is an approval of this
    /// call, or the tool [says so](Request::with_resumable).
    ///
    /// You can then save the request and drop this handler. To go on, in any process, make the call
    /// again [with the answers](Context::with_earlier_answers) to all its requests so far. A
    /// question from the middle of a call, or from a call that it makes, is not resumable.
    pub fn is_resumable(&self) -> bool {
        matches!(&self.state, State::Running(it) if it.open.is_some() && it.resumable.is_some())
    }

    /// Runs the call to its end. Its questions go to the `wait_for` of the context, or else to that
    /// of the guards. With neither, asking fails.
    ///
    /// # Errors
    ///
    /// The same as for [`start`](Self::start).
    pub async fn run(mut self, args: impl Into<Value>) -> Result<ToolResult, Error> {
        if let Some(wait_for) = self.wait_for() {
            return Box::pin(self.run_with_wait_for(args.into(), wait_for)).await;
        }
        let State::New(tool, cx) = &self.state else {
            return Err(self.started_already());
        };
        let args = as_object(tool.spec().name(), args.into())?;
        tool.call(args, cx).await
    }

    async fn run_with_wait_for(
        &mut self,
        args: Value,
        wait_for: WaitFor,
    ) -> Result<ToolResult, Error> {
        let mut step = self.start(args).await?;
        loop {
            let reply = match step {
                Step::Done(result) => return Ok(result),
                Step::Ask(request) => wait_for(request),
            };
            // Keep polling the call while the person thinks, so that it can end or withdraw its
            // question.
            step = tokio::select! {
                answer = reply => self.answer(answer).await?,
                step = self.advance() => step?,
            };
        }
    }

    /// Returns whether [`run`](Self::run) would have a `wait_for` callback to answer questions. It
    /// is `false` once the call has started.
    pub fn has_wait_for(&self) -> bool {
        self.wait_for().is_some()
    }

    fn wait_for(&self) -> Option<WaitFor> {
        let State::New(tool, cx) = &self.state else {
            return None;
        };
        cx.wait_for.clone().or_else(|| tool.guards()?.answerer())
    }

    fn started_already(&mut self) -> Error {
        self.running()
            .err()
            .unwrap_or_else(|| invalid_step("the call has started already"))
    }

    fn begin(&mut self, args: Value) -> Result<(), Error> {
        let State::New(tool, cx) = &self.state else {
            return Err(self.started_already());
        };
        let (tool, (cx, token)) = (Arc::clone(tool), cx.child());
        let (sender, questions) = mpsc::unbounded_channel();
        let cx = cx.with_wait_for(move |request| relay(sender.clone(), request));
        self.state = State::Running(Running {
            cancel_if_dropped: token.drop_guard(),
            depth: cx.depth,
            resumable: Some(Vec::new()),
            call: Box::pin(
                async move { tool.call(as_object(tool.spec().name(), args)?, &cx).await },
            ),
            questions,
            open: None,
        });
        Ok(())
    }

    /// Runs the call until it ends or has a new question.
    async fn advance(&mut self) -> Result<Step, Error> {
        let running = self.running()?;
        let outcome = tokio::select! {
            biased;
            outcome = &mut running.call => outcome,
            Some(request) = next_question(&mut running.questions, &mut running.open) => {
                running.note(&request);
                return Ok(Step::Ask(request));
            }
        };
        if let State::Running(ended) = std::mem::replace(&mut self.state, State::Ended) {
            ended.cancel_if_dropped.disarm();
        }
        outcome.map(Step::Done)
    }

    fn running(&mut self) -> Result<&mut Running, Error> {
        match &mut self.state {
            State::New(..) => Err(invalid_step("the call has not started: call `start` first")),
            State::Running(running) => Ok(running),
            State::Ended => Err(invalid_step("the call has ended: take a new handler")),
        }
    }
}

impl Running {
    fn note(&mut self, request: &Request) {
        // A second approval may be for a second attempt that a hook makes, after the tool has run.
        let kind = request.kind();
        let is_resumable = request.is_resumable_at(self.depth);
        (self.resumable).take_if(|earlier| !is_resumable || earlier.contains(&kind));
        self.resumable.iter_mut().for_each(|it| it.push(kind));
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut handler = f.debug_struct("Handler");
        handler
            .field("request", &self.request())
            .finish_non_exhaustive()
    }
}

async fn relay(questions: mpsc::UnboundedSender<Question>, request: Request) -> Answer {
    let id = request.id().to_owned();
    let (reply, answer) = oneshot::channel();
    // A failed send drops `reply`, and so ends the wait below.
    drop(questions.send(Question { request, reply }));
    answer
        .await
        .unwrap_or_else(|_| Answer::cancel(id, "the call has ended"))
}

/// Opens the next question, once the tool no longer waits for the open one.
async fn next_question(
    questions: &mut mpsc::UnboundedReceiver<Question>,
    open: &mut Option<Question>,
) -> Option<Request> {
    if let Some(open) = open {
        open.reply.closed().await;
    }
    loop {
        let next = questions.recv().await?;
        if !next.reply.is_closed() {
            return Some(open.insert(next).request.clone());
        }
    }
}

/// Converts arguments to a JSON object. `null` and a blank string count as `{}`, and any other
/// string is parsed as JSON.
pub(crate) fn as_object(tool: &str, args: Value) -> Result<Arguments, Error> {
    match args {
        Value::Object(args) => Ok(args),
        Value::Null => Ok(Arguments::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Arguments::new()),
        Value::String(text) => serde_json::from_str(&text).map_err(|error| {
            Error::invalid_arguments(tool, format_args!("expected a JSON object: {error}"))
        }),
        _ => Err(Error::invalid_arguments(tool, "expected a JSON object")),
    }
}

fn wrong_answer(answer: &Answer, open: Option<&Request>) -> Error {
    invalid_step(match open {
        Some(open) => format!(
            "the answer is for `{}`, but `{}` is open",
            answer.id(),
            open.id()
        ),
        None => "no request is open".to_owned(),
    })
}

fn invalid_step(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidStep, message)
}
