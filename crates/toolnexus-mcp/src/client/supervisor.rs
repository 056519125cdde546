//! The state of one server, which outlasts each connection to it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolnexus_core::{ChangeNotifier, Context, Error, ErrorKind, SourceId};
use toolnexus_io::backoff;

use super::cache;
use super::catalog::Catalog;
use super::failure::{Failure, Phase};
use super::launch::{Launch, Owner};
use super::listing::Listing;
use super::options::McpOptions;
use super::session::{Lease, Session};
use super::transport::Child;
use crate::config::{Problem, ServerConfig};

const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Supervisor {
    pub(super) id: SourceId,
    pub(super) config: Arc<ServerConfig>,
    pub(super) options: McpOptions,
    /// The caller whose connections these are. It is `None` if everybody shares them.
    pub(super) owner: Option<Owner>,
    pub(super) state: watch::Sender<State>,
    pub(super) changes: ChangeNotifier,
    pub(super) closed: CancellationToken,
    /// Held while a person signs in, so that ten calls do not ask ten times.
    pub(super) signing_in: tokio::sync::Mutex<()>,
    pub(super) sessions: TaskTracker,
    /// How many failures there have been in a row, and the cause of the last.
    failures: Mutex<(u32, String)>,
    children: Mutex<Vec<Weak<Child>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) connection: ConnectionState,
    /// It stays when the connection ends, so that a call to one of its tools can start the server.
    pub(super) listing: Option<Arc<Listing>>,
    pub(super) launch: Option<Arc<Launch>>,
}

#[derive(Clone, Default)]
pub(super) enum ConnectionState {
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

impl ConnectionState {
    pub(super) fn is_up_with(&self, session: &Session) -> bool {
        matches!(self, Self::Up(current) if std::ptr::eq(&**current, session))
    }
}

impl Supervisor {
    pub(super) fn new(config: Arc<ServerConfig>, options: McpOptions) -> Self {
        Self {
            id: SourceId::new(format!("mcp:{}", config.name)),
            config,
            options,
            owner: None,
            state: watch::Sender::default(),
            changes: ChangeNotifier::new(),
            closed: CancellationToken::new(),
            signing_in: tokio::sync::Mutex::default(),
            sessions: TaskTracker::new(),
            failures: Mutex::default(),
            children: Mutex::default(),
        }
    }

    /// A supervisor of the same server for one caller. Closing this one closes that one too.
    pub(super) fn for_caller(&self, caller: &Context) -> Self {
        Self {
            owner: Some(Owner::new(caller)),
            closed: self.closed.child_token(),
            sessions: self.sessions.clone(),
            ..Self::new(Arc::clone(&self.config), self.options.clone())
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.config.name
    }

    pub(super) fn listing(&self) -> Option<Arc<Listing>> {
        self.state.borrow().listing.clone()
    }

    /// Whether a connection ends when it has had no call for a while.
    pub(super) fn stops_when_idle(&self) -> bool {
        self.options.cache_dir.is_some() || self.owner.is_some()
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

    /// Expands the entry anew, so that a variable or a file that has changed is picked up.
    pub(super) async fn launch(self: &Arc<Self>) -> Result<Arc<Launch>, Failure> {
        let this = Arc::clone(self);
        let expanded = tokio::task::spawn_blocking(move || this.expand()).await;
        expanded
            .unwrap_or_else(|error| Err(error.to_string()))
            .map_err(|problem| Failure::new(Phase::Config, problem))
    }

    /// It blocks on files.
    fn expand(&self) -> Result<Arc<Launch>, Problem> {
        let entry = self.config.entry.as_ref()?.as_ref();
        let entry = entry.ok_or("it is disabled")?;
        let mut launch = Launch::new(&self.config, entry, &self.options)?;
        launch.owner.clone_from(&self.owner);
        let launch = Arc::new(launch);
        self.state
            .send_modify(|state| state.launch = Some(Arc::clone(&launch)));
        Ok(launch)
    }

    /// Takes the cached list, if lazy start is on and there is one.
    pub(super) async fn load_cached(self: &Arc<Self>) -> Option<Arc<Listing>> {
        // Starting a thread for each server would cost more than the reading does.
        static READERS: Semaphore = Semaphore::const_new(2);
        self.options.cache_dir.as_ref()?;
        let (_permit, this) = (READERS.acquire().await, Arc::clone(self));
        let cached = tokio::task::spawn_blocking(move || {
            let launch = this.expand().ok()?;
            let catalog = Arc::new(cache::load(&launch)?);
            Some(Arc::new(Listing::new(&this.id, &launch, catalog)))
        });
        let cached = cached.await.ok()??;
        self.state
            .send_modify(|state| state.listing = state.listing.take().or(Some(cached)));
        self.listing()
    }

    /// Puts a fresh list in place of the last one.
    pub(super) async fn publish(&self, launch: &Arc<Launch>, catalog: Catalog) {
        let catalog = Arc::new(catalog);
        if self.listing().is_none_or(|last| last.catalog != catalog) {
            let listing = Arc::new(Listing::new(&self.id, launch, Arc::clone(&catalog)));
            self.state
                .send_modify(|state| state.listing = Some(listing));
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
        match &self.state.borrow().connection {
            ConnectionState::Up(session) if !self.closed.is_cancelled() => Some(session.lease()),
            _ => None,
        }
    }

    /// The state after a failure. After the first in a row the server may start again at once,
    /// and after each later one only after a longer pause.
    pub(super) fn down(&self, failure: Failure) -> ConnectionState {
        let (count, last_cause) = &mut *self.failures.lock();
        // A server that is tried again and again would otherwise fill the log with one message.
        if *count == 0 || *last_cause != failure.cause {
            tracing::warn!(server = self.name(), phase = %failure.phase, "the server is down: {}", failure.cause);
            last_cause.clone_from(&failure.cause);
        }
        let pause = match *count {
            0 => Duration::ZERO,
            count => backoff::pause(FIRST_PAUSE, count),
        };
        *count = count.saturating_add(1);
        let retry_at = Instant::now() + pause;
        ConnectionState::Down { failure, retry_at }
    }

    /// Stops sending new calls to `session`, if it is still the current one.
    pub(super) fn retire(&self, session: &Session, next: impl FnOnce() -> ConnectionState) {
        self.state.send_if_modified(|state| {
            let is_current = state.connection.is_up_with(session);
            if is_current {
                state.connection = next();
            }
            is_current
        });
    }

    /// Ends the back-off. A good start is not enough for that, since a server may start well and
    /// then die on every call.
    pub(super) fn note_success(&self) {
        self.failures.lock().0 = 0;
    }

    /// Makes the next call connect anew, with no pause. Calls in flight finish.
    pub(super) fn reset(&self) {
        self.note_success();
        self.state.send_modify(|state| {
            if !matches!(state.connection, ConnectionState::Connecting) {
                state.connection = ConnectionState::Idle;
            }
        });
    }

    /// Remembers a child process, so that [`kill`](Self::kill) can reach it.
    pub(super) fn track_child(&self, child: &Arc<Child>) {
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

    /// Kills the child processes. It needs no runtime, which may be gone or may never run again.
    pub(super) fn kill(&self) {
        self.closed.cancel();
        let children = self.children.lock();
        children
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|child| child.kill());
    }
}
