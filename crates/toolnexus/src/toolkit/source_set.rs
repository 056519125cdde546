//! Some sources, and their merged list as it changes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{Tool, ToolSource};

use super::follow::RunningSource;
use super::merge::{List, Snapshot};
use super::progress::Version;

/// Sources in order of precedence.
pub(super) type Sources = Arc<[Arc<RunningSource>]>;

/// The sources of a toolkit, or those that one caller sees in their place.
#[derive(Default)]
pub(super) struct SourceSet {
    pub(super) version: Arc<Version>,
    /// For a caller's set, the version of the toolkit's, whose sources it mostly shares.
    shared_version: Option<Arc<Version>>,
    /// The tools that stand in for others of the same name, in every caller's set too.
    replacements: Arc<Mutex<HashMap<String, Arc<dyn Tool>>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sources: Sources,
    /// The same sources without their wrappers. Each call asks every one of them about its caller,
    /// which takes about half as long when they lie side by side. A caller's set leaves it empty,
    /// since only the toolkit's own sources are asked.
    bare_sources: Arc<[Arc<dyn ToolSource>]>,
    /// The last list that was handed out. A name counts as in use only once it has been in one,
    /// so the order in which sources load does not decide who gets it.
    published: Arc<Snapshot>,
    /// The version that it was merged from.
    merged_at: Option<u64>,
}

impl SourceSet {
    /// A set of these sources for one caller. `version` is that of the caller's own among them.
    pub(super) fn for_caller(&self, sources: Sources, version: Arc<Version>) -> Self {
        let published = Arc::clone(&self.state.lock().published);
        Self {
            version,
            shared_version: Some(Arc::clone(&self.version)),
            replacements: Arc::clone(&self.replacements),
            state: Mutex::new(State {
                sources,
                published,
                ..State::default()
            }),
        }
    }

    pub(super) fn sources(&self) -> Sources {
        Arc::clone(&self.state.lock().sources)
    }

    /// The sources, and in the same order what each of them wraps.
    pub(super) fn bare_sources(&self) -> (Sources, Arc<[Arc<dyn ToolSource>]>) {
        let state = self.state.lock();
        (Arc::clone(&state.sources), Arc::clone(&state.bare_sources))
    }

    pub(super) fn set_sources(&self, mut sources: Vec<Arc<RunningSource>>) {
        sources.sort_by_key(|source| source.new.rank);
        self.replacements.lock().retain(|_, tool| {
            let origin = tool.spec().origin().map(|origin| origin.source());
            sources.iter().any(|source| Some(source.id()) == origin)
        });
        let bare_sources = sources.iter().map(|it| it.new.source.clone()).collect();
        let mut state = self.state.lock();
        let old = (
            std::mem::replace(&mut state.sources, sources.into()),
            std::mem::replace(&mut state.bare_sources, bare_sources),
        );
        // Dropping a source runs its own code, which must not happen under the lock.
        drop(state);
        drop(old);
        self.version.advance();
    }

    /// Keeps the sources, but has each caller's set made from them anew.
    pub(super) fn renew(&self) {
        let mut state = self.state.lock();
        state.sources = state.sources.iter().cloned().collect();
        drop(state);
        self.version.changes.notify();
    }

    pub(super) fn replace(&self, tool: Arc<dyn Tool>) {
        let name = tool.spec().name().to_owned();
        self.replacements.lock().insert(name, tool);
        self.version.advance();
    }

    /// The merged list. From now on, each of its names keeps its tool.
    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        let mut state = self.state.lock();
        let version = self.version_number();
        if state.merged_at != Some(version) {
            (state.published, state.merged_at) = (self.merge(&state), Some(version));
        }
        Arc::clone(&state.published)
    }

    /// The merged list, for a report. Unlike [`snapshot`](Self::snapshot), it ties no name to a tool.
    pub(super) fn preview(&self) -> Arc<Snapshot> {
        let state = self.state.lock();
        match state.merged_at == Some(self.version_number()) {
            true => Arc::clone(&state.published),
            false => self.merge(&state),
        }
    }

    fn version_number(&self) -> u64 {
        self.version.number() + self.shared_version.as_ref().map_or(0, |it| it.number())
    }

    fn merge(&self, state: &State) -> Arc<Snapshot> {
        let lists = state.sources.iter().map(|source| {
            let (tools, is_callable) = source.tools();
            List {
                source: source.id().clone(),
                refusals: source.lock().map(|lock| lock.refusals(&tools)),
                tools,
                is_callable,
            }
        });
        let lists = Vec::from_iter(lists);
        Arc::new(state.published.next(&lists, &self.replacements.lock()))
    }
}
