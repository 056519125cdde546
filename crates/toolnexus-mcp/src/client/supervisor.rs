//! The state of one server, which outlasts each connection to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolnexus_core::{ChangeNotifier, Context, Error, ErrorKind, Notice, SourceId};
use toolnexus_io::backoff;

use super::cache::{self, FirstStart};
use super::catalog::{Catalog, Kind, Lists};
use super::failure::{Failure, Phase};
use super::launch::Launch;
use super::listing::Listing;
use super::options::{McpOptions, Start};
use super::owner::Owner;
use super::pool::Pool;
use super::session::{Lease, Session};
use super::token_refreshes::TokenRefreshes;
use super::transport::Child;
use crate::config::{Entry, Problem, ServerConfig, SignInTools};

/// A list of more tools than this is read on a thread.
const MAX_QUICK_TOOLS: usize = 50;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Supervisor {
    pub(super) id: SourceId,
    pub(super) config: Arc<ServerConfig>,
    pub(super) options: Arc<McpOptions>,
    /// The caller whose connections these are. It is `None` if everybody shares them.
    pub(super) owner: Option<Owner>,
    /// What the connections of all callers count against, if the server is per caller.
    pub(super) pool: Option<Arc<Pool>>,
    /// The supervisor of each caller, for as long as anything uses it. A caller never has two, of
    /// which one could go on with an old credential.
    callers: Mutex<HashMap<String, Weak<Self>>>,
    pub(super) sign_in: Mutex<SignInState>,
    pub(super) state: watch::Sender<State>,
    /// What was repaired or left out when each list of prompts or resources was last read.
    pub(super) item_notices: Mutex<BTreeMap<Kind, Vec<Notice>>>,
    pub(super) changes: ChangeNotifier,
    pub(super) closed: CancellationToken,
    /// Held while a person signs in, so that ten calls do not ask ten times. For a caller's own
    /// sign-in it is held only while the store is read.
    pub(super) signing_in: tokio::sync::Mutex<()>,
    /// Held while the cache is written, so that an older state cannot replace a newer one.
    saving: Arc<tokio::sync::Mutex<()>>,
    pub(super) sessions: TaskTracker,
    refreshes: Arc<TokenRefreshes>,
    /// How many failures there have been in a row, and the cause of the last.
    failures: Mutex<(u32, String)>,
    children: Arc<Mutex<Vec<Weak<Child>>>>,
}

