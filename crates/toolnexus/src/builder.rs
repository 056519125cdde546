use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use toolnexus_core::{
    Answer, Approval, Call, CancellationToken, Embedder, Error, ErrorKind, Request, Tool, ToolList,
    ToolResult, ToolSource,
};

use crate::toolkit::{Member, Plan, Stamps};
use crate::wiring::{Kind, Wiring};
use crate::{Preset, Scope, Switches, Toolkit};

/// How long a cancelled build lets its sources close, before it drops and so kills them.
const CANCEL_GRACE: Duration = Duration::from_millis(250);

/// Says what goes into a [`Toolkit`]. Every option may be left out, and most may be repeated.
///
/// Where two tools have one name, the first wins, in this order: MCP servers in the order of their
/// configs, skills, agents, OpenAPI documents, scripts, custom sources, extra tools, built-ins. The
/// [report](Toolkit::report) names each loser.
#[derive(Default)]
#[must_use = "a builder does nothing until `build` is awaited"]
pub struct ToolkitBuilder {
    pub(crate) wiring: Wiring,
    sources: Vec<Member>,
    extra_tools: Vec<Arc<dyn Tool>>,
    plan: Plan,
    can_ask: bool,
    watch: bool,
    in_background: bool,
}

impl ToolkitBuilder {
    /// Adds your own tools, as the source `extra`. One with a built-in's name replaces it.
    pub fn extra_tools(mut self, tools: impl IntoIterator<Item: Tool + 'static>) -> Self {
        self.extra_tools
            .extend(tools.into_iter().map(|tool| Arc::new(tool) as _));
        self
    }

    /// Adds a source of your own. It gets a minute to list its tools, and the toolkit closes it.
    pub fn source(mut self, source: impl ToolSource + 'static) -> Self {
        self.sources.push(Member::new(source, Kind::Custom));
        self
    }

