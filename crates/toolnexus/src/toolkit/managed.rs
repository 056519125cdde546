//! One source inside a toolkit: its last good list, and how far that is up to date.

use std::any::Any;
use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use toolnexus_core::{
    CancellationToken, Changes, Error, ErrorKind, Guards, LoadPolicy, Notice, NoticeKind, Report,
    SourceId, Status, Tool, ToolSource, ToolSpec,
};

use super::Shared;
use super::active_lock::SourceLock;
use super::library::Lists;
use super::prepare::Preparer;
use super::progress::{Progress, Version};

/// How many tools that a source has dropped are remembered, to explain a call to one.
const MAX_DROPPED: usize = 256;

/// How a source came into the toolkit. An earlier rank wins a name that two sources have.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// From a config, or from a builder method for its kind.
    #[default]
    Configured,
    /// From `source` or `add_source`.
    Added,
    /// The user's single tools.
    Extra,
    /// There by default, so that any other tool can replace one of its own.
    Fallback,
}

/// A source that has not been started.
pub(crate) struct NewSource {
    pub(crate) source: Arc<dyn ToolSource>,
    /// The same source, for a caller who knows its type.
    concrete: Arc<dyn Any + Send + Sync>,
    pub(crate) rank: Rank,
    /// What the wiring made it from. A reload replaces it only if that has changed. A source that
    /// the user added has none, and is never replaced.
    pub(crate) definition: Option<String>,
}

impl NewSource {
    pub(crate) fn new(source: Arc<impl ToolSource + 'static>, rank: Rank) -> Self {
        Self {
            concrete: source.clone(),
            source,
            rank,
            definition: None,
        }
    }
}

pub(crate) struct ManagedSource {
    pub(super) new: NewSource,
    pub(super) policy: LoadPolicy,
    preparer: Arc<Preparer>,
    /// The calls in flight. A source that leaves the toolkit is closed once they have ended.
    pub(super) calls: TaskTracker,
    pub(super) changes: Option<Changes>,
    listing: Mutex<Listing>,
    progress: watch::Sender<Progress>,
    /// How many reloads have been asked for.
    pub(super) reloads: watch::Sender<u64>,
    /// Cancelled when the source leaves the toolkit, or the toolkit closes.
    removed: CancellationToken,
    closed: OnceCell<Result<(), Error>>,
    /// Whether it is what one caller sees of another source.
    pub(super) is_for_caller: bool,
}

#[derive(Clone, Default)]
struct Listing {
    /// The last good list, with valid names and with guards.
    tools: Option<Arc<[Arc<dyn Tool>]>>,
    /// The latest tools that the source had listed and no longer does.
    dropped: Arc<[ToolSpec]>,
    /// Its prompts and resources.
    lists: Arc<Lists>,
    /// Why the last load failed.
    failure: Option<Error>,
    /// The source that this one replaces. Its list stands until this one has one of its own.
    predecessor: Option<Arc<ManagedSource>>,
}

impl ManagedSource {
    pub(super) fn new(
        new: NewSource,
        predecessor: Option<Arc<Self>>,
        guards: &Guards,
        toolkit: &Weak<Shared>,
    ) -> Self {
        let calls = TaskTracker::new();
        // A closed tracker still counts, and its `wait` ends whenever it is empty.
        calls.close();
        let source = Self::with_calls(new, calls, guards, toolkit);
        source.listing.lock().predecessor = predecessor;
        source
    }

    fn with_calls(
        new: NewSource,
        calls: TaskTracker,
        guards: &Guards,
        toolkit: &Weak<Shared>,
    ) -> Self {
        let (changes, progress) = (new.source.changes(), watch::Sender::default());
        let (policy, lock) = (new.source.load_policy(), toolkit.upgrade());
        let lock = lock.and_then(|it| it.lock.clone().filter(|_| policy.is_lockable()));
        Self {
            preparer: Arc::new(Preparer {
                lock: lock.map(|lock| SourceLock::new(lock, new.source.id().clone())),
                source: new.source.id().clone(),
                guards: guards.clone(),
                toolkit: toolkit.clone(),
                calls: (new.rank != Rank::Extra).then(|| calls.clone()),
                changes: changes.clone(),
                progress: progress.subscribe(),
            }),
            policy,
            new,
            calls,
            changes,
            listing: Mutex::default(),
            progress,
            reloads: watch::Sender::default(),
            removed: CancellationToken::new(),
            closed: OnceCell::new(),
            is_for_caller: false,
        }
    }

    /// Manages `own`, which is what one caller sees of this source, until this one is removed.
    pub(super) fn for_caller(&self, own: Arc<dyn ToolSource>) -> Self {
        let new = NewSource {
            source: own,
            concrete: Arc::clone(&self.new.concrete),
            rank: self.new.rank,
            definition: None,
        };
        Self {
            removed: self.removed.child_token(),
            // Other callers may have been given the same one, so only its maker may close it.
            closed: OnceCell::new_with(Some(Ok(()))),
            is_for_caller: true,
            ..Self::with_calls(
                new,
                self.calls.clone(),
                &self.preparer.guards,
                &self.preparer.toolkit,
            )
        }
    }

