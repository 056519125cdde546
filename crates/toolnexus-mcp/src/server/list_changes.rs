//! Tells clients that their lists have changed.

use std::convert::Infallible;
use std::sync::Arc;

use rmcp::model::{
    PromptListChangedNotification, ResourceListChangedNotification, ServerNotification,
    ToolListChangedNotification,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use toolnexus_core::ToolSource;

/// Yields the list-changed notifications to send to one client.
pub(super) struct ListChanges {
    source: Arc<dyn ToolSource>,
    changes: watch::Receiver<u64>,
    /// The count of tool list changes at the time that the client was last notified.
    notified: u64,
    had_library: bool,
    _counter: Option<AbortOnDropHandle<Infallible>>,
}

impl ListChanges {
    /// Follows a source that all clients share, whose changes [`count_changes`] is already
    /// counting.
    pub(super) fn for_shared(source: Arc<dyn ToolSource>, counter: &watch::Sender<u64>) -> Self {
        let mut changes = counter.subscribe();
        let notified = *changes.borrow_and_update();
        Self {
            had_library: source.library().is_some(),
            source,
            changes,
            notified,
            _counter: None,
        }
    }

    /// Follows a source that only this client's caller sees, and counts its changes in a task.
    pub(super) fn for_caller(source: Arc<dyn ToolSource>) -> Self {
        let counter = watch::Sender::new(0);
        let mut list_changes = Self::for_shared(Arc::clone(&source), &counter);
        let count = tokio::spawn(async move { count_changes(&*source, &counter).await });
        list_changes._counter = Some(AbortOnDropHandle::new(count));
        list_changes
    }

    pub(super) async fn next(&mut self) -> Vec<ServerNotification> {
        if self.changes.changed().await.is_err() {
            return std::future::pending().await;
        }
        let (count, mut notifications) = (*self.changes.borrow_and_update(), Vec::new());
        if std::mem::replace(&mut self.notified, count) != count {
            notifications.push(ToolListChangedNotification::default().into());
        }
        let has_library = self.source.library().is_some();
        if std::mem::replace(&mut self.had_library, has_library) || has_library {
            notifications.push(PromptListChangedNotification::default().into());
            notifications.push(ResourceListChangedNotification::default().into());
        }
        notifications
    }
}

/// Wakes the receivers of `counter` on each change of `source`, and adds one to it if the tool
/// list is among what has changed.
pub(super) async fn count_changes(
    source: &dyn ToolSource,
    counter: &watch::Sender<u64>,
) -> Infallible {
    if let Some(mut changes) = source.changes() {
        let list = || async { source.tools().await.unwrap_or_default() };
        let mut last = list().await;
        while changes.changed().await {
            let tools = list().await;
            let specs = tools.iter().map(|tool| tool.spec());
            let is_same = specs.eq(last.iter().map(|tool| tool.spec()));
            counter.send_modify(|count| *count += u64::from(!is_same));
            last = tools;
        }
    }
    std::future::pending().await
}
