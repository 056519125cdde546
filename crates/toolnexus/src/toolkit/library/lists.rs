//! What one source last listed of its prompts and resources.
//!
//! Each list is fetched in a task of its own, so that whoever needs it can choose how long to wait.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use toolnexus_core::{ChangeNotifier, Error, Prompt, Resource, ResourceTemplate};

use crate::toolkit::task::OwnedTask;

#[derive(Default)]
pub(in crate::toolkit) struct Lists {
    pub(super) prompts: List<Prompt>,
    pub(super) resources: List<Resource>,
    pub(super) templates: List<ResourceTemplate>,
}

pub(super) struct List<T> {
    state: Arc<watch::Sender<State<T>>>,
    task: Mutex<Option<OwnedTask>>,
    /// The keys of the items that this source owned in the last merged list. It keeps them, even if
    /// an earlier source comes to list one too.
    pub(super) owned: Mutex<HashSet<String>>,
}

struct State<T> {
    items: Arc<[T]>,
    /// How many changes the source had announced when the latest fetch began.
    changes: Option<u64>,
    fetching_since: Option<Instant>,
    /// How long the last fetch took.
    took: Duration,
    /// Whether a client was given the old items, and must be told if the new ones differ.
    is_owed: bool,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        let state = State {
            items: Arc::default(),
            changes: None,
            fetching_since: None,
            took: Duration::ZERO,
            is_owed: false,
        };
        Self {
            state: Arc::new(watch::Sender::new(state)),
            task: Mutex::default(),
            owned: Mutex::default(),
        }
    }
}

impl<T: PartialEq + Send + Sync + 'static> List<T> {
    pub(super) fn items(&self) -> Arc<[T]> {
        Arc::clone(&self.state.borrow().items)
    }

    /// Whether the items have been asked for since the source's latest change.
    pub(super) fn is_current(&self, changes: u64) -> bool {
        self.state.borrow().changes == Some(changes)
    }

    pub(super) fn is_fetching(&self) -> bool {
        self.state.borrow().fetching_since.is_some()
    }

    /// Starts `fetch`, unless one is running that began after the source's latest change. If it
    /// fails, the last items stay.
    pub(super) fn refresh(
        &self,
        changes: u64,
        fetch: BoxFuture<'static, Result<Vec<T>, Error>>,
        notifier: ChangeNotifier,
    ) {
        let mut task = self.task.lock();
        if self.is_fetching() && self.is_current(changes) {
            return;
        }
        drop(task.take());
        let (state, began) = (Arc::clone(&self.state), Instant::now());
        state.send_modify(|it| (it.changes, it.fetching_since) = (Some(changes), Some(began)));
        *task = Some(OwnedTask::spawn(&Handle::current(), async move {
            let fetched = fetch
                .await
                .inspect_err(|error| tracing::warn!("a list is not up to date: {error:#}"));
            state.send_modify(|state| {
                let is_owed = std::mem::take(&mut state.is_owed);
                (state.fetching_since, state.took) = (None, began.elapsed());
                if let Some(items) = fetched.ok().filter(|items| *items != *state.items) {
                    state.items = items.into();
                    if is_owed {
                        notifier.notify();
                    }
                }
            });
        }));
    }

    /// Waits for a running fetch, but only until it has taken `patience`, and not at all if the
    /// last one took longer than that.
    pub(super) async fn fetched(&self, patience: Option<Duration>) {
        let mut states = self.state.subscribe();
        let (since, took) = {
            let state = states.borrow();
            (state.fetching_since, state.took)
        };
        let done = async { drop(states.wait_for(|it| it.fetching_since.is_none()).await) };
        match (since, patience) {
            (Some(_), None) => done.await,
            (Some(since), Some(patience)) if took <= patience => {
                drop(timeout_at(since + patience, done).await)
            }
            _ => {}
        }
    }

    /// Returns the items for a client, who is told later if a running fetch brings others.
    pub(super) fn hand_out(&self) -> Arc<[T]> {
        self.state.send_if_modified(|state| {
            state.is_owed |= state.fetching_since.is_some();
            false
        });
        self.items()
    }
}
