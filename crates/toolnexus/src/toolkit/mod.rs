//! Many sources as one.
//!
//! Each source is `managed` by a task that keeps its list up to date. The `source_set` merges those
//! lists, and the `rule_store` holds the switches. A `view` puts the two together for one agent,
//! and `callers` holds the sources that differ from one caller to the next.

mod callers;
mod command;
mod discover;
mod library;
mod managed;
mod merge;
mod prepare;
mod progress;
mod report;
mod resolve;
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
    CancellationToken, Changes, Context, Embedder, Error, ErrorKind, Guards, Handler, Library,
    LoadPolicy, Notice, Report, SourceId, Tool, ToolResult, ToolSource, ToolSourceExt, ToolSpec,
    async_trait,
};
use toolnexus_search::Embeddings;

use self::callers::{Answers, CallerSources, Callers};
use self::library::Libraries;
pub(crate) use self::managed::{NewSource, Rank};
use self::managed::{RunningSource, Start};
use self::merge::Snapshot;
use self::resolve::Purpose;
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
/// A toolkit is a [`ToolSource`] itself, so you can hand it to a model or serve it over MCP. It is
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
    rules: RuleStore,
    guards: Guards,
    caller_filter: Option<Box<CallerFilter>>,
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
    pub(crate) scope_files: BTreeMap<Scope, PathBuf>,
    pub(crate) caller_filter: Option<Box<CallerFilter>>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(crate) prompt_budget: Option<usize>,
    pub(crate) cancel_signal: CancellationToken,
}

impl Shared {
    fn start(&self) -> Start {
        Start {
            guards: self.guards.clone(),
            version: Arc::clone(&self.set.version),
            runtime: self.runtime.clone(),
            watches: self.watches,
            cancel_signal: CancellationToken::new(),
            closing: Vec::new(),
        }
    }

