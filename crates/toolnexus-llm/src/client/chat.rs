use std::fmt;
use std::sync::Arc;

use toolnexus_core::{Answer, Content, Context, Error, ErrorKind};
use tracing::{Instrument, Span};

use super::compaction::{self, Cause};
use super::run::{self, Options};
use super::shared::Shared;
use super::state::State;
use super::turn::Turn;
use super::{Compacted, Conversation, ConversationStore, Events, Outcome, unless_cancelled};

/// How many messages may wait to steer a run.
const MAX_STEERING: usize = 100;

/// A conversation with a model and its tools, which keeps its history from one run to the next.
///
/// Create one with [`LlmClient::chat`](super::LlmClient::chat). Clones share the same conversation,
/// and only one run can be in progress at a time.
///
/// Dropping or cancelling a run cancels the tool calls in progress. Those calls are recorded as
/// interrupted, so the history is always one that a provider accepts, and the next run continues
/// from it. The text that a stream had yielded stays in the history too.
///
/// # Examples
///
/// When a tool asks the user a question and no `wait_for` callback is set, the run ends as
/// [`Pending`](super::Ending::Pending). Run the chat again with the answer. This example uses the
/// scripted model of the `testing` feature in place of a real one.
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{Answer, Context, FnTool, Request, RequestKind, ToolList};
/// use toolnexus_llm::Ending;
/// use toolnexus_llm::testing::ScriptedModel;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let deploy = FnTool::new("deploy", "Deploys.", |_: Value, cx: Context| async move {
///     let answer = cx.ask(Request::new(RequestKind::Approval, "Deploy now?")).await?;
///     Ok(if answer.is_accepted() { "deployed" } else { "skipped" })
/// });
/// let client = ScriptedModel::new().call("deploy", json!({})).say("It is live.").client();
/// let chat = client.chat(ToolList::new("ops", [deploy]));
///
/// let mut outcome = chat.run("Deploy it.").await?;
/// while let Ending::Pending(request) = outcome.ending() {
///     assert_eq!(request.prompt(), "Deploy now?");
///     outcome = chat.run(Answer::accept(request.id())).await?;
/// }
/// assert_eq!(outcome.text(), "It is live.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Chat(pub(super) Arc<Shared>);

/// The input that starts or resumes a run.
///
/// Strings, a `Vec<Content>` and an [`Answer`] all convert into it, so you can pass them directly.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// The user's next message. Any calls that are still waiting for an answer are cancelled.
    Prompt(Vec<Content>),
    /// The answer to the request of a [pending](super::Ending::Pending) run, which resumes that
    /// run. It may also answer one of the [open requests](Conversation::open_requests) of a saved
    /// conversation.
    Answer(Answer),
    /// Asks the model again without adding a message. Use it after a run has failed or has reached
    /// its limit of turns or of tokens. Like a prompt, it cancels any calls that are waiting for an answer.
    Continue,
}

impl Chat {
    /// Saves the conversation to `store` at each step of a run, so that another process can go on
    /// with it. This applies to all clones of the chat. By default nothing is saved.
    pub fn with_store(self, store: impl ConversationStore + 'static) -> Self {
        *self.0.store.lock() = Some(Arc::new(store));
        self.0.update(|_| ());
        self
    }

