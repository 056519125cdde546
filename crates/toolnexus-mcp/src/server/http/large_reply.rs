//! Encodes a large reply on a thread, so that other clients are served meanwhile.
//!
//! rmcp encodes a reply while its HTTP response is being polled, which takes about 15 ms for 10 MB.
//! So the handler says that such a reply is on its way, and the polling then moves to a thread.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::Request;
use axum::http::request::Parts;
use futures_util::{FutureExt, StreamExt, stream};
use rmcp::model::{CallToolResult, ContentBlock, Extensions, ResourceContents};
use serde_json::Value;
use tokio::runtime::Handle;

/// A reply of about this many bytes is encoded in under half a millisecond.
const MAX_QUICK_SIZE: usize = 256 << 10;
/// Encoding a JSON value takes about as long as encoding this many bytes of text.
const SIZE_OF_VALUE: usize = 32;

/// Whether a request's reply is large. It is shared through the request's extensions.
#[derive(Clone, Default)]
pub(in crate::server) struct LargeReply(Arc<AtomicBool>);

impl LargeReply {
    pub(super) fn watch(request: &mut Request<Body>) -> Self {
        let this = Self::default();
        request.extensions_mut().insert(this.clone());
        this
    }

    /// Call this just before `result` is returned to rmcp.
    pub(in crate::server) fn check_result(message: &Extensions, result: &CallToolResult) {
        let sizes = result.content.iter().map(|block| match block {
            ContentBlock::Text(it) => it.text.len(),
            ContentBlock::Image(it) => it.data.len(),
            ContentBlock::Audio(it) => it.data.len(),
            ContentBlock::Resource(it) => size_of_resource(&it.resource),
            _ => SIZE_OF_VALUE,
        });
        let mut size = sizes.sum();
        if let Some(value) = &result.structured_content {
            add_size(value, &mut size);
        }
        Self::check(message, size);
    }

    /// Call this just before `contents` is returned to rmcp.
    pub(in crate::server) fn check_resource(message: &Extensions, contents: &[ResourceContents]) {
        Self::check(message, contents.iter().map(size_of_resource).sum());
    }

    fn check(message: &Extensions, size: usize) {
        if size > MAX_QUICK_SIZE
            && let Some(parts) = message.get::<Parts>()
            && let Some(Self(is_large)) = parts.extensions.get()
        {
            is_large.store(true, Ordering::Release);
        }
    }

    /// Runs `work` here until the reply is known to be large, and from then on a thread. It returns
    /// `None` if the runtime is shutting down.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let mut work = work.boxed();
        let here = poll_fn(|cx| match self.0.load(Ordering::Acquire) {
            true => Poll::Ready(None),
            false => work.poll_unpin(cx).map(Some),
        });
        match here.await {
            Some(done) => Some(done),
            None => {
                let finish = || Handle::current().block_on(work);
                tokio::task::spawn_blocking(finish).await.ok()
            }
        }
    }

    /// Reads each event of a stream through [`run`](Self::run).
    pub(super) fn stream(self, body: Body) -> Body {
        if body.size_hint().exact().is_some() {
            return body;
        }
        let next = async |(this, mut events): (Self, BodyDataStream)| {
            let read = async move { (events.next().await, events) };
            let (event, events) = this.run(read).await?;
            Some((event?, (this, events)))
        };
        Body::from_stream(stream::unfold((self, body.into_data_stream()), next))
    }
}

fn size_of_resource(contents: &ResourceContents) -> usize {
    match contents {
        ResourceContents::TextResourceContents { text, .. } => text.len(),
        ResourceContents::BlobResourceContents { blob, .. } => blob.len(),
        _ => SIZE_OF_VALUE,
    }
}

/// Adds the size of `value` to `size`. It stops, and returns false, once that is past the quick size.
fn add_size(value: &Value, size: &mut usize) -> bool {
    *size += SIZE_OF_VALUE + value.as_str().map_or(0, str::len);
    *size <= MAX_QUICK_SIZE
        && match value {
            Value::Array(items) => items.iter().all(|item| add_size(item, size)),
            Value::Object(fields) => fields.values().all(|field| add_size(field, size)),
            _ => true,
        }
}
