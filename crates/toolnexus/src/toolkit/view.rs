//! What one agent sees of the merged list: the rules apply, and then its own filters and mounts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{Context, SourceId, Tool, ToolFilter, ToolSpec};
use toolnexus_io::per_caller::PerCaller;

use super::follow::RunningSource;
use super::merge::{Entry, Snapshot};
use super::{Toolkit, discover};
use crate::availability::{Cause, Rules, State, Verdict};

const FILTERED: Verdict<'static> = Verdict {
    state: State::Off,
    cause: Cause::Floor("this view leaves it out"),
};

/// What sets one view of a toolkit apart from the others. It holds no source.
#[derive(Clone)]
pub(super) struct View {
    pub(super) id: SourceId,
    pub(super) filters: Vec<ToolFilter>,
    /// A source none of whose tools is in this view.
    pub(super) left_out: Option<SourceId>,
    /// Whether many clients have this view, so that no call may change its list.
    pub(super) is_fixed: bool,
    /// Whether it has the tools for the pages of MCP Apps, in place of those for a model.
    pub(super) is_for_pages: bool,
    /// The caller and the extensions that it was made for.
    pub(super) caller: Option<Context>,
    mounts: Arc<Mutex<Mounts>>,
    mounts_of_callers: Arc<PerCaller<Arc<Mutex<Mounts>>>>,
}

#[derive(Default)]
struct Mounts {
    /// The tools that the model has loaded with `discover_tools`.
    names: HashSet<String>,
    /// The position of each tool that is loaded beyond the preset. A newer one comes later.
    positions: HashMap<String, usize>,
}

impl View {
    pub(super) fn new() -> Self {
        Self {
            id: SourceId::from_static("toolkit"),
            filters: Vec::new(),
            left_out: None,
            is_fixed: false,
            is_for_pages: false,
            caller: None,
            mounts: Arc::default(),
            mounts_of_callers: Arc::default(),
        }
    }

    /// A copy in which the model has loaded nothing yet.
    pub(super) fn fork(&self) -> Self {
        Self {
            mounts: Arc::default(),
            mounts_of_callers: Arc::default(),
            ..self.clone()
        }
    }

    /// A copy for one caller. A named caller has mounts of its own, which last between requests.
    pub(super) fn for_caller(&self, cx: &Context) -> Self {
        let of_caller = |name| {
            self.mounts_of_callers
                .get_or_insert_with(Some(name), Arc::default)
        };
        Self {
            caller: Some(Context::new().with_identity(cx)),
            mounts: cx
                .caller()
                .map_or_else(|| Arc::clone(&self.mounts), of_caller),
            ..self.clone()
        }
    }

    pub(super) fn verdict<'a>(
        &self,
        rules: &'a Rules,
        name: &'a str,
        source: &'a SourceId,
    ) -> Verdict<'a> {
        let is_left_out = self.left_out.as_ref() == Some(source);
        match !is_left_out && self.filters.iter().all(|filter| filter.allows(name)) {
            true => rules.decide(
                name,
                source,
                self.is_for_pages || self.mounts.lock().names.contains(name),
            ),
            false => FILTERED,
        }
    }

    /// Like [`verdict`](Self::verdict), for a listed tool, which the lock may have ruled out.
    pub(super) fn verdict_of<'a>(&self, rules: &'a Rules, entry: &'a Entry) -> Verdict<'a> {
        let verdict = self.verdict(rules, entry.name(), &entry.source);
        match entry.refusal.filter(|_| !verdict.is_ruled_out()) {
            Some(reason) => Verdict {
                state: State::Off,
                cause: Cause::Floor(reason),
            },
            None => verdict,
        }
    }
}

impl Toolkit {
    /// Whether a tool is meant for the user of this view, and its caller may know of it.
    pub(super) fn is_visible(&self, tool: &ToolSpec) -> bool {
        let is_meant = if self.view.is_for_pages {
            tool.is_for_apps()
        } else {
            tool.is_for_models()
        };
        is_meant && self.passes_caller_filter(tool)
    }

    pub(super) fn passes_caller_filter(&self, tool: &ToolSpec) -> bool {
        let passes = match (&self.shared.caller_filter, &self.view.caller) {
            (None, _) => true,
            (Some(filter), Some(caller)) => filter(caller, tool),
            (Some(filter), None) => filter(&Context::new(), tool),
        };
        passes
            && self
                .roles()
                .is_none_or(|(roles, cx)| roles.allows(cx, tool))
    }

