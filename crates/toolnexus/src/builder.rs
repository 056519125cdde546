use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use toolnexus_core::{
    Answer, Approval, Call, CancellationToken, Context, Embedder, Error, ErrorKind, Request, Tool,
    ToolResult, ToolSource, ToolSpec,
};

use crate::toolkit::{ActiveLock, NewSource, Rank, Settings, Watched};
use crate::wiring::Wiring;
use crate::{Preset, Scope, Switches, Toolkit};

/// How long a cancelled build waits for its sources to close. After that it drops them, which kills
/// their processes.
const CANCEL_GRACE: Duration = Duration::from_millis(250);

/// Configures and builds a [`Toolkit`]. Every option may be left out, and most may be repeated.
///
/// The methods for a kind of source, such as `mcp_config` and `skills_dir`, come with that kind's
/// Cargo feature.
///
/// Where two tools have one name, the first wins, in this order: MCP servers in the order of their
/// configs, skills, agents, OpenAPI documents, scripts, each [`source`](Self::source), the
/// [extra tools](Self::extra_tools), and the built-ins. The [report](Toolkit::report) names each
/// tool that is left out.
///
/// ```
/// use std::time::Duration;
/// use toolnexus::{Approval, Arguments, FnTool, Toolkit};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let toolkit = Toolkit::builder()
///     .builtins(false)
///     .extra_tools([FnTool::new("roll", "Rolls a die.", |_: Arguments| 4)])
///     .approval(Approval::ask_unless_read_only())
///     .timeout(Duration::from_secs(30))
///     .build()
///     .await?;
/// assert!(toolkit.report().problems().is_empty());
/// # Ok(()) }
/// ```
#[derive(Default)]
#[must_use = "a builder does nothing until `build` is awaited"]
pub struct ToolkitBuilder {
    pub(crate) wiring: Wiring,
    sources: Vec<NewSource>,
    extra_tools: Vec<Arc<dyn Tool>>,
    pub(crate) settings: Settings,
    lock_file: Option<PathBuf>,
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

    /// Adds any source: one of your own, one of ours that you have set up yourself, or another toolkit.
    ///
    /// The toolkit treats it like every other. It waits for it as its
    /// [`load_policy`](ToolSource::load_policy) says, tries it again if it fails, follows its
    /// changes, reloads it and closes it. Its id must be unique, or [`build`](Self::build) fails.
    /// Your own `BuiltinsSource` takes the place of the default one.
    pub fn source(mut self, source: impl ToolSource + 'static) -> Self {
        self.sources
            .push(NewSource::new(Arc::new(source), Rank::Added));
        self
    }

