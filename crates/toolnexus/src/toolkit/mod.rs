//! Many sources as one.
//!
//! Each source is `managed`, and a task `follow`s it to keep its list up to date. The `source_set` merges those
//! lists, and the `rule_store` holds the switches. A `view` puts the two together for one agent,
//! and `callers` holds the sources that differ from one caller to the next. `roles` hides some of it.

mod active_lock;
mod as_source;
mod callers;
mod command;
pub(crate) mod discover;
mod follow;
mod hidden_names;
mod library;
mod locking;
mod managed;
mod merge;
mod prepare;
mod progress;
mod report;
mod resolve;
pub(crate) mod roles;
mod rule_store;
mod search;
mod source_set;
mod sources;
mod switching;
mod task;
mod view;
mod watch;
mod weak;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;
use toolnexus_core::{
    CancellationToken, Context, Embedder, Error, ErrorKind, Guards, Handler, Notice, SourceId,
    Tool, ToolResult, ToolSourceExt, ToolSpec,
};
use toolnexus_search::Embeddings;

pub(crate) use self::active_lock::ActiveLock;
use self::callers::{CallerSources, Callers};
use self::follow::{RunningSource, Start};
use self::library::Links;
pub(crate) use self::managed::{NewSource, Rank};
use self::merge::Snapshot;
use self::resolve::Purpose;
use self::roles::Roles;
use self::rule_store::RuleStore;
pub use self::search::{Hit, Matches};
use self::source_set::{SourceSet, Sources};
pub use self::switching::Availability;
use self::view::View;
pub(crate) use self::watch::Watched;
use crate::availability::{Rules, Scope};
use crate::wiring::{Wired, Wiring};
use crate::{ToolFilter, ToolkitBuilder};

/// How long a list waits for a source that has announced a change, from when that began to list.
const MAX_CHANGE_WAIT: Duration = Duration::from_secs(2);

/// One list of tools from many sources, with the [`Guards`] around every call.
///
/// Build one with [`Toolkit::builder`]. Its list follows its sources as they change, and has the
/// same order on every run, whichever server connects first. A source that fails to load is in the
/// [report](Self::report), is tried again in the background, and harms no other.
///
/// A toolkit is a [`ToolSource`](crate::ToolSource) itself, so you can hand it to a model or serve it over MCP. It is
/// cheap to clone, and clones share everything. Dropping the last clone or view kills every child
/// process. To let them exit by themselves first, call [`close`](Self::close).
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus::{FnTool, Scope, Toolkit};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let ping = FnTool::new("ping", "Answers.", |_: Value| "pong");
/// let toolkit = Toolkit::builder().builtins(false).extra_tools([ping]).build().await?;
/// assert_eq!(toolkit.execute("ping", json!({})).await?.output(), "pong");
///
/// toolkit.switch("ping", false, Scope::Session).await?;
/// assert!(toolkit.tools().is_empty());
/// toolkit.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Toolkit {
    shared: Arc<Shared>,
    view: Arc<View>,
    /// In a view for one caller, the sources as that caller last saw them.
    caller_sources: Option<Arc<Mutex<Option<Arc<CallerSources>>>>>,
}

/// What all views of a toolkit share. Only they hold it, so the sources end with the last of them.
struct Shared {
    set: SourceSet,
    /// Sources that have left the set, until they have closed.
    retired: Mutex<Vec<Arc<RunningSource>>>,
    callers: Callers,
    links: Arc<Links>,
    rules: RuleStore,
    lock: Option<Arc<ActiveLock>>,
    guards: Guards,
    caller_filter: Option<Box<CallerFilter>>,
    roles: Option<Box<dyn Roles>>,
    embeddings: Option<Embeddings>,
    prompt_budget: usize,
    wiring: Wiring,
    /// What was odd about the configs when they were last read.
    notices: Mutex<Vec<Notice>>,
    runtime: Handle,
    watches: bool,
    /// Held while sources are added, removed or replaced.
    changing: tokio::sync::Mutex<()>,
    closed: CancellationToken,
}

pub(crate) type CallerFilter = dyn Fn(&Context, &ToolSpec) -> bool + Send + Sync;

