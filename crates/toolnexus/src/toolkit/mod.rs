//! Many sources as one.

mod library;
mod member;
mod merge;
mod roster;
mod task;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::sync::OnceCell;
use toolnexus_core::{
    CancellationToken, Changes, Context, Error, Guards, Handler, Library, Notice, Report, SourceId,
    Status, Tool, ToolResult, ToolSource, ToolSourceExt, async_trait,
};

use self::library::Libraries;
pub(crate) use self::member::{Kind, Member};
use self::roster::Roster;
use self::task::OwnedTask;
use crate::ToolkitBuilder;

/// One list of tools from many sources, with the [`Guards`] around every call.
///
/// The list follows its sources as they change. Its order is the same on every run, whichever
/// server connects first. A toolkit is a [`ToolSource`] itself, and is cheap to clone. Dropping the
/// last clone kills every child process, and [`close`](Self::close) asks them to leave first.
#[derive(Clone)]
pub struct Toolkit(Arc<Inner>);

struct Inner {
    roster: Arc<Roster>,
    notices: Vec<Notice>,
    closing: OnceCell<Result<(), Error>>,
    _followers: Vec<OwnedTask>,
}

/// What the builder has settled.
pub(crate) struct Plan {
    /// In order of precedence.
    pub(crate) members: Vec<Member>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) guards: Guards,
    pub(crate) disabled: HashSet<String>,
    pub(crate) cancel_signal: CancellationToken,
}

impl Toolkit {
    /// A builder with no sources yet, but for the built-ins if they are compiled in.
    pub fn builder() -> ToolkitBuilder {
        ToolkitBuilder::default()
    }

    pub(crate) fn start(plan: Plan) -> Self {
        let roster = Arc::new(Roster::new(plan.members, plan.guards, plan.disabled));
        let follow = |index: usize| {
            let (roster, cancel_signal) = (Arc::clone(&roster), plan.cancel_signal.clone());
            OwnedTask::spawn(async move {
                let follow = roster.follow(&roster.members[index], &cancel_signal);
                roster.closed.run_until_cancelled(follow).await;
            })
        };
        Self(Arc::new(Inner {
            _followers: (0..roster.members.len()).map(follow).collect(),
            roster,
            notices: plan.notices,
            closing: OnceCell::new(),
        }))
    }

    /// The tools as they are now. Calling one directly still goes through the guards.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.0.roster.snapshot().tools.clone()
    }

    /// The tool of this name.
    pub fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.0.roster.snapshot().get(name)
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

    /// The text that tells a model which skills there are. Empty if there are none, or if the
    /// `skill` tool is disabled.
    pub fn skills_prompt(&self) -> String {
        let mut skills = self
            .offering()
            .filter(|source| source.id().as_str() == "skills");
        skills
            .find_map(|source| source.instructions())
            .unwrap_or_default()
    }

    /// The text for the system prompt from all sources: servers' instructions, and the skills.
    pub fn instructions(&self) -> Option<String> {
        let parts: Vec<String> = self
            .offering()
            .filter_map(|source| source.instructions())
            .collect();
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    /// The status of each MCP server, by its name.
    pub fn mcp_status(&self) -> BTreeMap<String, Status> {
        let servers = self
            .0
            .roster
            .members
            .iter()
            .filter(|member| member.source.id().kind() == "mcp");
        let status = |member: &Member| {
            (
                member.source.id().name().to_owned(),
                member.report().status().clone(),
            )
        };
        servers.map(status).collect()
    }

    /// How each source is doing, and what was left out and why.
    pub fn report(&self) -> Report {
        let status = if self.0.roster.closed.is_cancelled() {
            Status::Closed
        } else {
            Status::Ready
        };
        Report::new(self.id().clone(), status)
            .with_notices(self.0.notices.iter().cloned())
            .with_sources(self.0.roster.reports())
    }

    /// Waits until every source has loaded or failed. Only a toolkit that was built
    /// [in the background](ToolkitBuilder::in_background) has to wait.
    pub async fn ready(&self) {
        let loads = self.0.roster.members.iter().map(Member::loaded);
        self.0
            .roster
            .closed
            .run_until_cancelled(join_all(loads))
            .await;
    }

    /// Closes every source, for all clones. Closing twice is harmless.
    ///
    /// # Errors
    ///
    /// That of the first source which fails to close. The others close all the same.
    pub async fn close(&self) -> Result<(), Error> {
        let close = || async {
            self.0.roster.closed.cancel();
            join_all(self.sources().map(|source| source.close()))
                .await
                .into_iter()
                .collect()
        };
        self.0.closing.get_or_init(close).await.clone()
    }

    /// The source with this id, as the type that it has.
    ///
    /// An MCP server is an `McpSource`, which can sign in, and `skills` is a `SkillsSource`, which
    /// has the inventory.
    pub fn source<S: ToolSource + 'static>(&self, id: &str) -> Option<&S> {
        let mut members = self.0.roster.members.iter();
        members
            .find(|member| member.source.id().as_str() == id)?
            .concrete
            .downcast_ref()
    }

    fn sources(&self) -> impl Iterator<Item = &Arc<dyn ToolSource>> {
        self.0.roster.members.iter().map(|member| &member.source)
    }

    /// The sources, but for those whose tools are all left out: their text would mislead a model.
    fn offering(&self) -> impl Iterator<Item = &Arc<dyn ToolSource>> {
        let snapshot = self.0.roster.snapshot();
        let members = self.0.roster.members.iter().enumerate();
        let offering = members
            .filter(move |(index, member)| snapshot.count(*index) > 0 || member.tools().is_empty());
        offering.map(|(_, member)| &member.source)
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
        self.0.roster.resolve(name).await
    }

    fn instructions(&self) -> Option<String> {
        Self::instructions(self)
    }

    fn changes(&self) -> Option<Changes> {
        Some(self.0.roster.changes.subscribe())
    }

    fn report(&self) -> Report {
        Self::report(self)
    }

    fn library(&self) -> Option<Arc<dyn Library>> {
        let libraries: Vec<_> = self
            .sources()
            .filter_map(|source| source.library())
            .collect();
        (!libraries.is_empty()).then(|| Arc::new(Libraries(libraries)) as _)
    }

    async fn close(&self) -> Result<(), Error> {
        Self::close(self).await
    }
}

impl fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources: Vec<_> = self.sources().map(|source| source.id().as_str()).collect();
        f.debug_struct("Toolkit")
            .field("sources", &sources)
            .finish()
    }
}