    /// Drops tools by the name that a model would see, from any source. An unknown name is harmless.
    /// It is part of the floor, so no switch brings them back.
    pub fn disable_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.plan
            .rules
            .disabled
            .extend(names.into_iter().map(Into::into));
        self
    }

    /// Rules out a tool, group, source or kind, and tells why. This is the floor: no switch
    /// overrides it.
    pub fn forbid(mut self, id: impl Into<String>, reason: impl Into<String>) -> Self {
        self.plan.rules.floor.insert(id.into(), reason.into());
        self
    }

    /// Names a group of tools, sources or kinds, to be switched as one.
    pub fn group(
        mut self,
        name: impl Into<String>,
        ids: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        self.plan
            .rules
            .groups
            .entry(name.into())
            .or_default()
            .extend(ids.into_iter().map(Into::into));
        self
    }

    /// Sets what becomes of a tool that no switch mentions.
    pub fn preset(mut self, preset: Preset) -> Self {
        self.plan.rules.preset = preset;
        self
    }

    /// Gives a scope its first value.
    pub fn scope(mut self, scope: Scope, switches: Switches) -> Self {
        self.plan.rules.scopes.insert(scope, switches);
        self
    }

    /// Keeps a scope in a TOML file, which need not exist. Without this, no file is read.
    pub fn scope_file(mut self, scope: Scope, file: impl Into<PathBuf>) -> Self {
        self.plan
            .scope_files
            .insert(scope, toolnexus_io::home::expand(file.into()));
        self
    }

    /// [Reloads](Toolkit::reload) by itself when a scope file, a config file or a skill changes.
    pub fn watch(mut self, watch: bool) -> Self {
        self.watch = watch;
        self
    }

    /// Makes search go by meaning as well as by words.
    pub fn embedder(mut self, embedder: impl Embedder + 'static) -> Self {
        self.plan.embedder = Some(Arc::new(embedder));
        self
    }

    /// Sets the size past which the skills prompt points to search, in place of a list. It holds
    /// under [`Preset::Discover`], and is 16 KiB by default.
    pub fn skills_prompt_budget(mut self, bytes: usize) -> Self {
        self.plan.skills_budget = Some(bytes);
        self
    }

    /// Answers each question that a call has for a person.
    ///
    /// Without it, a call can ask only through a [`Handler`](crate::Handler), or through the
    /// `wait_for` of its [`Context`](crate::Context).
    pub fn wait_for<F>(mut self, wait_for: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.plan.guards = self.plan.guards.wait_for(wait_for);
        self.can_ask = true;
        self
    }

    /// Adds a hook around every call. See [`Guards::around`](crate::Guards::around).
    pub fn around<F>(mut self, hook: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ToolResult, Error>> + Send + 'static,
    {
        self.plan.guards = self.plan.guards.around(hook);
        self
    }

    /// Sets who decides whether a call may run. By default every call may.
    pub fn approval(mut self, approval: Approval) -> Self {
        self.plan.guards = self.plan.guards.approval(approval);
        self
    }

    /// Sets how long a call may go without progress, if its tool does not say. The default is five
    /// minutes. An MCP tool has the `timeout` of its entry.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.plan.guards = self.plan.guards.timeout(timeout);
        self
    }

    /// Sets how far progress can extend a call. The default is an hour.
    pub fn timeout_ceiling(mut self, ceiling: Duration) -> Self {
        self.plan.guards = self.plan.guards.timeout_ceiling(ceiling);
        self
    }

    /// Ends the loading when `token` is cancelled, and leaves no child process of it behind.
    ///
    /// [`build`](Self::build) then fails with [`Cancelled`](ErrorKind::Cancelled).
    /// [In the background](Self::in_background), each source that is still loading fails.
    pub fn cancel_signal(mut self, token: CancellationToken) -> Self {
        self.plan.cancel_signal = token;
        self
    }

    /// Lets [`build`](Self::build) return at once. Sources join as they load, a call waits for its
    /// tool, and [`Toolkit::ready`] waits for all.
    pub fn in_background(mut self, in_background: bool) -> Self {
        self.in_background = in_background;
        self
    }

    /// Loads all sources in parallel. One that fails is in the [report](Toolkit::report), and
    /// harms no other.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig) for a config that is missing or is not a config,
    /// or a root of the built-ins that is missing, and [`Cancelled`](ErrorKind::Cancelled).
    pub async fn build(self) -> Result<Toolkit, Error> {
        let cancelled = || Error::new(ErrorKind::Cancelled, "loading the tools was cancelled");
        let (cancel_signal, wiring) = (
            self.plan.cancel_signal.clone(),
            self.wiring.settled(self.can_ask),
        );
        let read = async {
            // Before the files are read, so that no change falls in between.
            let stamps = OptionFuture::from(
                self.watch
                    .then(|| Stamps::take(&wiring, self.plan.scope_files.values())),
            )
            .await;
            wiring.wire().await.map(|wired| (wired, stamps))
        };
        let (mut wired, stamps) = cancel_signal
            .run_until_cancelled(read)
            .await
            .ok_or_else(cancelled)??;
        if !self.extra_tools.is_empty() {
            wired.add(ToolList::new("extra", self.extra_tools), Kind::Extra, None);
        }
        wired.members.extend(self.sources);
        let mut ids = HashSet::new();
        if let Some(twice) = wired
            .members
            .iter()
            .find(|member| !ids.insert(member.source.id()))
        {
            return Err(Error::invalid_config(format!(
                "there are two sources called `{}`",
                twice.source.id()
            )));
        }

        let toolkit = Toolkit::start(self.plan, wiring, wired, stamps).await;
        if !self.in_background {
            toolkit.ready().await;
            if cancel_signal.is_cancelled() {
                drop(tokio::time::timeout(CANCEL_GRACE, toolkit.close()).await);
                return Err(cancelled());
            }
        }
        Ok(toolkit)
    }
}

impl fmt::Debug for ToolkitBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolkitBuilder")
            .field("extra_tools", &self.extra_tools)
            .finish_non_exhaustive()
    }
}