/// What the builder has been told, apart from the sources.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) guards: Guards,
    pub(crate) rules: Rules,
    pub(crate) lock: Option<Arc<ActiveLock>>,
    pub(crate) scope_files: BTreeMap<Scope, PathBuf>,
    pub(crate) caller_filter: Option<Box<CallerFilter>>,
    pub(crate) roles: Option<Box<dyn Roles>>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(crate) prompt_budget: Option<usize>,
    pub(crate) cancel_signal: CancellationToken,
}

impl Shared {
    fn start(self: &Arc<Self>) -> Start {
        Start {
            toolkit: Arc::downgrade(self),
            guards: self.guards.clone(),
            version: Arc::clone(&self.set.version),
            runtime: self.runtime.clone(),
            watches: self.watches,
            cancel_signal: CancellationToken::new(),
            closing: Vec::new(),
        }
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the toolkit is closed")
}

impl Toolkit {
    /// Starts a builder. It has no sources yet, but for the built-ins if they are compiled in.
    pub fn builder() -> ToolkitBuilder {
        ToolkitBuilder::default()
    }

    pub(crate) async fn start(
        settings: Settings,
        wiring: Wiring,
        wired: Wired,
        watched: Option<Watched>,
    ) -> Self {
        let set = SourceSet::default();
        let changes = set.version.changes.clone();
        let shared = Arc::new(Shared {
            set,
            retired: Mutex::default(),
            callers: Callers::new(),
            links: Arc::default(),
            rules: RuleStore::new(settings.rules, settings.scope_files, changes),
            lock: settings.lock,
            guards: settings.guards,
            caller_filter: settings.caller_filter,
            roles: settings.roles,
            embeddings: settings.embedder.map(Embeddings::new),
            prompt_budget: settings.prompt_budget.unwrap_or(16 << 10),
            wiring,
            notices: Mutex::new(wired.notices),
            runtime: Handle::current(),
            watches: watched.is_some(),
            changing: tokio::sync::Mutex::default(),
            closed: CancellationToken::new(),
        });
        shared.rules.read_files().await;
        let start = Start {
            cancel_signal: settings.cancel_signal,
            ..shared.start()
        };
        let run = |new| RunningSource::start(new, None, start.clone());
        shared
            .set
            .set_sources(wired.sources.into_iter().map(run).collect());
        if let Some(watched) = watched {
            tokio::spawn(watched.follow(Arc::downgrade(&shared)));
        }
        if let Some(roles) = &shared.roles {
            tokio::spawn(roles::follow(roles.changes(), Arc::downgrade(&shared)));
        }
        Self::whole(shared)
    }

    /// The view that has every tool.
    fn whole(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            view: Arc::new(View::new()),
            caller_sources: None,
        }
    }

