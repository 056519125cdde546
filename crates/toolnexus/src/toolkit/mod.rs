//! Many sources as one. The `roster` merges its `member`s, the `board` holds the switches, and a
//! `view` puts the two together for one agent.

mod board;
mod command;
mod discover;
mod library;
mod member;
mod merge;
mod roster;
mod sources;
mod switching;
mod task;
mod view;
mod watch;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;
use toolnexus_core::{
    CancellationToken, ChangeNotifier, Changes, Context, Embedder, Error, Guards, Handler, Library,
    Notice, NoticeKind, Report, SourceId, Status, Tool, ToolResult, ToolSource, ToolSourceExt,
    async_trait,
};

use self::board::Board;
use self::library::Libraries;
pub(crate) use self::member::Member;
use self::roster::Roster;
pub use self::switching::Availability;
use self::task::OwnedTask;
use self::view::{Shared, View};
pub(crate) use self::watch::Stamps;
use crate::availability::{Rules, Scope, State};
use crate::search::{Dense, Matches};
use crate::wiring::{Wired, Wiring};
use crate::{ToolFilter, ToolkitBuilder};

/// One list of tools from many sources, with the [`Guards`] around every call.
///
/// The list follows its sources as they change. Its order is the same on every run, whichever
/// server connects first. A toolkit is a [`ToolSource`] itself, and is cheap to clone. Dropping the
/// last clone or view kills every child process, and [`close`](Self::close) asks them to leave first.
#[derive(Clone)]
pub struct Toolkit {
    owner: Arc<Owner>,
    view: Arc<View>,
}

/// Keeps the sources running. Only toolkits hold it, so it goes with the last of them.
struct Owner {
    shared: Arc<Shared>,
    wiring: Arc<Wiring>,
    notices: Mutex<Vec<Notice>>,
    followers: Mutex<Vec<(Arc<Member>, OwnedTask)>>,
    turn: tokio::sync::Mutex<()>,
    closing: OnceCell<Result<(), Error>>,
}

/// What the builder has settled, beside the sources.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) guards: Guards,
    pub(crate) rules: Rules,
    pub(crate) scope_files: BTreeMap<Scope, PathBuf>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(crate) skills_budget: Option<usize>,
    pub(crate) cancel_signal: CancellationToken,
}

impl Toolkit {
    /// A builder with no sources yet, but for the built-ins if they are compiled in.
    pub fn builder() -> ToolkitBuilder {
        ToolkitBuilder::default()
    }

    /// With `stamps`, it follows the files from the state that they show.
    pub(crate) async fn start(
        plan: Plan,
        wiring: Wiring,
        wired: Wired,
        stamps: Option<Stamps>,
    ) -> Self {
        let changes = ChangeNotifier::new();
        let shared = Arc::new(Shared {
            roster: Roster::new(plan.guards, changes.clone()),
            board: Board::new(plan.rules, plan.scope_files, changes),
            dense: plan.embedder.map(Dense::new),
            skills_budget: plan.skills_budget.unwrap_or(16 << 10),
        });
        shared.board.read_files().await;
        shared
            .roster
            .change_members(|members| members.extend(wired.members.into_iter().map(Arc::new)));
        let view = View::new(&shared, Vec::new(), false);
        let owner = Arc::new(Owner {
            shared,
            wiring: Arc::new(wiring),
            notices: Mutex::new(wired.notices),
            followers: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            closing: OnceCell::new(),
        });
        for member in owner.shared.roster.members() {
            owner.follow(&member, plan.cancel_signal.clone());
        }
        if let Some(stamps) = stamps {
            tokio::spawn(watch::run(Arc::downgrade(&owner), stamps));
        }
        Self { owner, view }
    }

