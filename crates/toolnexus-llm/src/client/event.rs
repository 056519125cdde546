use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use toolnexus_core::{Content, Error, Notice, Progress, Request, ToolResult};

use super::{Compacted, Outcome, Usage};
use crate::ToolCall;

/// Something that happens in a streamed run. It serializes, so you can send it to a browser.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields' names say it all")]
pub enum Event {
    /// The next piece of the model's text.
    Text(String),
    /// The next piece of the model's reasoning, if the provider exposes it.
    Reasoning(String),
    /// The request failed, and will be sent again after `wait`. Discard the text and the reasoning
    /// of this turn, because they start again from the beginning. `usage` is what the failed
    /// attempt has cost.
    #[non_exhaustive]
    Retry {
        error: Error,
        wait: Duration,
        usage: Usage,
    },
    /// The model has finished one reply, which used these tokens.
    Usage(Usage),
    /// A tool call is starting.
    ToolCall(ToolCall),
    /// A running tool has reported its progress.
    #[non_exhaustive]
    Progress {
        call: Arc<ToolCall>,
        progress: Progress,
    },
    /// A tool call has finished, and `result` is what the model will see.
    #[non_exhaustive]
    ToolResult { call: ToolCall, result: ToolResult },
    /// The run is pausing until this request is answered. [`Done`](Self::Done) follows.
    Pending(Request),
    /// The run has ended. This is the last event, except in a run that fails, which ends with an
    /// error instead.
    Done(Outcome),
    /// Something was changed or left out so that the provider would accept the request, such as an
    /// image that was scaled. The conversation itself is unchanged. A chat tells of each change once.
    Notice(Notice),
    /// A message that [steers](super::Chat::steer) the run has joined the conversation.
    Steering(Vec<Content>),
    /// The context has been [compacted](super::Compaction).
    Compacted(Compacted),
    /// Something has happened in the run of a [sub-agent](super::LlmClient::agent_tool), which
    /// `call` has started.
    #[non_exhaustive]
    Agent {
        call: Arc<ToolCall>,
        event: Box<Event>,
    },
}

/// The [`Stream`] of [`Event`]s from one run.
///
/// The run makes progress only while the stream is polled, and dropping the stream cancels it.
///
/// # Examples
///
/// ```
/// use toolnexus_core::ToolList;
/// use toolnexus_llm::Event;
/// use toolnexus_llm::testing::ScriptedModel;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// # let ping = toolnexus_core::FnTool::new("ping", "Answers.", |_: serde_json::Value| "pong");
/// let client = ScriptedModel::new().say("Hello!").client();
/// let mut events = client.stream("Say hello.", ToolList::new("demo", [ping]));
///
/// let mut text = String::new();
/// while let Some(event) = events.next().await {
///     match event? {
///         Event::Text(piece) => text.push_str(&piece),
///         Event::Retry { .. } => text.clear(),
///         _ => {}
///     }
/// }
/// assert_eq!(text, "Hello!");
/// # Ok(()) }
/// ```
#[must_use = "a run does nothing until its events are awaited"]
pub struct Events {
    run: Option<BoxFuture<'static, Result<Outcome, Error>>>,
    queue: UnboundedReceiver<Event>,
    last: Option<Result<Event, Error>>,
}

impl Events {
    pub(super) fn new<F>(run: impl FnOnce(UnboundedSender<Event>) -> F) -> Self
    where
        F: Future<Output = Result<Outcome, Error>> + Send + 'static,
    {
        let (listener, queue) = mpsc::unbounded_channel();
        Self {
            run: Some(Box::pin(run(listener))),
            queue,
            last: None,
        }
    }

    /// Waits for the next event, and returns `None` once the run has ended.
    ///
    /// This is the same as `StreamExt::next`, but needs no import.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        poll_fn(|cx| self.poll_next_unpin(cx)).await
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // Poll the run only when no events are queued, so that a slow reader applies backpressure.
        if self.queue.is_empty()
            && let Some(run) = &mut self.run
            && let Poll::Ready(outcome) = run.as_mut().poll(cx)
        {
            (self.run, self.last) = (None, Some(outcome.map(Event::Done)));
            self.queue.close();
        }
        match self.queue.poll_recv(cx) {
            Poll::Ready(Some(event)) => Poll::Ready(Some(Ok(event))),
            Poll::Ready(None) if self.run.is_none() => Poll::Ready(self.last.take()),
            _ => Poll::Pending,
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// Sends events to the listener of the chat's current run, if it has one.
///
/// The listener can be replaced, because a call that paused for an answer outlives the run that
/// started it, and its later events belong to the run that resumed it.
#[derive(Clone, Default)]
pub(super) struct EventSender(Arc<Mutex<Option<UnboundedSender<Event>>>>);

impl EventSender {
    pub(super) fn connect(&self, listener: Option<UnboundedSender<Event>>) {
        *self.0.lock() = listener;
    }

    pub(super) fn is_connected(&self) -> bool {
        self.0.lock().is_some()
    }

    /// A stream polls its run only once the events so far are read. So after this, the host has had
    /// the chance to steer or cancel on any of them.
    pub(super) async fn let_listener_catch_up(&self) {
        if self.is_connected() {
            tokio::task::yield_now().await;
        }
    }

    pub(super) fn send(&self, event: impl FnOnce() -> Event) {
        if let Some(listener) = &*self.0.lock() {
            drop(listener.send(event()));
        }
    }
}
