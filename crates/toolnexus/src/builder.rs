use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use toolnexus_core::{
    Answer, Approval, Call, CancellationToken, Error, ErrorKind, Guards, Request, Tool, ToolList,
    ToolResult, ToolSource,
};

use crate::Toolkit;
use crate::toolkit::{Kind, Member, Plan};
use crate::wiring::Wiring;

/// How long a cancelled build lets its sources close, before it drops and so kills them.
const CANCEL_GRACE: Duration = Duration::from_millis(250);

/// Says what goes into a [`Toolkit`]. Every option may be left out, and most may be repeated.
///
/// Where two tools have one name, the first wins, in this order: MCP servers in the order of their
/// configs, skills, custom sources, extra tools, built-ins. The [report](Toolkit::report) names
/// each loser.
#[derive(Default)]
#[must_use = "a builder does nothing until `build` is awaited"]
pub struct ToolkitBuilder {
    pub(crate) wiring: Wiring,
    sources: Vec<Member>,
    extra_tools: Vec<Arc<dyn Tool>>,
    guards: Guards,
    can_ask: bool,
    disabled: HashSet<String>,
    cancel_signal: CancellationToken,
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
    pub fn disable_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.disabled.extend(names.into_iter().map(Into::into));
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
        self.guards = self.guards.wait_for(wait_for);
        self.can_ask = true;
        self
    }

    /// Adds a hook around every call. See [`Guards::around`].
    pub fn around<F>(mut self, hook: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ToolResult, Error>> + Send + 'static,
    {
        self.guards = self.guards.around(hook);
        self
    }

    /// Sets who decides whether a call may run. By default every call may.
    pub fn approval(mut self, approval: Approval) -> Self {
        self.guards = self.guards.approval(approval);
        self
    }

    /// Sets how long a call may go without progress, if its tool does not say. The default is five
    /// minutes. An MCP tool has the `timeout` of its entry.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.guards = self.guards.timeout(timeout);
        self
    }

    /// Sets how far progress can extend a call. The default is an hour.
    pub fn timeout_ceiling(mut self, ceiling: Duration) -> Self {
        self.guards = self.guards.timeout_ceiling(ceiling);
        self
    }

    /// Ends the loading when `token` is cancelled, and leaves no child process of it behind.
    ///
    /// [`build`](Self::build) then fails with [`Cancelled`](ErrorKind::Cancelled).
    /// [In the background](Self::in_background), each source that is still loading fails.
    pub fn cancel_signal(mut self, token: CancellationToken) -> Self {
        self.cancel_signal = token;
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
        let cancel_signal = self.cancel_signal;
        let wired = cancel_signal.run_until_cancelled(self.wiring.wire(self.can_ask));
        let wired = wired.await.ok_or_else(cancelled)??;

        let extra = (!self.extra_tools.is_empty())
            .then(|| Member::new(ToolList::new("extra", self.extra_tools), Kind::Own));
        let users = self.sources.into_iter().chain(extra);
        let toolkit = Toolkit::start(Plan {
            members: wired
                .first
                .into_iter()
                .chain(users)
                .chain(wired.last)
                .collect(),
            notices: wired.notices,
            guards: self.guards,
            disabled: self.disabled,
            cancel_signal: cancel_signal.clone(),
        });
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
            .field("disabled", &self.disabled)
            .field("extra_tools", &self.extra_tools)
            .finish_non_exhaustive()
    }
}