    pub(crate) fn id(&self) -> &SourceId {
        self.new.source.id()
    }

    pub(super) fn downcast<S: ToolSource + 'static>(&self) -> Option<Arc<S>> {
        Arc::clone(&self.new.concrete).downcast().ok()
    }

    /// The source that the listed tools come from. That is the predecessor until this one has loaded.
    pub(super) fn serving(&self) -> Arc<dyn ToolSource> {
        let predecessor = self.listing.lock().predecessor.clone();
        Arc::clone(&predecessor.as_deref().unwrap_or(self).new.source)
    }

    pub(super) fn lock(&self) -> Option<&SourceLock> {
        self.preparer.lock.as_ref()
    }

    /// Its instructions, unless the lock has other ones.
    pub(super) fn instructions(&self) -> Option<String> {
        let text = self.serving().instructions()?;
        self.lock()
            .is_none_or(|lock| lock.has_instructions(&text))
            .then_some(text)
    }

    /// The last good list, and whether its tools can be called. They cannot if they are those of
    /// a predecessor that had to close first.
    pub(super) fn tools(&self) -> (Arc<[Arc<dyn Tool>]>, bool) {
        let listing = self.listing.lock().clone();
        match listing.predecessor {
            Some(old) => (old.tools().0, !old.removed.is_cancelled()),
            None => (listing.tools.unwrap_or_default(), true),
        }
    }

    /// The prompts and resources of the source that is [serving](Self::serving).
    pub(super) fn lists(&self) -> Arc<Lists> {
        let listing = self.listing.lock().clone();
        listing.predecessor.map_or(listing.lists, |old| old.lists())
    }

    /// The tool of this name that the source had listed, and no longer does.
    pub(super) fn dropped_tool(&self, name: &str) -> Option<ToolSpec> {
        let listing = self.listing.lock();
        listing.dropped.iter().find(|it| it.name() == name).cloned()
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.listing.lock().failure.clone()
    }

    /// The source whose list a successor should keep: this one, or the one that it still stands in
    /// for. Any other is removed.
    pub(super) fn hand_over(self: &Arc<Self>) -> Option<Arc<Self>> {
        let mut listing = self.listing.lock();
        if listing.tools.is_some() {
            return Some(Arc::clone(self));
        }
        self.removed.cancel();
        listing.predecessor.take()
    }

    /// Stops following the source, and lets its task close it.
    pub(super) fn remove(&self) {
        self.removed.cancel();
        self.progress.send_replace(Progress::FINAL);
        let predecessor = self.listing.lock().predecessor.clone();
        predecessor.iter().for_each(|old| old.remove());
    }

    pub(super) fn is_removed(&self) -> bool {
        self.removed.is_cancelled()
    }

    pub(super) async fn until_removed(&self, work: impl Future<Output = ()>) {
        self.removed.run_until_cancelled(work).await;
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.initialized()
    }

    /// Removes the source and closes it. However many wait for this, it is closed once.
    pub(super) async fn close(&self) -> Result<(), Error> {
        self.remove();
        let close = || caught("closed", self.new.source.close());
        self.closed.get_or_init(close).await.clone()
    }

    pub(super) fn request_reload(&self) {
        self.reloads.send_modify(|count| *count += 1);
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.progress.borrow().is_loaded
    }

    /// Waits until the first load has ended, and has taken in each change and reload so far.
    pub(super) async fn settled(&self) {
        let mut progress = self.progress.subscribe();
        drop(progress.wait_for(|it| it.is_loaded).await);
        let (changes, reloads) = (self.change_count(), *self.reloads.borrow());
        let has_all = |it: &Progress| it.changes >= changes && it.reloads >= reloads;
        drop(progress.wait_for(has_all).await);
    }

    /// When the source began to list again, if it has announced a change that is not in yet.
    pub(super) fn changing_since(&self) -> Option<Instant> {
        let progress = *self.progress.borrow();
        let is_behind = progress.is_loaded && progress.changes < self.change_count();
        is_behind.then(|| progress.loading_since.unwrap_or_else(Instant::now))
    }

    pub(super) fn change_count(&self) -> u64 {
        self.changes.as_ref().map_or(0, Changes::count)
    }

    /// Asks the source about a name that is not in the toolkit's list, once it has loaded.
    ///
    /// `Ok` may have a tool that the source does not list. An error is its reason why the name
    /// cannot be called.
    pub(super) async fn resolve(
        &self,
        name: &str,
        is_inner_call: bool,
    ) -> Result<Option<Arc<dyn Tool>>, Error> {
        let (source, was_loaded) = (&self.new.source, self.is_loaded());
        if !was_loaded || self.changing_since().is_some() {
            self.settled().await;
        }
        let is_named = |tool: &Arc<dyn Tool>| tool.spec().name() == name;
        match self.failure() {
            None if !was_loaded && self.tools().0.iter().any(is_named) => return Ok(None),
            None => {}
            // A failed source would answer every name with its failure.
            Some(_) if !source.claims_tool(name) => return Ok(None),
            Some(failure) if !was_loaded => return Err(failure),
            Some(_) => {}
        }
        let inner = is_inner_call.then(|| source.for_inner_calls()).flatten();
        let resolve = inner.as_ref().unwrap_or(source).resolve(name);
        let resolved = self.limited("looked for a tool", resolve).await;
        if self.changing_since().is_some() {
            self.settled().await;
        }
        match resolved {
            Ok(tool) => {
                let name = tool.spec().name().to_owned();
                Ok(Some(self.preparer.prepare(tool, name)))
            }
            Err(error) if error.kind() == ErrorKind::UnknownTool => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The source's own report, with what only the toolkit knows. A source need not report at all.
    pub(super) fn report(&self) -> Report {
        let (report, (tools, _)) = (self.new.source.report(), self.tools());
        let unchecked = tools.iter().filter_map(|tool| {
            let (name, fault) = (tool.spec().name(), tool.spec().schema_fault()?);
            let message =
                format!("`{name}` runs unchecked, since its schema does not compile: {fault}");
            Some(Notice::new(NoticeKind::Warning, message))
        });
        let report = report.with_notices(unchecked);
        let Some(failure) = self.failure() else {
            let is_early = matches!(report.status(), Status::Ready | Status::Connected);
            return match is_early && !self.is_loaded() {
                true => report.with_status(Status::Connecting),
                false => report,
            };
        };
        let kept = "it could not be loaded again, so it keeps its last good list of tools";
        let kept = (!tools.is_empty()).then(|| Notice::new(NoticeKind::Warning, kept));
        let report = report.with_notices(kept);
        match report.status() {
            Status::Failed(_) | Status::NeedsSignIn | Status::Disabled => report,
            _ => report.with_status(Status::Failed(format!("{failure:#}"))),
        }
    }

    pub(super) fn note_load_start(&self) {
        self.progress
            .send_modify(|it| it.loading_since = Some(Instant::now()));
    }

    pub(super) async fn is_outdated(&self) -> bool {
        let check = async { Ok(self.new.source.tools_outdated().await) };
        self.limited("looked at its files", check)
            .await
            .unwrap_or(false)
    }

    pub(super) async fn load(&self, must_reload: bool) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let source = &self.new.source;
        let load = async {
            if must_reload {
                source.reload_tools().await?;
            }
            source.tools().await
        };
        self.limited("listed its tools", load).await
    }

    /// Runs the source's own code, so that neither a hang nor a panic in it reaches the toolkit.
    async fn limited<T>(
        &self,
        activity: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self.policy.timeout().unwrap_or(Duration::MAX);
        timeout(limit, caught(activity, work))
            .await
            .unwrap_or_else(|_| {
                let message = format!("it did not list its tools within {limit:?}");
                Err(Error::new(ErrorKind::TimedOut, message))
            })
    }

    /// Takes the outcome of a load. `done` is what had been announced and asked for when it began.
    pub(super) fn keep(
        &self,
        listed: Result<Vec<Arc<dyn Tool>>, Error>,
        done: Progress,
        version: &Version,
    ) {
        let (listed, (old, _)) = (
            listed.map(|tools| self.preparer.prepare_all(&tools)),
            self.tools(),
        );
        let mut listing = self.listing.lock();
        let (had_failed, mut replaced) = (listing.failure.take().is_some(), None);
        match listed {
            Ok(tools) => {
                listing.dropped = dropped(&old, &listing.dropped, &tools);
                (listing.tools, replaced) = (Some(tools), listing.predecessor.take());
            }
            Err(error) => listing.failure = Some(error),
        }
        let is_news = !had_failed || listing.failure.is_none();
        drop(listing);
        // The version comes first, so that whoever learns of the load also gets its tools.
        match is_news {
            // A caller's list waits for this load, so nobody needs to be told of it. A source that
            // is made anew for each request would otherwise announce a change on each.
            true if self.is_for_caller && !self.is_loaded() => version.advance_quietly(),
            true => version.advance(),
            false => {}
        }
        self.progress.send_modify(|progress| {
            *progress = if self.is_removed() {
                Progress::FINAL
            } else {
                done
            };
        });
        replaced.iter().for_each(|old| old.remove());
    }
}

/// The specs in `old` and in `earlier` whose names are not in `new`, newest first.
fn dropped(old: &[Arc<dyn Tool>], earlier: &[ToolSpec], new: &[Arc<dyn Tool>]) -> Arc<[ToolSpec]> {
    if old.is_empty() && earlier.is_empty() {
        return Arc::default();
    }
    let names: HashSet<&str> = new.iter().map(|tool| tool.spec().name()).collect();
    let known = old.iter().map(|tool| tool.spec()).chain(earlier);
    let gone = known.filter(|spec| !names.contains(spec.name()));
    gone.take(MAX_DROPPED).cloned().collect()
}

pub(super) async fn caught<T>(
    activity: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let panicked = |_| Error::new(ErrorKind::Other, format!("it panicked while it {activity}"));
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .map_err(panicked)?
}