    /// The tools that are loaded now. Calling one directly still goes through the guards, though
    /// not past the switches again.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.view.tools()
    }

    /// The loaded tool of this name.
    pub fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.view.look_up(name, State::Loaded)?.ok()
    }

    /// Calls a tool and waits for its result.
    ///
    /// # Errors
    ///
    /// If it could not run. A tool that ran and failed gives `Ok` with
    /// [`is_error`](ToolResult::is_error).
    pub async fn execute(
        &self,
        name: &str,
        args: impl Into<Value> + Send,
    ) -> Result<ToolResult, Error> {
        ToolSourceExt::execute(self, name, args).await
    }

    /// [`execute`](Self::execute), with a caller, cancellation, progress or a way to answer.
    pub async fn execute_with(
        &self,
        name: &str,
        args: impl Into<Value> + Send,
        cx: Context,
    ) -> Result<ToolResult, Error> {
        ToolSourceExt::execute_with(self, name, args, cx).await
    }

    /// Prepares a call whose questions you answer step by step.
    pub async fn handler(&self, name: &str) -> Result<Handler, Error> {
        ToolSourceExt::handler(self, name).await
    }

    /// [`handler`](Self::handler), with a caller, cancellation or progress.
    pub async fn handler_with(&self, name: &str, cx: Context) -> Result<Handler, Error> {
        ToolSourceExt::handler_with(self, name, cx).await
    }

    /// The tools and skills that fit a query best, of those that are not off.
    pub async fn search(&self, query: &str, limit: usize) -> Matches {
        self.view.search(query, limit).await
    }

    /// One agent's part of this toolkit, over the same connections and switches.
    ///
    /// It has only the tools that `filter` and this toolkit's own filters keep, and it has its own
    /// mounts. Closing it closes nothing.
    pub fn view(&self, filter: ToolFilter) -> Self {
        self.with_view(
            self.view.filters.iter().cloned().chain([filter]).collect(),
            self.view.is_fixed,
        )
    }

    fn with_view(&self, filters: Vec<ToolFilter>, is_fixed: bool) -> Self {
        Self {
            owner: Arc::clone(&self.owner),
            view: View::new(&self.owner.shared, filters, is_fixed),
        }
    }

    /// The text that tells a model which skills there are. Empty if there are none, or if the
    /// `skill` tool is not loaded.
    pub fn skills_prompt(&self) -> String {
        let skills = self
            .view
            .instructions()
            .into_iter()
            .find(|(source, _)| source.as_str() == "skills");
        skills.map(|(_, text)| text).unwrap_or_default()
    }

    /// The text for the system prompt from all sources that have a loaded tool: servers'
    /// instructions, and the skills.
    pub fn instructions(&self) -> Option<String> {
        let parts: Vec<String> = self
            .view
            .instructions()
            .into_iter()
            .map(|(_, text)| text)
            .collect();
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    /// The status of each MCP server, by its name.
    pub fn mcp_status(&self) -> BTreeMap<String, Status> {
        let servers = self
            .shared()
            .roster
            .members()
            .into_iter()
            .filter(|member| member.id().kind() == "mcp");
        servers
            .map(|member| {
                (
                    member.id().name().to_owned(),
                    member.report().status().clone(),
                )
            })
            .collect()
    }

    /// How each source is doing, and what was left out and why.
    pub fn report(&self) -> Report {
        let Shared { roster, board, .. } = self.shared();
        let (rules, merged) = (board.rules(), roster.preview());
        let mut counts: BTreeMap<&SourceId, usize> = BTreeMap::new();
        for (entry, verdict) in self.view.verdicts(&rules, &merged) {
            *counts.entry(&entry.source).or_default() += usize::from(verdict.state != State::Off);
        }
        let source = |member: &Arc<Member>| {
            let losers = merged
                .losers
                .iter()
                .filter(|loser| *loser.source == *member.id());
            let shadowed = losers.map(|loser| {
                format!(
                    "`{}` is left out: {} has a tool of that name",
                    loser.name, loser.lost_to
                )
            });
            let report = member
                .report()
                .with_tool_count(counts.get(member.id()).copied().unwrap_or_default());
            report.with_notices(shadowed.map(|message| Notice::new(NoticeKind::Shadowed, message)))
        };
        let status = if roster.closed.is_cancelled() {
            Status::Closed
        } else {
            Status::Ready
        };
        let notices: Vec<Notice> = self
            .owner
            .notices
            .lock()
            .iter()
            .chain(board.broken.lock().values())
            .cloned()
            .collect();
        Report::new(self.id().clone(), status)
            .with_notices(notices)
            .with_notices(self.unknown_ids().into_iter().map(|(_, notice)| notice))
            .with_sources(roster.members().iter().map(source))
    }

    /// Waits until every source has loaded or failed. Only a toolkit that was built
    /// [in the background](ToolkitBuilder::in_background), or reloaded, has to wait.
    pub async fn ready(&self) {
        join_all(
            self.shared()
                .roster
                .members()
                .iter()
                .map(|member| member.loaded()),
        )
        .await;
        // Only now can the log be told that an id stands for nothing.
        self.unknown_ids();
    }

    /// Closes every source, for all clones and views. Closing twice is harmless.
    ///
    /// # Errors
    ///
    /// That of the first source which fails to close. The others close all the same.
    pub async fn close(&self) -> Result<(), Error> {
        if !self.view.filters.is_empty() {
            return Ok(());
        }
        let close = || async {
            self.shared().roster.closed.cancel();
            let _turn = self.owner.turn.lock().await;
            self.owner.dismiss(&self.shared().roster.members()).await
        };
        self.owner.closing.get_or_init(close).await.clone()
    }

    fn shared(&self) -> &Shared {
        &self.owner.shared
    }
}

#[async_trait]
impl ToolSource for Toolkit {
    fn id(&self) -> &SourceId {
        const { &SourceId::from_static("toolkit") }
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        Ok(Self::tools(self))
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        self.view.resolve(name, State::Loaded).await
    }

    fn instructions(&self) -> Option<String> {
        Self::instructions(self)
    }

    fn changes(&self) -> Option<Changes> {
        Some(self.shared().roster.changes.subscribe())
    }

    fn report(&self) -> Report {
        Self::report(self)
    }

    /// It leaves out a source that the floor or a switch turns off as a whole.
    fn library(&self) -> Option<Arc<dyn Library>> {
        let (rules, members) = (self.shared().board.rules(), self.shared().roster.members());
        let is_on = |member: &&Arc<Member>| !rules.decide("", member.id(), false).is_ruled_out();
        let libraries: Vec<_> = members
            .iter()
            .filter(is_on)
            .filter_map(|member| member.source.library())
            .collect();
        (!libraries.is_empty()).then(|| Arc::new(Libraries(libraries)) as _)
    }

    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::new(self.with_view(self.view.filters.clone(), true)))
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
