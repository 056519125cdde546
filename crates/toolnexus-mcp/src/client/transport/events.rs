//! Turns the body of an HTTP response into messages that rmcp takes.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use tokio::time::timeout;

use super::message::{self, MAX_QUICK_SIZE, TOO_LARGE};
use crate::client::in_flight::InFlightCall;
use crate::client::launch::Launch;

/// How long the end of a stream is waited for after its reply.
const MAX_END_WAIT: Duration = Duration::from_secs(1);

pub(super) type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// Reads the response to one HTTP request.
#[derive(Clone)]
pub(super) struct Reader {
    pub(super) launch: Arc<Launch>,
    /// The id of the JSON-RPC request that was sent, if one was.
    pub(super) request: Option<Value>,
    pub(super) call: Option<Arc<InFlightCall>>,
}

impl Reader {
    /// Returns the messages in a body or an event. The result of a tool call goes straight to its
    /// call, and rmcp gets an empty one.
    pub(super) async fn messages(&self, bytes: Vec<u8>) -> Vec<Value> {
        let (this, is_quick) = (self.clone(), bytes.len() <= MAX_QUICK_SIZE);
        let read = move || message::read(&bytes, this.request.as_ref(), &this.launch.secrets);
        let mut messages = match is_quick {
            true => read(),
            false => tokio::task::spawn_blocking(read).await.unwrap_or_default(),
        };
        let is_ours = |it: &&mut Value| it.get("id") == self.request.as_ref();
        if let Some(call) = &self.call
            && let Some(result) = messages
                .iter_mut()
                .filter(is_ours)
                .find_map(message::take_tool_result)
        {
            *call.result.lock() = Some(result);
        }
        messages
    }

    pub(super) fn events(self, response: Response) -> Events {
        let limit = self.launch.options.max_message_size;
        let since_event = Arc::new(AtomicUsize::new(0));
        let size = Arc::clone(&since_event);
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
            // The chunk may end the event, so it counts only when the next one comes.
            match size.fetch_add(chunk.len(), Ordering::Relaxed) > limit {
                true => Err(io::Error::from(io::ErrorKind::FileTooLarge)),
                false => Ok(chunk),
            }
        });
        let events = SseStream::from_bytes_stream(chunks).then(move |event| {
            let is_too_large = match &event {
                Ok(event) => event.data.as_ref().is_some_and(|it| it.len() > limit),
                Err(_) => since_event.load(Ordering::Relaxed) > limit,
            };
            if event.is_ok() {
                since_event.store(0, Ordering::Relaxed);
            }
            let this = self.clone();
            async move {
                match (&this.request, event) {
                    (Some(id), _) if is_too_large => {
                        Ok(Batch::of(event_of(&message::error(id, TOO_LARGE, ""))))
                    }
                    (None, Ok(_)) if is_too_large => Err(too_large(limit)),
                    (_, event) => Ok(this.repair(event?).await),
                }
            }
        });
        let until_reply = stream::unfold(Some(events.boxed()), async |rest| {
            let mut rest = rest?;
            Some(match rest.next().await? {
                Ok(Batch {
                    events,
                    has_reply: true,
                }) => {
                    // rmcp drops the stream once it has the reply. Only a body that has been read to
                    // its end leaves the connection open for the next request.
                    tokio::spawn(timeout(
                        MAX_END_WAIT,
                        rest.take_while(|it| ready(it.is_ok())).count(),
                    ));
                    (Ok(events), None)
                }
                other => (other.map(|batch| batch.events), Some(rest)),
            })
        });
        let each = |events: Vec<Sse>| stream::iter(events).map(Ok);
        until_reply.map_ok(each).try_flatten().boxed()
    }

    /// Returns one event for each message in `event`. The first has its id and its other fields.
    async fn repair(&self, mut event: Sse) -> Batch {
        let is_message = event
            .event
            .as_deref()
            .is_none_or(|kind| kind == "message" || kind.is_empty());
        let Some(data) = event.data.take_if(|data| is_message && !data.is_empty()) else {
            return Batch::of(event);
        };
        let messages = self.messages(data.into_bytes()).await;
        let mut events = messages.iter().map(event_of);
        event.data = events.next().and_then(|first| first.data);
        let is_reply =
            |it: &Value| it.get("method").is_none() && it.get("id") == self.request.as_ref();
        Batch {
            events: [event].into_iter().chain(events).collect(),
            has_reply: self.request.is_some() && messages.iter().any(is_reply),
        }
    }
}

/// The events that stand for one of the server's.
struct Batch {
    events: Vec<Sse>,
    /// Whether the server's reply to the request is among them.
    has_reply: bool,
}

impl Batch {
    fn of(event: Sse) -> Self {
        Self {
            events: vec![event],
            has_reply: false,
        }
    }
}

pub(super) fn event_of(message: &Value) -> Sse {
    Sse::default().data(message.to_string())
}

fn too_large(limit: usize) -> sse_stream::Error {
    sse_stream::Error::Body(format!("an event is larger than the limit of {limit} bytes").into())
}