    fn sources_of(&self, caller: &Context, answers: Answers) -> Arc<CallerSources> {
        self.callers
            .sources(caller, answers, (&self.set, self.start()))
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
            rules: RuleStore::new(settings.rules, settings.scope_files, changes),
            guards: settings.guards,
            caller_filter: settings.caller_filter,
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

    /// The toolkit as one caller sees it: its tools, instructions, prompts and resources.
    ///
    /// Each call through it is made as that caller, with the extensions of `cx`. It cannot switch,
    /// add, remove or close anything, so it is safe to hand to code that acts for a user. Its first
    /// list loads the caller's own sources, and waits for them.
    ///
    /// You need this only to list. A call, a run of the model loop and a served request each find
    /// their caller's view by themselves.
    ///
    /// ```
    /// use toolnexus::{Arguments, Context, FnTool, ToolSource, Toolkit};
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let toolkit = Toolkit::builder()
    ///     .builtins(false)
    ///     .extra_tools([FnTool::new("deploy", "Deploys.", |_: Arguments| "done")])
    ///     .caller_filter(|cx, _tool| cx.caller() == Some("ada"))
    ///     .build()
    ///     .await?;
    /// let seen_by = |name| toolkit.caller_view(&Context::new().with_caller(name));
    /// assert_eq!(seen_by("ada").tools().await?.len(), 1);
    /// assert_eq!(seen_by("bob").tools().await?.len(), 0);
    /// # Ok(()) }
    /// ```
    pub fn caller_view(&self, cx: &Context) -> Arc<dyn ToolSource> {
        Arc::new(self.with_caller(cx, Answers::ask(&self.shared.set, cx)))
    }

    fn with_caller(&self, cx: &Context, answers: Answers) -> Self {
        let sources = self.shared.sources_of(cx, answers);
        Self {
            shared: Arc::clone(&self.shared),
            view: Arc::new(self.view.for_caller(cx)),
            caller_sources: Some(Arc::new(Mutex::new(Some(sources)))),
        }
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
        if !self.view.filters.is_empty() || self.view.caller.is_some() {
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

    /// In a view for one caller, that caller's sources. They are made anew when the toolkit's change.
    fn caller_sources(&self) -> Option<Arc<CallerSources>> {
        let (known, caller) = (self.caller_sources.as_ref()?, self.view.caller.as_ref()?);
        let (shared, mut known) = (&self.shared, known.lock());
        known.take_if(|it| !it.is_made_from(&shared.set.sources()));
        let make = || shared.sources_of(caller, Answers::ask(&shared.set, caller));
        Some(Arc::clone(known.get_or_insert_with(make)))
    }

    fn with_sources<T>(&self, read: impl FnOnce(&SourceSet) -> T) -> T {
        match self.caller_sources() {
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

    /// Waits for the first load of the caller's own sources. For a call to the tool `name`, it
    /// leaves out the servers that this name does not belong to, since they may be slow.
    async fn own_sources_loaded(&self, name: Option<&str>) {
        let mut own = self.caller_sources().map(|it| it.own()).unwrap_or_default();
        own.retain(|it| {
            let matters = |name| !it.policy.is_server() || it.new.source.claims_tool(name);
            !it.is_loaded() && name.is_none_or(matters)
        });
        join_all(own.iter().map(|source| source.settled())).await;
    }

    /// Waits for the caller's own sources, and briefly for each change that has been announced.
    async fn caught_up(&self) {
        if self.view.caller.is_some() {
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

#[async_trait]
impl ToolSource for Toolkit {
    fn id(&self) -> &SourceId {
        &self.view.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        self.caught_up().await;
        Ok(self.loaded_tools())
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        self.resolve_for(Purpose::Call, name).await
    }

    fn instructions(&self) -> Option<String> {
        Self::instructions(self)
    }

    fn changes(&self) -> Option<Changes> {
        let shared = self.shared.set.version.changes.subscribe();
        Some(match self.caller_sources() {
            Some(caller) => shared.merge(caller.set.version.changes.subscribe()),
            None => shared,
        })
    }

    fn report(&self) -> Report {
        Self::report(self)
    }

    /// It leaves out a source that is switched off or ruled out as a whole.
    fn library(&self) -> Option<Arc<dyn Library>> {
        let (rules, sources) = (self.shared.rules.get(), self.sources());
        let is_on = |it: &&Arc<RunningSource>| !rules.decide("", it.id(), false).is_ruled_out();
        let libraries = sources
            .iter()
            .filter(is_on)
            .filter_map(|it| it.serving().library());
        let libraries = Libraries {
            all: libraries.collect(),
            caller: self.view.caller.clone().unwrap_or_default(),
        };
        (!libraries.all.is_empty()).then(|| Arc::new(libraries) as _)
    }

    fn load_policy(&self) -> LoadPolicy {
        // Each of its sources has a limit of its own.
        LoadPolicy::new().with_timeout(None)
    }

    async fn reload_tools(&self) -> Result<(), Error> {
        match self.view.caller {
            Some(_) => Ok(()),
            None => self.reload().await,
        }
    }

    /// It is `None` if neither a source nor a [filter](ToolkitBuilder::caller_filter) depends on
    /// the caller. [`Toolkit::caller_view`] always gives a view.
    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        if self.view.caller.is_some() {
            return None;
        }
        let answers = Answers::ask(&self.shared.set, cx);
        let differs = !answers.is_empty() || self.shared.caller_filter.is_some();
        differs.then(|| Arc::new(self.with_caller(cx, answers)) as _)
    }

    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        let mut view = self.view.fork();
        view.is_fixed = true;
        Some(Arc::new(self.with_view(view)))
    }

    /// An inner call reaches each tool that is not off, whether or not it is loaded.
    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::new(self.downgrade()))
    }

    async fn close(&self) -> Result<(), Error> {
        Self::close(self).await
    }
}

impl fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolkit")
            .field("sources", &self.source_ids())
            .finish_non_exhaustive()
    }
}
