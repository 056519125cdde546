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
use futures_util::{FutureExt, StreamExt, stream};
use http_body_util::BodyExt;
use rmcp::model::ResourceContents;
use tokio::runtime::Handle;
use toolnexus_core::ToolResult;

/// A reply of about this many bytes is encoded in under half a millisecond.
const MAX_QUICK_SIZE: usize = 256 << 10;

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
    pub(in crate::server) fn check_result(&self, result: &ToolResult) {
        (self.0).store(result.is_larger_than(MAX_QUICK_SIZE), Ordering::Release);
    }

    /// Call this just before `contents` is returned to rmcp.
    pub(in crate::server) fn check_resource(&self, contents: &[ResourceContents]) {
        let size: usize = contents.iter().map(size_of_resource).sum();
        self.0.store(size > MAX_QUICK_SIZE, Ordering::Release);
    }

    /// Returns a check of whether the request's response is still being sent.
    pub(in crate::server) fn is_on_its_way(&self) -> impl Fn() -> bool + use<> {
        let response = Arc::downgrade(&self.0);
        move || response.strong_count() > 0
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
            return Body::new(body.map_err(move |error| {
                let _on_its_way = &self;
                error
            }));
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
        _ => 0,
    }
}
