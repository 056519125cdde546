//! One source's part of the merged library.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::task::TaskTracker;
use toolnexus_core::{
    ChangeNotifier, Changes, Context, Error, Library, Prompt, Resource, ResourceContents,
    ResourceTemplate, SourceId, async_trait,
};

use super::lists::{List, Lists};
use super::uri;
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
    /// What two items have in common if a request could not tell them apart.
    fn key(&self) -> Cow<'_, str>;
    fn list(lists: &Lists) -> &List<Self>;
    fn fetch(library: &dyn Library) -> BoxFuture<'_, Result<Vec<Self>, Error>>;
}

macro_rules! items {
    ($($item:ty: $list:ident, $method:ident, |$this:ident| $key:expr;)*) => {$(
        impl Item for $item {
            fn key(&self) -> Cow<'_, str> {
                let $this = self;
                $key.into()
            }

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
    Prompt: prompts, prompts, |it| it.name();
    Resource: resources, resources, |it| it.uri();
    ResourceTemplate: templates, resource_templates, |it| uri::shape(it.uri_template());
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

    /// The same, with nothing listed and only these resources to read. It is `None` if there are none.
    pub(super) fn only_pages(self, uris: Vec<String>) -> Option<Self> {
        (!uris.is_empty()).then(|| Self {
            library: Arc::new(OnlyPages(self.library, uris)),
            lists: Arc::default(),
            ..self
        })
    }

    pub(super) fn items<T: Item>(&self) -> Arc<[T]> {
        T::list(&self.lists).items()
    }

    /// Returns `None` if it lists no item with this key, and otherwise whether it owned that item in
    /// the last merged list.
    pub(super) fn claim<T: Item>(&self, key: &str) -> Option<bool> {
        let lists_it = self.items::<T>().iter().any(|it| it.key() == key);
        lists_it.then(|| T::list(&self.lists).owned.lock().contains(key))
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

struct OnlyPages(Arc<dyn Library>, Vec<String>);

#[async_trait]
impl Library for OnlyPages {
    async fn read_resource(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        match self.1.iter().any(|page| page == uri) {
            true => self.0.read_resource(uri, cx).await,
            false => Err(super::unknown("resource", uri)),
        }
    }
}
