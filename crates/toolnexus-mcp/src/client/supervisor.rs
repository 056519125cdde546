//! The state of one server, and the decision when to connect to it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolnexus_core::{ChangeNotifier, Error, ErrorKind, SourceId};

use super::catalog::Catalog;
use super::failure::{Failure, Phase};
use super::launch::Launch;
use super::session::{self, Lease, Session};
use super::tool::Offer;
use super::transport::Child;
use super::{McpOptions, cache};
use crate::config::{Problem, ServerConfig};

/// A call waits out a pause up to this long, and fails at once on a longer one.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Supervisor {
    pub(super) id: SourceId,
    pub(super) config: Arc<ServerConfig>,
    pub(super) options: McpOptions,
    pub(super) state: watch::Sender<State>,
    pub(super) changes: ChangeNotifier,
    pub(super) closed: CancellationToken,
    /// Held while a person signs in, so that ten calls do not ask ten times.
    pub(super) signing_in: tokio::sync::Mutex<()>,
    sessions: TaskTracker,
    backoff: Mutex<Option<ExponentialBackoff>>,
    children: Mutex<Vec<Weak<Child>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) link: Link,
    /// It outlasts a connection, so that a call can bring the server back.
    pub(super) offer: Option<Arc<Offer>>,
    pub(super) launch: Option<Arc<Launch>>,
}

#[derive(Clone, Default)]
pub(super) enum Link {
    #[default]
    Idle,
    Connecting,
    Up(Arc<Session>),
    Down {
        failure: Failure,
        retry_at: Instant,
    },
}

/// Why there is no connection.
pub(super) enum Unavailable {
    Down(Failure),
    Closed,
    Disabled,
}

