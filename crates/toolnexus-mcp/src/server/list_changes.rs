//! Tells clients that their lists have changed.

use std::convert::Infallible;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rmcp::model::{
    PromptListChangedNotification, ResourceListChangedNotification, ServerNotification,
    ToolListChangedNotification,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use toolnexus_core::{Tool, ToolSource};

/// How many different lists are looked through for an equal one.
const MAX_KNOWN_LISTS: usize = 64;

type Tools = Vec<Arc<dyn Tool>>;

/// The lists that sessions keep in order to notice a change. Callers with the same roles have equal
/// lists, and share one copy, so that an idle session's memory does not grow with its tools.
#[derive(Clone, Default)]
pub(super) struct KnownLists(Arc<Mutex<Vec<Weak<Tools>>>>);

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
    pub(super) fn for_caller(source: Arc<dyn ToolSource>, known: KnownLists) -> Self {
        let counter = watch::Sender::new(0);
        let mut list_changes = Self::for_shared(Arc::clone(&source), &counter);
        let count = tokio::spawn(async move { count_changes(&*source, &counter, &known).await });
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

impl KnownLists {
    fn share(&self, tools: Tools) -> Arc<Tools> {
        let known = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        if let Some(equal) = known.into_iter().find(|known| are_equal(known, &tools)) {
            return equal;
        }
        let (tools, mut known) = (Arc::new(tools), self.0.lock());
        known.retain(|list| list.strong_count() > 0);
        known.truncate(MAX_KNOWN_LISTS - 1);
        known.insert(0, Arc::downgrade(&tools));
        tools
    }
}

fn are_equal(a: &Tools, b: &Tools) -> bool {
    let mut pairs = a.iter().zip(b).map(|(a, b)| (a.spec(), b.spec()));
    a.len() == b.len() && pairs.all(|(a, b)| std::ptr::eq(a, b) || a == b)
}

/// Wakes the receivers of `counter` on each change of `source`, and adds one to it if the tool
/// list is among what has changed.
pub(super) async fn count_changes(
    source: &dyn ToolSource,
    counter: &watch::Sender<u64>,
    known: &KnownLists,
) -> Infallible {
    if let Some(mut changes) = source.changes() {
        let list = || async { known.share(source.tools().await.unwrap_or_default()) };
        let mut last = list().await;
        while changes.changed().await {
            let tools = list().await;
            let is_same = are_equal(&tools, &last);
            counter.send_modify(|count| *count += u64::from(!is_same));
            last = tools;
        }
    }
    std::future::pending().await
}
