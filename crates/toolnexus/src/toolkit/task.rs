use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

/// A task whose future is dropped at the moment that this value is.
///
/// An aborted task keeps its future until the runtime next runs. That may be never, and the future
/// holds a source, which holds child processes.
pub(super) struct OwnedTask {
    _future: Arc<Mutex<BoxFuture<'static, ()>>>,
    task: AbortHandle,
}

impl OwnedTask {
    pub(super) fn spawn(
        runtime: &Handle,
        future: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let future: Arc<Mutex<BoxFuture<'static, ()>>> = Arc::new(Mutex::new(Box::pin(future)));
        let borrowed = Arc::downgrade(&future);
        let task = runtime.spawn(poll_fn(move |cx| match borrowed.upgrade() {
            Some(future) => future.lock().as_mut().poll(cx),
            None => Poll::Ready(()),
        }));
        Self {
            _future: future,
            task: task.abort_handle(),
        }
    }
}

impl Drop for OwnedTask {
    fn drop(&mut self) {
        self.task.abort();
    }
}