impl Supervisor {
    pub(super) fn new(config: Arc<ServerConfig>, options: McpOptions) -> Arc<Self> {
        Arc::new(Self {
            id: SourceId::new(format!("mcp:{}", config.name)),
            config,
            options,
            state: watch::Sender::default(),
            changes: ChangeNotifier::new(),
            closed: CancellationToken::new(),
            signing_in: tokio::sync::Mutex::default(),
            sessions: TaskTracker::new(),
            backoff: Mutex::default(),
            children: Mutex::default(),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.config.name
    }

    pub(super) fn offer(&self) -> Option<Arc<Offer>> {
        self.state.borrow().offer.clone()
    }

    pub(super) fn error(&self, unavailable: Unavailable) -> Error {
        let is =
            |kind, what| Error::new(kind, format!("the MCP server `{}` is {what}", self.name()));
        match unavailable {
            Unavailable::Down(failure) => failure.error(self.name()),
            Unavailable::Closed => is(ErrorKind::Closed, "closed"),
            Unavailable::Disabled => is(ErrorKind::Disabled, "disabled in its config"),
        }
    }

    /// Expands the entry anew.
    pub(super) async fn launch(self: &Arc<Self>) -> Result<Arc<Launch>, Failure> {
        let this = Arc::clone(self);
        let expanded = tokio::task::spawn_blocking(move || this.expand()).await;
        expanded
            .unwrap_or_else(|error| Err(error.to_string()))
            .map_err(|problem| Failure::new(Phase::Config, problem))
    }

    /// Blocks.
    fn expand(&self) -> Result<Arc<Launch>, Problem> {
        let entry = self
            .config
            .entry
            .as_ref()?
            .as_ref()
            .ok_or("it is disabled")?;
        let launch = Arc::new(Launch::new(&self.config, entry, &self.options)?);
        self.state
            .send_modify(|state| state.launch = Some(Arc::clone(&launch)));
        Ok(launch)
    }

    /// Takes the cached list, if lazy start is on and there is one.
    pub(super) async fn recall(self: &Arc<Self>) -> Option<Arc<Offer>> {
        // Starting a thread for each server would cost more than the reading does.
        static READERS: Semaphore = Semaphore::const_new(2);
        self.options.cache_dir.as_ref()?;
        let (_turn, this) = (READERS.acquire().await, Arc::clone(self));
        let recalled = tokio::task::spawn_blocking(move || {
            let launch = this.expand().ok()?;
            Some(Arc::new(Offer::new(
                &this,
                &launch,
                Arc::new(cache::load(&launch)?),
            )))
        });
        let offer = recalled.await.ok()??;
        self.state
            .send_modify(|state| state.offer = state.offer.take().or(Some(offer)));
        self.offer()
    }

    /// Puts a fresh list in place of the last one.
    pub(super) async fn publish(self: &Arc<Self>, launch: &Arc<Launch>, catalog: Catalog) {
        let catalog = Arc::new(catalog);
        if self.offer().is_none_or(|offer| offer.catalog != catalog) {
            let offer = Arc::new(Offer::new(self, launch, Arc::clone(&catalog)));
            self.state.send_modify(|state| state.offer = Some(offer));
            self.changes.notify();
        }
        if self.options.cache_dir.is_some() {
            let launch = Arc::clone(launch);
            if let Ok(Err(error)) =
                tokio::task::spawn_blocking(move || cache::save(&launch, &catalog)).await
            {
                tracing::warn!(server = self.name(), "the tool list is not cached: {error}");
            }
        }
    }

    /// The connection, if there is one right now.
    pub(super) fn lease(&self) -> Option<Lease> {
        match &self.state.borrow().link {
            Link::Up(session) if !self.closed.is_cancelled() => Some(session.lease()),
            _ => None,
        }
    }

    /// The connection. It makes at most one attempt, which all who wait share.
    pub(super) async fn connect(self: &Arc<Self>) -> Result<Lease, Unavailable> {
        if matches!(self.config.entry, Ok(None)) {
            return Err(Unavailable::Disabled);
        }
        let connected = self.closed.run_until_cancelled(self.attempt()).await;
        connected
            .filter(|_| !self.closed.is_cancelled())
            .unwrap_or(Err(Unavailable::Closed))
    }

    async fn attempt(self: &Arc<Self>) -> Result<Lease, Unavailable> {
        let (mut states, mut has_waited) = (self.state.subscribe(), false);
        loop {
            let start_at = match &states.borrow_and_update().link {
                Link::Up(session) => return Ok(session.lease()),
                Link::Connecting => None,
                Link::Idle => Some(Instant::now()),
                Link::Down { retry_at, .. }
                    if !has_waited && *retry_at <= Instant::now() + PATIENCE =>
                {
                    Some(*retry_at)
                }
                Link::Down { failure, .. } => return Err(Unavailable::Down(failure.clone())),
            };
            if let Some(start_at) = start_at {
                self.start(start_at);
            }
            has_waited = true;
            states.changed().await.map_err(|_| Unavailable::Closed)?;
        }
    }

    /// The session is a task of its own, so a caller who gives up does not undo a slow start.
    fn start(self: &Arc<Self>, at: Instant) {
        let is_first = self.state.send_if_modified(|state| {
            let is_first = matches!(state.link, Link::Idle | Link::Down { .. });
            if is_first {
                state.link = Link::Connecting;
            }
            is_first
        });
        if is_first {
            self.sessions.spawn(session::run(Arc::clone(self), at));
        }
    }

    /// The state after a failure. The first in a row is retried at once, and later ones later.
    pub(super) fn down(&self, failure: Failure) -> Link {
        tracing::warn!(server = self.name(), phase = %failure.phase, "the server is down: {}", failure.cause);
        let mut backoff = self.backoff.lock();
        let pause = backoff
            .as_mut()
            .and_then(Iterator::next)
            .unwrap_or_default();
        backoff.get_or_insert_with(|| {
            ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(250))
                .with_max_delay(Duration::from_secs(30))
                .without_max_times()
                .build()
        });
        let retry_at = Instant::now() + pause;
        Link::Down { failure, retry_at }
    }

    /// Only an answered call counts: a server may start well and die on every call.
    pub(super) fn note_success(&self) {
        *self.backoff.lock() = None;
    }

    /// Makes the next call connect anew, and at once. Calls in flight finish.
    pub(super) fn reset(&self) {
        self.note_success();
        self.state.send_modify(|state| {
            if !matches!(state.link, Link::Connecting) {
                state.link = Link::Idle;
            }
        });
    }

    pub(super) fn adopt(&self, child: &Arc<Child>) {
        let mut children = self.children.lock();
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(child));
        if self.closed.is_cancelled() {
            child.kill();
        }
    }

    pub(super) async fn close(&self) {
        self.closed.cancel();
        self.sessions.close();
        self.sessions.wait().await;
    }

    /// Needs no runtime, which may be gone or may never run again.
    pub(super) fn kill(&self) {
        self.closed.cancel();
        let children = self.children.lock();
        children
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|child| child.kill());
    }
}
