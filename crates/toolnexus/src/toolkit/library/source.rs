//! One source's part of the merged library.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::task::TaskTracker;
use toolnexus_core::{
    ChangeNotifier, Changes, Error, Library, Prompt, Resource, ResourceTemplate, SourceId,
};

use super::lists::{List, Lists};
use crate::toolkit::managed::{ManagedSource, caught};

/// It does not hold the source itself, which would keep its child processes alive.
pub(super) struct SourceLibrary {
    pub(super) id: SourceId,
    pub(super) library: Arc<dyn Library>,
    pub(super) lists: Arc<Lists>,
    /// The source's requests in flight, which it finishes before it closes.
    pub(super) calls: TaskTracker,
    changes: Option<Changes>,
    notifier: ChangeNotifier,
}

/// An item of one of a library's lists.
pub(super) trait Item: Clone + PartialEq + Send + Sync + 'static {
    fn list(lists: &Lists) -> &List<Self>;
    fn fetch(library: &dyn Library) -> BoxFuture<'_, Result<Vec<Self>, Error>>;
}

macro_rules! items {
    ($($item:ty: $list:ident, $method:ident;)*) => {$(
        impl Item for $item {
            fn list(lists: &Lists) -> &List<Self> {
                &lists.$list
            }

            fn fetch(library: &dyn Library) -> BoxFuture<'_, Result<Vec<Self>, Error>> {
                library.$method()
            }
        }
    )*};
}

items! {
    Prompt: prompts, prompts;
    Resource: resources, resources;
    ResourceTemplate: templates, resource_templates;
}

/// When a list is fetched.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fetch {
    Always,
    IfChanged,
}

impl SourceLibrary {
    pub(super) fn of(source: &ManagedSource, notifier: &ChangeNotifier) -> Option<Self> {
        Some(Self {
            library: source.serving().library()?,
            id: source.id().clone(),
            lists: source.lists(),
            calls: source.calls.clone(),
            changes: source.changes.clone(),
            notifier: notifier.clone(),
        })
    }

    pub(super) fn items<T: Item>(&self) -> Arc<[T]> {
        T::list(&self.lists).items()
    }

    /// Fetches a list, and waits for it as [`List::fetched`] does.
    pub(super) async fn update<T: Item>(&self, when: Fetch, patience: Option<Duration>) {
        let (list, library) = (T::list(&self.lists), Arc::clone(&self.library));
        let changes = self.changes.as_ref().map_or(0, Changes::count);
        if when == Fetch::Always || !list.is_current(changes) {
            let fetch = async move { caught("listed its library", T::fetch(&*library)).await };
            list.refresh(changes, Box::pin(fetch), self.notifier.clone());
        }
        list.fetched(patience).await;
    }

    pub(super) async fn update_resources(&self, when: Fetch, patience: Option<Duration>) {
        tokio::join!(
            self.update::<Resource>(when, patience),
            self.update::<ResourceTemplate>(when, patience)
        );
    }
}
