//! The sources as each caller sees them.

use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use toolnexus_core::{Context, ToolSource};
use toolnexus_io::per_caller::PerCaller;

use super::follow::{RunningSource, Start};
use super::progress::Version;
use super::source_set::{SourceSet, Sources};
use super::{Shared, Toolkit};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// The toolkit's sources, with each that depends on the caller replaced by that caller's own.
pub(super) struct CallerSources {
    /// The toolkit's sources when this was made, in the same order.
    shared: Sources,
    pub(super) set: Arc<SourceSet>,
    pub(super) has_own: bool,
}

impl CallerSources {
    pub(super) fn is_made_from(&self, shared: &Sources) -> bool {
        Arc::ptr_eq(&self.shared, shared)
    }

    /// The sources that belong to this caller alone.
    pub(super) fn own(&self) -> Vec<Arc<RunningSource>> {
        if !self.has_own {
            return Vec::new();
        }
        let sources = self.set.sources();
        let pairs = sources.iter().zip(&*self.shared);
        let own = pairs.filter(|(seen, shared)| !Arc::ptr_eq(seen, shared));
        own.map(|(seen, _)| Arc::clone(seen)).collect()
    }
}

/// Keeps each caller's sources between requests, so that they are not loaded for each one.
pub(super) struct Callers {
    latest: Arc<PerCaller<Arc<Latest>>>,
    sweeper: Once,
}

#[derive(Default)]
struct Latest {
    version: Arc<Version>,
    sources: Mutex<Option<Arc<CallerSources>>>,
}

/// What each source answered when it was asked for one caller's own.
pub(super) struct Answers {
    shared: Sources,
    /// The positions of those that gave one.
    own: Vec<(usize, Arc<dyn ToolSource>)>,
}

impl Answers {
    pub(super) fn ask(toolkit: &Shared, caller: &Context) -> Self {
        let (shared, bare) = toolkit.set.bare_sources();
        // A server must not start for a caller who could use nothing of it.
        let may_reach = |source: &dyn ToolSource| {
            let roles = toolkit.roles.as_ref();
            roles.is_none_or(|roles| roles.may_reach(caller, source))
        };
        let answers = bare
            .iter()
            .map(|source| may_reach(&**source).then(|| source.for_caller(caller))?);
        let own = answers.enumerate().filter_map(|(at, own)| Some((at, own?)));
        Self {
            own: own.collect(),
            shared,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.own.is_empty()
    }
}

impl Callers {
    pub(super) fn new() -> Self {
        Self {
            latest: Arc::default(),
            sweeper: Once::new(),
        }
    }

    /// The caller's sources. Of the last ones, it keeps each that its source has given again, so a
    /// kept list never reaches a context for which the source would give another.
    fn sources(&self, caller: &Context, answers: Answers, of: &Arc<Shared>) -> Arc<CallerSources> {
        self.sweeper.call_once(|| self.spawn_sweeper(&of.runtime));
        let latest = self
            .latest
            .get_or_insert_with(caller.caller(), Arc::default);
        let mut last = latest.sources.lock();
        // Most callers have nothing of their own, call after call.
        if let Some(last) = last.as_ref().filter(|it| !it.has_own && answers.is_empty())
            && last.is_made_from(&answers.shared)
        {
            return Arc::clone(last);
        }

        let start = Start {
            version: Arc::clone(&latest.version),
            ..of.start()
        };
        let known = last.as_ref().map(|it| it.own()).unwrap_or_default();
        let (mut sources, has_own) = (answers.shared.to_vec(), !answers.is_empty());
        for (at, own) in answers.own {
            let is_it =
                |it: &&Arc<RunningSource>| Arc::ptr_eq(&it.new.source, &own) && !it.is_removed();
            sources[at] = match known.iter().find(is_it) {
                Some(running) => Arc::clone(running),
                None => sources[at].start_for_caller(own, start.clone()),
            };
        }
        let is_unchanged = |last: &&Arc<CallerSources>| {
            let before = last.set.sources();
            last.is_made_from(&answers.shared)
                && before
                    .iter()
                    .map(Arc::as_ptr)
                    .eq(sources.iter().map(Arc::as_ptr))
        };
        if let Some(last) = last.as_ref().filter(is_unchanged) {
            return Arc::clone(last);
        }
        Arc::clone(last.insert(Arc::new(CallerSources {
            set: Arc::new(of.set.for_caller(sources.into(), start.version)),
            shared: answers.shared,
            has_own,
        })))
    }

    pub(super) fn clear(&self) {
        self.latest.clear();
    }

    /// A caller's source that has failed is tried again for as long as it is kept, so callers who
    /// have left are forgotten even when no new one comes.
    fn spawn_sweeper(&self, runtime: &Handle) {
        let latest = Arc::downgrade(&self.latest);
        runtime.spawn(async move {
            while latest.upgrade().map(|all| all.forget_idle()).is_some() {
                tokio::time::sleep(SWEEP_INTERVAL).await;
            }
        });
    }
}

impl Toolkit {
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
        Arc::new(self.with_caller(cx, Answers::ask(&self.shared, cx)))
    }

    /// The view for a caller, if it differs from this one.
    pub(super) fn seen_by(&self, cx: &Context) -> Option<Self> {
        if self.view.caller.is_some() {
            return None;
        }
        let answers = Answers::ask(&self.shared, cx);
        let is_filtered = self.shared.caller_filter.is_some() || self.shared.roles.is_some();
        let differs = is_filtered || !answers.is_empty();
        differs.then(|| self.with_caller(cx, answers))
    }

    fn with_caller(&self, cx: &Context, answers: Answers) -> Self {
        let sources = self.shared.sources_of(cx, answers);
        Self {
            shared: Arc::clone(&self.shared),
            view: Arc::new(self.view.for_caller(cx)),
            caller_sources: Some(Arc::new(Mutex::new(Some(sources)))),
        }
    }

    /// In a view for one caller, that caller's sources. They are made anew when the toolkit's change.
    pub(super) fn caller_sources(&self) -> Option<Arc<CallerSources>> {
        let (known, caller) = (self.caller_sources.as_ref()?, self.view.caller.as_ref()?);
        let (shared, mut known) = (&self.shared, known.lock());
        known.take_if(|it| !it.is_made_from(&shared.set.sources()));
        let make = || shared.sources_of(caller, Answers::ask(shared, caller));
        Some(Arc::clone(known.get_or_insert_with(make)))
    }

    pub(super) fn has_own_sources(&self) -> bool {
        self.caller_sources().is_some_and(|it| it.has_own)
    }

    /// Waits until the caller's own sources have their current lists. For a call to the tool `name`,
    /// it leaves out the servers that this name does not belong to, since they may be slow.
    pub(super) async fn own_sources_loaded(&self, name: Option<&str>) {
        let mut own = self.caller_sources().map(|it| it.own()).unwrap_or_default();
        own.retain(|it| {
            let matters = |name| !it.policy.is_server() || it.new.source.claims_tool(name);
            name.is_none_or(matters)
        });
        let settle = async |source: &Arc<RunningSource>| {
            let is_server = source.policy.is_server();
            if !source.is_loaded() || is_server && source.changing_since().is_some() {
                source.settled().await;
            } else if is_server && name.is_none() && source.is_outdated().await {
                // The caller has signed in or out on another replica, which cannot announce it here.
                source.request_reload();
                source.settled().await;
            }
        };
        join_all(own.iter().map(settle)).await;
    }
}

impl Shared {
    fn sources_of(self: &Arc<Self>, caller: &Context, answers: Answers) -> Arc<CallerSources> {
        self.callers.sources(caller, answers, self)
    }
}