    /// The tools that a model should be offered now: those that are loaded.
    ///
    /// You can call one directly, and it still passes the guards. The switches were checked when
    /// it was listed, so a tool that you keep goes on working after it is switched off. Use
    /// [`execute`](Self::execute) to have them checked at each call.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.loaded_tools()
    }

    /// The loaded tool of this name. It does not wait for a source that is still loading.
    pub fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.look_up(Purpose::Call, name)?.ok()
    }

    /// Calls a tool and waits for its result. If the tool's source is still loading, it waits for that.
    ///
    /// # Errors
    ///
    /// If the tool could not run: it is unknown or off, its arguments are invalid, the call was
    /// denied, it timed out, or its server is down. A tool that ran and failed gives `Ok`, with
    /// [`is_error`](ToolResult::is_error) set.
    pub async fn execute(
        &self,
        name: &str,
        args: impl Into<Value> + Send,
    ) -> Result<ToolResult, Error> {
        ToolSourceExt::execute(self, name, args).await
    }

    /// Like [`execute`](Self::execute), with a [`Context`] that names the caller, cancels the call,
    /// takes its progress or answers its questions.
    pub async fn execute_with(
        &self,
        name: &str,
        args: impl Into<Value> + Send,
        cx: Context,
    ) -> Result<ToolResult, Error> {
        ToolSourceExt::execute_with(self, name, args, cx).await
    }

    /// Prepares a call whose questions you answer step by step.
    ///
    /// # Errors
    ///
    /// If the tool is unknown or off, or its source is down.
    pub async fn handler(&self, name: &str) -> Result<Handler, Error> {
        ToolSourceExt::handler(self, name).await
    }

    /// Like [`handler`](Self::handler), with a [`Context`] that names the caller, cancels the call
    /// or takes its progress.
    pub async fn handler_with(&self, name: &str, cx: Context) -> Result<Handler, Error> {
        ToolSourceExt::handler_with(self, name, cx).await
    }

    /// One agent's part of this toolkit, over the same connections and switches.
    ///
    /// It has only the tools that `filter` and this toolkit's own filters keep. What its model
    /// loads with `discover_tools` is loaded in this view alone. Closing it closes nothing.
    pub fn view(&self, filter: ToolFilter) -> Self {
        let mut view = self.view.fork();
        view.filters.push(filter);
        self.with_view(view)
    }

    /// Like [`view`](Self::view), for all tools but those of one source.
    #[doc(hidden)]
    #[must_use]
    pub fn without_source(&self, id: impl Into<SourceId>) -> Self {
        let mut view = self.view(ToolFilter::default());
        Arc::make_mut(&mut view.view).left_out = Some(id.into());
        view
    }

    /// Gives this clone or view another id than `toolkit`, so that several can be sources of one
    /// other toolkit.
    ///
    /// ```
    /// use toolnexus::{ToolFilter, Toolkit};
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// # let all = Toolkit::builder().builtins(false).build().await?;
    /// let part = |glob| anyhow::Ok(all.view(ToolFilter::default().include([glob])?));
    /// let (git, mail) = (part("git_*")?.with_id("git"), part("mail_*")?.with_id("mail"));
    /// let both = Toolkit::builder().source(git).source(mail).build().await?;
    /// assert!(both.report().source("mail").is_some());
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_id(mut self, id: impl Into<SourceId>) -> Self {
        Arc::make_mut(&mut self.view).id = id.into();
        self
    }

    fn with_view(&self, view: View) -> Self {
        Self {
            view: Arc::new(view),
            ..self.clone()
        }
    }

    /// The text for the system prompt: the instructions of each source that has a loaded tool,
    /// which are those of MCP servers and the list of skills. It is `None` if there are none.
    pub fn instructions(&self) -> Option<String> {
        let parts = self.instructions_by_source().into_iter();
        let parts: Vec<String> = parts.map(|(_, text)| text).collect();
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    /// Waits until every source has loaded or failed, and until each change that a source has
    /// announced is in the list.
    ///
    /// You need it after a build [in the background](ToolkitBuilder::in_background), and for the
    /// servers that a [reload](Self::reload) starts. It does not wait for a failed source to recover.
    pub async fn ready(&self) {
        join_all(self.sources().iter().map(|source| source.settled())).await;
        // Now that all tools are known, this logs each switch that names none of them.
        self.unknown_ids();
    }

    /// Closes every source, for all clones and views. Later calls fail with
    /// [`Closed`](ErrorKind::Closed). Closing twice is harmless.
    ///
    /// # Errors
    ///
    /// That of the first source which fails to close. The others close all the same.
    pub async fn close(&self) -> Result<(), Error> {
        if !self.view.filters.is_empty() || self.view.caller.is_some() || self.view.is_for_pages {
            return Ok(());
        }
        self.shared.closed.cancel();
        drop(self.shared.changing.lock().await);
        let mut sources = self.shared.set.sources().to_vec();
        sources.extend(self.shared.retired.lock().iter().cloned());
        let closed = join_all(sources.iter().map(|source| source.close())).await;
        self.shared.callers.clear();
        closed.into_iter().collect()
    }

    /// Callers with no source of their own share the toolkit's merged list, and its search index.
    fn with_sources<T>(&self, read: impl FnOnce(&SourceSet) -> T) -> T {
        match self.caller_sources().filter(|it| it.has_own) {
            Some(caller) => read(&caller.set),
            None => read(&self.shared.set),
        }
    }

    fn sources(&self) -> Sources {
        self.with_sources(SourceSet::sources)
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.with_sources(SourceSet::snapshot)
    }

    /// Waits for the caller's own sources, and briefly for each change that has been announced.
    async fn caught_up(&self) {
        if self.has_own_sources() {
            Box::pin(self.own_sources_loaded(None)).await;
        }
        for source in &*self.sources() {
            if let Some(since) = source.changing_since() {
                let settled = Box::pin(source.settled());
                let _ = tokio::time::timeout_at(since + MAX_CHANGE_WAIT, settled).await;
            }
        }
    }
}

impl fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolkit")
            .field("sources", &self.source_ids())
            .finish_non_exhaustive()
    }
}