    /// Sends `input` to the model, and runs the tools that it calls until it has finished.
    ///
    /// The run can also end early, or pause for a question, so check [`Outcome::ending`]. A tool
    /// that fails does not fail the run: the model gets the error as that call's result.
    ///
    /// # Errors
    ///
    /// Returns an error if the tools cannot be listed or exceed the provider's limit, if the tool
    /// choice names an unknown tool, if a request to the model fails and is not retried, or if a
    /// [`Hook`](super::Hook) or the [store](Self::with_store) returns an error. The conversation keeps the messages so far, and
    /// [`Input::Continue`] tries again.
    ///
    /// Returns [`InvalidStep`](toolnexus_core::ErrorKind::InvalidStep), and changes nothing, if
    /// another run is in progress, if the prompt is blank or has a PDF that the model does not take,
    /// if an answer matches no open request, or if there is no conversation to continue.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Outcome, Error> {
        self.run_with(input, Context::new()).await
    }

    /// Like [`run`](Self::run), but passes `cx` to every tool call.
    ///
    /// Use the context to cancel the run, to name the caller, or to set a `wait_for` callback that
    /// answers the tools' questions. A cancelled run is not an error: it ends with
    /// [`Reason::Cancelled`](super::Reason::Cancelled).
    ///
    /// # Errors
    ///
    /// The same as for [`run`](Self::run).
    pub async fn run_with(&self, input: impl Into<Input>, cx: Context) -> Result<Outcome, Error> {
        Box::pin(run::run(self, input.into(), &cx, Options::default())).await
    }

    /// Like [`run`](Self::run), but returns a stream that yields each [`Event`](super::Event) as it
    /// happens. If the run fails, the error is the stream's last item.
    pub fn stream(&self, input: impl Into<Input>) -> Events {
        self.stream_with(input, Context::new())
    }

    /// Like [`stream`](Self::stream), but takes a context as [`run_with`](Self::run_with) does.
    pub fn stream_with(&self, input: impl Into<Input>, cx: Context) -> Events {
        let options = Options {
            is_streamed: true,
            ..Options::default()
        };
        self.events(input.into(), cx, options)
    }

    pub(super) fn events(&self, input: Input, cx: Context, mut options: Options) -> Events {
        let chat = self.clone();
        Events::new(|listener| {
            options.listener = Some(listener);
            // A web server polls a stream after the handler that made it, and its span, have returned.
            let run = async move { run::run(&chat, input, &cx, options).await };
            run.instrument(Span::current())
        })
    }

    /// Sends a message to the run that is in progress or pending. It joins the conversation before
    /// the next request to the model, as [`Event::Steering`](super::Event::Steering).
    ///
    /// A model that was about to finish gets another turn to read it. If the run ends early, the
    /// message stays in the conversation for the next one. A stream's run begins when it is first
    /// polled.
    ///
    /// # Errors
    ///
    /// [`InvalidStep`](ErrorKind::InvalidStep) if there is no such run, so start one with the
    /// message, or if the message is not a valid prompt. [`LimitExceeded`](ErrorKind::LimitExceeded)
    /// if 100 messages are waiting.
    pub fn steer(&self, message: impl Into<Input>) -> Result<(), Error> {
        let invalid = |message| Error::new(ErrorKind::InvalidStep, message);
        let Input::Prompt(message) = message.into() else {
            return Err(invalid("only a prompt can steer a run"));
        };
        run::check_prompt(&self.0, &message)?;
        self.0.update(|state| {
            if state.conversation.progress.steering.len() >= MAX_STEERING {
                let message = format!("{MAX_STEERING} messages are waiting for the next turn");
                return Err(Error::new(ErrorKind::LimitExceeded, message));
            }
            let is_taken = state.steer(message).then_some(());
            is_taken.ok_or_else(|| invalid("there is no run to steer: start one with the message"))
        })
    }

    /// Replaces the old turns by a summary now, whether or not [compaction](super::Compaction) is
    /// turned on. Returns `None` if all turns are recent.
    ///
    /// # Errors
    ///
    /// [`InvalidStep`](ErrorKind::InvalidStep) during a run, and [`Cancelled`](ErrorKind::Cancelled)
    /// if `cx` is. Any other error is that of the summary, or of the store.
    pub async fn compact(&self, cx: Context) -> Result<Option<Compacted>, Error> {
        let (chat, _no_run) = (&self.0, self.0.lock_for_run()?);
        let compact = Box::pin(async {
            let (request, sizes) = Turn::new(chat, &cx, false).request().await?;
            match compaction::plan(chat, &request, &sizes, Cause::Asked) {
                Some(plan) => compaction::apply(chat, plan, false, &cx).await.map(Some),
                None => Ok(None),
            }
        });
        let compacted = unless_cancelled(&cx, compact).await;
        chat.flush().await?;
        compacted.unwrap_or_else(|| Err(Error::cancelled()))
    }

    /// Saves the conversation to the [store](Self::with_store) now. A run does that by itself, so
    /// you need this only after [steering](Self::steer) a pending run, or before your program exits
    /// with a run that it has just dropped.
    ///
    /// # Errors
    ///
    /// That of the store.
    pub async fn save(&self) -> Result<(), Error> {
        self.0.flush().await
    }

    /// Returns a copy of the conversation so far, which you can save and resume later.
    ///
    /// It is safe to call this during a run. A call that has not finished appears with an error
    /// result, which says that it was interrupted or did not run.
    pub fn conversation(&self) -> Conversation {
        self.0.read(State::snapshot)
    }
}

impl fmt::Debug for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("model", &self.0.settings.model)
            .field("source", self.0.call_target.id())
            .finish_non_exhaustive()
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self::Prompt(vec![Content::text(text)])
    }
}

impl From<&String> for Input {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self::Prompt(vec![Content::text(text)])
    }
}

impl From<Vec<Content>> for Input {
    fn from(content: Vec<Content>) -> Self {
        Self::Prompt(content)
    }
}

impl From<Answer> for Input {
    fn from(answer: Answer) -> Self {
        Self::Answer(answer)
    }
}