    /// Drops tools by the name that a model would see, from any source. An unknown name is harmless.
    /// No switch can bring them back.
    pub fn disable_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings
            .rules
            .disabled
            .extend(names.into_iter().map(Into::into));
        self
    }

    /// Turns off a tool, a group, a source or a kind of source for good: no switch can turn it back
    /// on. If a model calls it anyway, the model is told `reason`.
    pub fn forbid(mut self, id: impl Into<String>, reason: impl Into<String>) -> Self {
        self.settings
            .rules
            .forbidden
            .insert(id.into(), reason.into());
        self
    }

    /// Decides which tools each caller has. By default all callers have all tools.
    ///
    /// A tool for which `filter` returns `false` does not exist for that caller: it is not listed,
    /// found, suggested or called, by another tool either. Where there is no context, as in
    /// [`Toolkit::tools`], the filter gets an empty one. It runs for each tool of each list, so it
    /// must be quick. A second call replaces the first filter. Prompts and resources are not filtered.
    ///
    /// ```
    /// use toolnexus::Toolkit;
    ///
    /// struct Admin;
    ///
    /// let builder = Toolkit::builder()
    ///     .caller_filter(|cx, tool| tool.hints().is_read_only() || cx.extension::<Admin>().is_some());
    /// ```
    pub fn caller_filter(
        mut self,
        filter: impl Fn(&Context, &ToolSpec) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.settings.caller_filter = Some(Box::new(filter));
        self
    }

    /// Defines a group of tools, sources or kinds of source, which you can then switch or forbid by
    /// its name. Using a name again adds to that group.
    pub fn group(
        mut self,
        name: impl Into<String>,
        ids: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        self.settings
            .rules
            .groups
            .entry(name.into())
            .or_default()
            .extend(ids.into_iter().map(Into::into));
        self
    }

    /// Sets the state of each tool that no switch mentions. By default every such tool is loaded.
    pub fn preset(mut self, preset: Preset) -> Self {
        self.settings.rules.preset = preset;
        self
    }

    /// Sets the switches that a scope starts with. By default it has none. A scope that has a
    /// [file](Self::scope_file) gets the file's instead.
    pub fn scope(mut self, scope: Scope, switches: Switches) -> Self {
        self.settings.rules.scopes.insert(scope, switches);
        self
    }

    /// Keeps a scope in a TOML file, which need not exist. Without this, no file is read.
    pub fn scope_file(mut self, scope: Scope, file: impl Into<PathBuf>) -> Self {
        self.settings
            .scope_files
            .insert(scope, toolnexus_io::home::expand(file.into()));
        self
    }

    /// Turns off each tool that is new or has changed since [`Toolkit::write_lock`] wrote this file.
    /// Instructions that have changed are left out too. By default there is no lock.
    ///
    /// No switch can turn such a tool on. An MCP tool is checked again just before each call is sent,
    /// against the list of the running server. A [reload](Toolkit::reload) reads the file again.
    pub fn lock_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.lock_file = Some(toolnexus_io::home::expand(file.into()));
        self
    }

    /// Follows the files that the toolkit was built from, by looking at them twice a second. It is
    /// off by default.
    ///
    /// A changed scope file, lock file, config, skill or OpenAPI file is read again, and only the
    /// sources that it defines are reloaded. Your own source joins in through [`ToolSource::tools_outdated`].
    pub fn watch(mut self, watch: bool) -> Self {
        self.watch = watch;
        self
    }

    /// Makes search match by meaning as well as by words. Queries, names and descriptions are then
    /// sent to `embedder`. By default only words are matched, which needs no model.
    pub fn embedder(mut self, embedder: impl Embedder + 'static) -> Self {
        self.settings.embedder = Some(Arc::new(embedder));
        self
    }

    /// Sets the largest list of skills, in bytes, that goes into the prompt. A longer list is
    /// replaced with the advice to search.
    ///
    /// The default is 16 KiB. It applies only under [`Preset::Discover`].
    pub fn skills_prompt_budget(mut self, bytes: usize) -> Self {
        self.settings.prompt_budget = Some(bytes);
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
        self.settings.guards = self.settings.guards.wait_for(wait_for);
        self.can_ask = true;
        self
    }

    /// Adds a hook around every call. See [`Guards::around`](crate::Guards::around).
    pub fn around<F>(mut self, hook: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ToolResult, Error>> + Send + 'static,
    {
        self.settings.guards = self.settings.guards.around(hook);
        self
    }

    /// Sets the policy that decides whether a call may run. By default every call may.
    pub fn approval(mut self, approval: Approval) -> Self {
        self.settings.guards = self.settings.guards.approval(approval);
        self
    }

    /// Sets how long a call may go without progress, if its tool does not say. The default is five
    /// minutes. An MCP tool has the `timeout` of its entry.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.guards = self.settings.guards.timeout(timeout);
        self
    }

    /// Sets how long a call may last in total, however often it reports progress. The default is an
    /// hour. It never shortens a call's [`timeout`](Self::timeout).
    pub fn timeout_ceiling(mut self, ceiling: Duration) -> Self {
        self.settings.guards = self.settings.guards.timeout_ceiling(ceiling);
        self
    }

    /// Ends the loading when `token` is cancelled, and leaves no child process of it behind.
    ///
    /// [`build`](Self::build) then fails with [`Cancelled`](ErrorKind::Cancelled).
    /// [In the background](Self::in_background), each source that is still loading fails.
    pub fn cancel_signal(mut self, token: CancellationToken) -> Self {
        self.settings.cancel_signal = token;
        self
    }

    /// Sets whether [`build`](Self::build) returns without waiting for the sources to load. The
    /// default is `false`.
    ///
    /// The tools of each source then appear as it loads. A call waits for its tool, and
    /// [`Toolkit::ready`] waits for all sources.
    pub fn in_background(mut self, in_background: bool) -> Self {
        self.in_background = in_background;
        self
    }

    /// Builds the toolkit, and loads all its sources in parallel.
    ///
    /// A source that fails to load does not fail the build or affect the others. It appears in the
    /// [report](Toolkit::report).
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig) if a config or the lock file is missing or
    /// invalid, if the root of the built-ins is missing, or if two sources have the same id.
    /// [`Cancelled`](ErrorKind::Cancelled) if the [`cancel_signal`](Self::cancel_signal) is
    /// cancelled.
    pub async fn build(self) -> Result<Toolkit, Error> {
        self.settings.rules.preset.checked()?;
        let cancelled = || Error::new(ErrorKind::Cancelled, "loading the tools was cancelled");
        let (cancel_signal, wiring) = (
            self.settings.cancel_signal.clone(),
            self.wiring.settled(self.can_ask),
        );
        let read = async {
            let scope_files = self.settings.scope_files.values().cloned().collect();
            let configs = wiring.files().into_iter().chain(self.lock_file.clone());
            let watched = self
                .watch
                .then(|| Watched::new(scope_files, configs.collect()));
            let watched = OptionFuture::from(watched).await;
            let lock = OptionFuture::from(self.lock_file.map(ActiveLock::open)).await;
            Ok::<_, Error>((lock.transpose()?, wiring.wire().await?, watched))
        };
        let (lock, mut wired, watched) = cancel_signal
            .run_until_cancelled(read)
            .await
            .ok_or_else(cancelled)??;
        wired.add_extra_tools(self.extra_tools);
        for added in self.sources {
            wired.leave_out_fallback(added.source.id());
            wired.sources.push(added);
        }
        let mut ids = HashSet::new();
        if let Some(twice) = wired
            .sources
            .iter()
            .find(|new| !ids.insert(new.source.id()))
        {
            return Err(Error::invalid_config(format!(
                "there are two sources called `{}`",
                twice.source.id()
            )));
        }

        let settings = Settings {
            lock,
            ..self.settings
        };
        let toolkit = Toolkit::start(settings, wiring, wired, watched).await;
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
