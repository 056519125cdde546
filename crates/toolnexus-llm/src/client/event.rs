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
use toolnexus_core::{Error, Progress, Request, ToolResult};

use super::{Outcome, Reply, Usage};
use crate::ToolCall;

/// Something that happens in a streamed run.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields' names say it all")]
pub enum Event {
    /// More of the model's text.
    Text(String),
    /// More of its reasoning, where the provider shows that.
    Reasoning(String),
    /// The request failed, and is sent again after `wait`. The text and the reasoning of the
    /// turn start over.
    #[non_exhaustive]
    Retry { error: Error, wait: Duration },
    /// A turn's reply is complete, and used this much.
    Usage(Usage),
    /// A call starts.
    ToolCall(ToolCall),
    /// How far a call is.
    #[non_exhaustive]
    Progress {
        call: Arc<ToolCall>,
        progress: Progress,
    },
    /// A call has ended, and the model gets `result`.
    #[non_exhaustive]
    ToolResult { call: ToolCall, result: ToolResult },
    /// The run stops for this request. [`Done`](Self::Done) follows.
    Pending(Request),
    /// The run is over. Unless it fails, this is its last event.
    Done(Outcome),
}

/// A run, as a [`Stream`]. It advances only while it is polled, and dropping it cancels it.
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

    /// The next event, with no trait to import.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        poll_fn(|cx| self.poll_next_unpin(cx)).await
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // The run rests while events wait, so a slow reader holds it back.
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

/// Leads to whoever listens to a chat's present run. A call that waited outlives the run that
/// started it.
#[derive(Clone, Default)]
pub(super) struct Sink(Arc<Mutex<Option<UnboundedSender<Event>>>>);

impl Sink {
    pub(super) fn connect(&self, listener: Option<UnboundedSender<Event>>) {
        *self.0.lock() = listener;
    }

    /// Shows a reply that came whole.
    pub(super) fn show(&self, reply: &Reply) {
        self.show_part(Event::Reasoning(reply.reasoning().to_owned()));
        self.show_part(Event::Text(reply.text().to_owned()));
    }

    pub(super) fn show_part(&self, part: Event) {
        if !matches!(&part, Event::Text(text) | Event::Reasoning(text) if text.is_empty()) {
            self.send(|| part);
        }
    }

    pub(super) fn send(&self, event: impl FnOnce() -> Event) {
        if let Some(listener) = &*self.0.lock() {
            drop(listener.send(event()));
        }
    }
}