/// What is known of the owner's own sign-in.
#[derive(Default)]
pub(super) struct SignInState {
    /// Which sign-in the store had when it was last read. The inner `None` says that it had none.
    pub(super) stored: Option<Option<String>>,
    /// Why it could not be read since.
    pub(super) failure: Option<Error>,
    /// Whether the server refuses those tokens.
    pub(super) is_refused: bool,
    /// The challenge with which the server has asked for more scopes.
    pub(super) wider_challenge: Option<String>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) connection: ConnectionState,
    /// Counts the [restarts](Supervisor::restart). What began before the last one changes nothing here.
    pub(super) generation: u64,
    /// It stays when the connection ends, so that a call to one of its tools can start the server.
    pub(super) listing: Option<Arc<Listing>>,
    pub(super) lists: Lists,
    /// Whether the cache lacks a part of the listing or of the lists.
    is_unsaved: bool,
    pub(super) launch: Option<Arc<Launch>>,
    /// Set while a warm start has found nothing in the cache, and the first attempt is going on.
    pub(super) first_start: Option<FirstStart>,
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
    pub(super) fn new(
        config: Arc<ServerConfig>,
        options: Arc<McpOptions>,
        pool: Option<Arc<Pool>>,
    ) -> Self {
        Self {
            id: SourceId::new(format!("mcp:{}", config.name)),
            config,
            options,
            owner: None,
            pool,
            callers: Mutex::default(),
            sign_in: Mutex::default(),
            state: watch::Sender::default(),
            item_notices: Mutex::default(),
            changes: ChangeNotifier::new(),
            closed: CancellationToken::new(),
            signing_in: tokio::sync::Mutex::default(),
            saving: Arc::default(),
            sessions: TaskTracker::new(),
            refreshes: Arc::default(),
            failures: Mutex::default(),
            children: Arc::default(),
        }
    }

    /// The supervisor of the same server for one caller. Closing or killing this one reaches it too.
    pub(super) fn for_caller(&self, name: &str, caller: &Context) -> Arc<Self> {
        let mut callers = self.callers.lock();
        if let Some(own) = callers.get(name).and_then(Weak::upgrade) {
            return own;
        }
        let (config, options) = (Arc::clone(&self.config), Arc::clone(&self.options));
        let own = Arc::new(Self {
            owner: Some(Owner::new(caller)),
            closed: self.closed.child_token(),
            sessions: self.sessions.clone(),
            refreshes: Arc::clone(&self.refreshes),
            children: Arc::clone(&self.children),
            ..Self::new(config, options, self.pool.clone())
        });
        callers.retain(|_, it| it.strong_count() > 0);
        callers.insert(name.to_owned(), Arc::downgrade(&own));
        own
    }

    pub(super) fn of_caller(&self, name: &str) -> Option<Arc<Self>> {
        self.callers.lock().get(name)?.upgrade()
    }

    /// Takes the context of the owner's latest request, and restarts if a variable has changed.
    pub(super) fn update_owner(&self, caller: &Context) {
        if let Some((owner, entry)) = self.owner.as_ref().zip(self.entry()) {
            owner.update(caller, &entry.per_caller.variables, || self.restart());
        }
    }

    pub(super) fn check_owner(&self, cx: &Context) -> Result<(), Error> {
        if self.owner.as_ref().is_some_and(|it| it.differs_from(cx)) {
            let name = self.name();
            let message = format!("this connection to the MCP server `{name}` is another caller's");
            return Err(Error::new(ErrorKind::Denied, message));
        }
        Ok(())
    }

    /// Says which variable the owner lacks, if it lacks one.
    pub(super) fn missing_variable(&self) -> Option<Problem> {
        let caller = self.owner.as_ref()?.context();
        self.entry()?.per_caller.missing(&caller)
    }

    /// The names of the tools with which each caller signs in and out, if each does.
    pub(super) fn sign_in_tools(&self) -> Option<&SignInTools> {
        self.entry()?.per_caller.sign_in_tools.as_ref()
    }

    pub(super) fn is_sign_in_tool(&self, name: &str) -> bool {
        self.sign_in_tools().is_some_and(|it| it.has(name))
    }

    /// Whether the owner is known to have no tokens that work.
    pub(super) fn needs_sign_in(&self) -> bool {
        let known = self.sign_in.lock();
        known.is_refused || known.stored == Some(None)
    }

    /// Where callers' browsers come back to. `of_entry` takes precedence.
    pub(super) fn redirect_uri(&self, of_entry: Option<&str>) -> Option<String> {
        let sign_ins = self.options.sign_ins.as_ref()?;
        of_entry.or(sign_ins.redirect_uri()).map(str::to_owned)
    }

    pub(super) fn entry(&self) -> Option<&Entry> {
        self.config.entry.as_ref().ok()?.as_ref()
    }

    pub(super) fn name(&self) -> &str {
        &self.config.name
    }

    pub(super) fn listing(&self) -> Option<Arc<Listing>> {
        self.state.borrow().listing.clone()
    }

    /// Whether a connection ends when it has had no call for a while.
    pub(super) fn stops_when_idle(&self) -> bool {
        self.options.start == Start::Lazy || self.owner.is_some()
    }

    pub(super) fn idle_timeout(&self) -> Duration {
        let entry = self.entry().filter(|_| self.owner.is_some());
        let of_entry = entry.and_then(|it| it.per_caller.idle_timeout);
        of_entry.unwrap_or(self.options.idle_timeout)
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
        // This comes first, so that the owner's variables are at least as new.
        let generation = self.state.borrow().generation;
        let launch = Arc::new(Launch {
            generation,
            refreshes: Arc::clone(&self.refreshes),
            ..Launch::new(&self.config, entry, &self.options, self.owner.clone())?
        });
        self.update(generation, |state| state.launch = Some(Arc::clone(&launch)));
        Ok(launch)
    }

    /// Takes the cached lists, if they are to be used and there are any. Returns whether it did.
    pub(super) async fn load_cached(self: &Arc<Self>) -> bool {
        // Starting a thread for each server would cost more than the reading does.
        static READERS: Semaphore = Semaphore::const_new(2);
        if self.options.start == Start::Cold {
            return false;
        }
        let (_permit, this) = (READERS.acquire().await, Arc::clone(self));
        let load = move || this.expand().map(|launch| this.read_cache(&launch));
        drop(tokio::task::spawn_blocking(load).await);
        self.listing().is_some()
    }

    /// It blocks on files.
    fn read_cache(&self, launch: &Arc<Launch>) {
        let Some((catalog, lists)) = cache::load(launch) else {
            let first_start =
                (self.options.start == Start::Warm).then(|| cache::begin_first_start(launch));
            return self
                .state
                .send_modify(|state| state.first_start = state.first_start.take().or(first_start));
        };
        let listing = Arc::new(Listing::new(&self.id, launch, Arc::new(catalog)));
        self.state.send_modify(|state| {
            if state.listing.is_none() {
                (state.listing, state.lists) = (Some(listing), lists);
            }
        });
    }

    /// Puts a fresh list of tools in place of the last one, and announces it if it differs.
    pub(super) async fn publish(&self, launch: &Arc<Launch>, catalog: Catalog) {
        let generation = launch.generation;
        let (id, launch, last) = (self.id.clone(), Arc::clone(launch), self.listing());
        let is_long = catalog.tools.len() > MAX_QUICK_TOOLS;
        let read = move || {
            let differs = last.is_none_or(|last| *last.catalog != catalog);
            differs.then(|| Arc::new(Listing::new(&id, &launch, Arc::new(catalog))))
        };
        let listing = match is_long {
            true => tokio::task::spawn_blocking(read).await.unwrap_or_default(),
            false => read(),
        };
        let Some(listing) = listing else {
            return;
        };
        self.update(generation, |state| {
            state.lists.retain(|kind, _| listing.catalog.offers(*kind));
            (state.listing, state.is_unsaved) = (Some(listing), true);
        });
        self.changes.notify();
    }

    /// Keeps the latest items of a list, and returns whether they differ from the last.
    pub(super) fn remember(&self, kind: Kind, items: &Arc<[Value]>) -> bool {
        self.state.send_if_modified(|state| {
            let differs = state.lists.insert(kind, Arc::clone(items)).as_ref() != Some(items);
            state.is_unsaved |= differs;
            differs
        })
    }

    /// Has the next [`save`](Self::save) write the cache even if nothing has changed. The age of its
    /// file tells a lazy start how recently the server has confirmed the list.
    pub(super) fn mark_unsaved(&self) {
        self.state.send_modify(|state| state.is_unsaved = true);
    }

    /// Writes what has changed to the cache, if there is one. If this is cancelled, either the write
    /// still happens or the next call does it.
    pub(super) async fn save(&self, launch: &Arc<Launch>) {
        if self.options.cache_dir.is_none() {
            return;
        }
        let saving = Arc::clone(&self.saving).lock_owned().await;
        let take = |state: &mut State| std::mem::take(&mut state.is_unsaved);
        let Some(listing) = self.listing().filter(|_| self.state.send_if_modified(take)) else {
            return;
        };
        let (launch, lists) = (Arc::clone(launch), self.state.borrow().lists.clone());
        let save = move || (cache::save(&launch, &listing.catalog, lists), saving).0;
        if let Ok(Err(error)) = tokio::task::spawn_blocking(save).await {
            tracing::warn!(server = self.name(), "the tool list is not cached: {error}");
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

    /// Forgets the connection and all that it has listed, since the owner's credentials have changed.
    /// Calls in flight finish.
    pub(super) fn restart(&self) {
        self.note_success();
        self.item_notices.lock().clear();
        self.state.send_modify(|state| {
            *state = State {
                generation: state.generation + 1,
                ..State::default()
            };
        });
        self.changes.notify();
    }

    /// Waits for a restart that ends this generation.
    pub(super) async fn restarted(&self, generation: u64) {
        let mut states = self.state.subscribe();
        drop(states.wait_for(|it| it.generation != generation).await);
    }

    /// Changes the state, unless a restart has ended this generation. Returns whether it did.
    pub(super) fn update(&self, generation: u64, change: impl FnOnce(&mut State)) -> bool {
        self.state.send_if_modified(|state| {
            let is_current = state.generation == generation;
            if is_current {
                change(state);
            }
            is_current
        })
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
        tokio::join!(self.refreshes.finish(), self.sessions.wait());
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