    /// Each tool that the caller may know of, with its state.
    pub(super) fn verdicts<'a>(
        &'a self,
        rules: &'a Rules,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Entry, Verdict<'a>)> {
        let entries = snapshot.entries.iter();
        let visible = entries.filter(|entry| self.is_visible(entry.tool.spec()));
        visible.map(|entry| (entry, self.view.verdict_of(rules, entry)))
    }

    /// A tool that is loaded beyond the preset goes at the end, so that a provider's cache of the
    /// start of the list stays valid.
    pub(super) fn loaded_tools(&self) -> Vec<Arc<dyn Tool>> {
        let (rules, snapshot) = (self.shared.rules.get(), self.snapshot());
        let discovery = discover::tools(self, &rules);
        let is_free = |name| discovery.iter().all(|tool| tool.spec().name() != name);
        let loaded = self
            .verdicts(&rules, &snapshot)
            .filter_map(|(entry, verdict)| {
                (verdict.state == State::Loaded && is_free(entry.name())).then_some(entry)
            });
        let (head, mut beyond): (Vec<_>, Vec<_>) =
            loaded.partition(|entry| rules.preset.state(entry.name()) == State::Loaded);

        let positions = &mut self.view.mounts.lock().positions;
        beyond.sort_by_cached_key(|it| positions.get(it.name()).copied().unwrap_or(usize::MAX));
        let names = beyond.iter().map(|entry| entry.name().to_owned());
        *positions = names.zip(0..).collect();

        let [head, beyond] = [&head, &beyond].map(|part| part.iter().map(|entry| &entry.tool));
        let tools = head.chain(&discovery).chain(beyond);
        let hidden = self.hidden_names(&snapshot);
        tools
            .map(|tool| hidden.remove_from_tool(self.bind(tool)))
            .collect()
    }

    /// Every tool of a source that is not off, whether it is loaded or only discoverable.
    pub(super) fn reachable_tools(&self) -> Vec<Arc<dyn Tool>> {
        let (rules, snapshot) = (self.shared.rules.get(), self.snapshot());
        let verdicts = self.verdicts(&rules, &snapshot);
        let reachable = verdicts.filter(|(_, verdict)| verdict.state != State::Off);
        let hidden = self.hidden_names(&snapshot);
        reachable
            .map(|(entry, _)| hidden.remove_from_tool(self.bind(&entry.tool)))
            .collect()
    }

    /// Loads a discoverable tool, for this view alone.
    pub(super) fn mount(&self, name: &str) {
        let mut mounts = self.view.mounts.lock();
        if mounts.names.insert(name.to_owned()) {
            let last = mounts.positions.len();
            mounts.positions.entry(name.to_owned()).or_insert(last);
            drop(mounts);
            let own = self.caller_sources();
            let set = own.as_ref().map_or(&self.shared.set, |own| &own.set);
            set.version.changes.notify();
        }
    }

    /// The instructions for the system prompt, each with its source.
    ///
    /// A source counts if it has a loaded tool, or no tools at all. A tool that the model has
    /// loaded does not count, since a changed prompt would make a provider's cache useless.
    pub(crate) fn instructions_by_source(&self) -> Vec<(SourceId, String)> {
        let (rules, snapshot) = (self.shared.rules.get(), self.snapshot());
        let with_tools = self
            .verdicts(&rules, &snapshot)
            .filter_map(|(entry, verdict)| {
                let counts = verdict.state == State::Loaded && verdict.cause != Cause::Mount;
                counts.then_some(&*entry.source)
            });
        let with_tools: HashSet<&SourceId> = with_tools.collect();
        let counts = |source: &&Arc<RunningSource>| {
            with_tools.contains(source.id())
                || source.tools().0.is_empty()
                    && self.has_whole(source)
                    && rules.decide("", source.id(), false).state == State::Loaded
        };
        let hidden = self.hidden_names(&snapshot);
        let text = |source: &Arc<RunningSource>| {
            let serving = source.serving();
            let mut text = source.instructions()?;
            if rules.preset.has_discovery()
                && text.len() > self.shared.prompt_budget
                && let Some(entry) = serving.search_entries().first()
            {
                text = discover::advice_to_search(entry.tool());
            }
            Some((source.id().clone(), hidden.remove_from(text, source.id())))
        };
        self.sources()
            .iter()
            .filter(counts)
            .filter_map(text)
            .collect()
    }
}
