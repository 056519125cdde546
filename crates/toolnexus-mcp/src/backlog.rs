//! Bounds the replies that wait to be written to a peer.
//!
//! rmcp answers each request in a task of its own, and keeps every reply until it has been written.
//! A peer that sends requests and reads nothing would fill the memory, so its requests are not read
//! while too many replies wait.

use std::sync::Arc;

use tokio::sync::watch;

#[derive(Clone)]
pub(crate) struct Backlog {
    count: Arc<watch::Sender<usize>>,
    limit: usize,
}

/// Counts as one waiting reply until it is dropped.
pub(crate) struct Waiting(Arc<watch::Sender<usize>>);

impl Backlog {
    pub(crate) fn new(limit: usize) -> Self {
        let count = Arc::default();
        Self { count, limit }
    }

    pub(crate) fn add(&self) -> Waiting {
        self.count.send_modify(|count| *count += 1);
        Waiting(Arc::clone(&self.count))
    }

    pub(crate) fn is_full(&self) -> bool {
        *self.count.borrow() >= self.limit
    }

    #[cfg(feature = "server")]
    pub(crate) async fn until_empty(&self) {
        drop(self.count.subscribe().wait_for(|count| *count == 0).await);
    }

    pub(crate) async fn until_not_full(&self) {
        if self.is_full() {
            let mut count = self.count.subscribe();
            drop(count.wait_for(|count| *count < self.limit).await);
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
