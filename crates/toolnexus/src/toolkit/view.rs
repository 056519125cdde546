//! What one agent sees of the merged list: the rules, then its own filters and mounts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use toolnexus_core::{Error, ErrorKind, SourceId, Tool};

use super::board::Board;
use super::discover;
use super::member::Member;
use super::merge::{Entry, Snapshot};
use super::roster::Roster;
use crate::availability::{Cause, Preset, Rules, State, Verdict};
use crate::search::{Dense, Hit, Index, Matches};
use crate::{ToolFilter, wiring};

type Found = Result<Arc<dyn Tool>, Error>;

const FILTERED: Verdict<'static> = Verdict {
    state: State::Off,
    cause: Cause::Floor("this view leaves it out"),
};

/// What all views of a toolkit share.
pub(super) struct Shared {
    pub(super) roster: Roster,
    pub(super) board: Board,
    pub(super) dense: Option<Dense>,
    pub(super) skills_budget: usize,
}

pub(super) struct View {
    pub(super) shared: Arc<Shared>,
    pub(super) filters: Vec<ToolFilter>,
    /// Many clients have this view, so no call may change its list.
    pub(super) is_fixed: bool,
    /// `discover_tools`, and in a fixed view `call_tool`.
    finders: Vec<Arc<dyn Tool>>,
    mounts: Mutex<HashSet<String>>,
    /// The place of each tool that is loaded beyond the preset. A newer one comes later.
    tail: Mutex<HashMap<String, usize>>,
}

impl View {
    pub(super) fn new(shared: &Arc<Shared>, filters: Vec<ToolFilter>, is_fixed: bool) -> Arc<Self> {
        Arc::new_cyclic(|view| Self {
            finders: discover::tools(view, &shared.roster.guards, is_fixed),
            shared: Arc::clone(shared),
            filters,
            is_fixed,
            mounts: Mutex::default(),
            tail: Mutex::default(),
        })
    }

    pub(super) fn verdict<'a>(
        &self,
        rules: &'a Rules,
        name: &'a str,
        source: &'a SourceId,
    ) -> Verdict<'a> {
        match self.filters.iter().all(|filter| filter.allows(name)) {
            true => rules.decide(name, source, self.mounts.lock().contains(name)),
            false => FILTERED,
        }
    }

    pub(super) fn verdicts<'a>(
        &'a self,
        rules: &'a Rules,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Entry, Verdict<'a>)> {
        snapshot
            .entries
            .iter()
            .map(|entry| (entry, self.verdict(rules, entry.name(), &entry.source)))
    }

    fn finders(&self, rules: &Rules) -> &[Arc<dyn Tool>] {
        if rules.preset == Preset::Discover {
            &self.finders
        } else {
            &[]
        }
    }

    fn finder(&self, rules: &Rules, name: &str) -> Option<Arc<dyn Tool>> {
        self.finders(rules)
            .iter()
            .find(|tool| tool.spec().name() == name)
            .cloned()
    }

    /// What is loaded beyond the preset goes at the end, so a provider's cache of the rest holds.
    pub(super) fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let (rules, snapshot) = (self.shared.board.rules(), self.shared.roster.snapshot());
        let loaded = self
            .verdicts(&rules, &snapshot)
            .filter(|(_, verdict)| verdict.state == State::Loaded);
        let loaded = loaded
            .map(|(entry, _)| entry)
            .filter(|entry| self.finder(&rules, entry.name()).is_none());
        let (head, mut beyond): (Vec<_>, Vec<_>) =
            loaded.partition(|entry| rules.preset.state(entry.name()) == State::Loaded);

        let mut tail = self.tail.lock();
        beyond.sort_by_cached_key(|entry| tail.get(entry.name()).copied().unwrap_or(usize::MAX));
        *tail = beyond
            .iter()
            .enumerate()
            .map(|(place, entry)| (entry.name().to_owned(), place))
            .collect();
        let (head, beyond) = (
            head.iter().map(|entry| &entry.tool),
            beyond.iter().map(|entry| &entry.tool),
        );
        head.chain(self.finders(&rules))
            .chain(beyond)
            .cloned()
            .collect()
    }

    /// The tool, or its tombstone. `None` if no source has it now.
    pub(super) fn look_up(&self, name: &str, least: State) -> Option<Found> {
        let (rules, snapshot) = (self.shared.board.rules(), self.shared.roster.snapshot());
        if let Some(finder) = self.finder(&rules, name) {
            return Some(Ok(finder));
        }
        let entry = snapshot.get(name)?;
        let verdict = self.verdict(&rules, name, &entry.source);
        let tombstone = match verdict.state {
            state if state == State::Loaded || state == least => {
                return Some(Ok(Arc::clone(&entry.tool)));
            }
            State::Off => format!(
                "the tool `{name}` is off: {}. Use another.",
                verdict.reason()
            ),
            _ if self.is_fixed => format!(
                "the tool `{name}` is not loaded. `discover_tools` gives its schema, and `call_tool` runs it."
            ),
            _ => format!(
                r#"the tool `{name}` is not loaded. Load it with `discover_tools`: {{"load": ["{name}"]}}"#
            ),
        };
        Some(Err(Error::new(ErrorKind::Disabled, tombstone)))
    }

    /// A tool that is loaded, or in the state `least`.
    pub(super) async fn resolve(&self, name: &str, least: State) -> Found {
        let roster = &self.shared.roster;
        let look_up = || match roster.closed.is_cancelled() {
            true => Some(Err(Error::new(ErrorKind::Closed, "the toolkit is closed"))),
            false => self.look_up(name, least),
        };
        if let Some(outcome) = look_up() {
            return outcome;
        }
        Box::pin(self.ask_around(name, look_up)).await
    }

    /// The tool may belong to a source that is still loading, or to a server that is down.
    async fn ask_around(&self, name: &str, look_up: impl Fn() -> Option<Found>) -> Found {
        let roster = &self.shared.roster;
        let rules = self.shared.board.rules();
        let may_have =
            |member: &Arc<Member>| !self.verdict(&rules, name, member.id()).is_ruled_out();
        let mut answers: FuturesUnordered<_> = roster
            .members()
            .into_iter()
            .filter(may_have)
            .map(|member| roster.ask(member, name))
            .collect();
        let mut failure = None;
        while let Some(answer) = answers.next().await {
            failure = failure.or(answer.err());
            if let Some(outcome) = look_up() {
                return outcome;
            }
        }
        Err(failure.unwrap_or_else(|| self.unknown(name)))
    }

    fn unknown(&self, name: &str) -> Error {
        let (rules, snapshot, members) = (
            self.shared.board.rules(),
            self.shared.roster.snapshot(),
            self.shared.roster.members(),
        );
        let reachable = self
            .verdicts(&rules, &snapshot)
            .filter(|(_, verdict)| verdict.state != State::Off);
        let reachable: Vec<_> = reachable
            .map(|(entry, _)| &entry.tool)
            .chain(self.finders(&rules))
            .cloned()
            .collect();
        let mut unknown = Error::unknown_tool(name, &reachable);
        if rules.preset == Preset::Discover {
            unknown = Error::new(
                unknown.kind(),
                format!("{unknown} `discover_tools` searches for more."),
            );
        }
        let failed = members.iter().filter(|member| {
            member.tools().is_empty() && member.report().status().cause().is_some()
        });
        let failed: Vec<&str> = failed.map(|member| member.id().as_str()).collect();
        match failed.is_empty() {
            true => unknown,
            false => Error::new(
                unknown.kind(),
                format!("{unknown} Not loaded: {}.", failed.join(", ")),
            ),
        }
    }

    pub(super) fn mount(&self, name: &str) {
        if self.mounts.lock().insert(name.to_owned()) {
            // Whatever is at the end now keeps its place.
            let mut tail = self.tail.lock();
            let place = tail.len();
            tail.entry(name.to_owned()).or_insert(place);
            self.shared.roster.changes.notify();
        }
    }

    pub(super) async fn search(&self, query: &str, limit: usize) -> Matches {
        let (rules, snapshot) = (self.shared.board.rules(), self.shared.roster.snapshot());
        let build = || async {
            let mut all: Vec<Hit> = snapshot
                .entries
                .iter()
                .map(|entry| Hit::Tool(Arc::clone(&entry.tool)))
                .collect();
            all.extend(wiring::skills(&self.shared.roster.members()).await);
            let built = tokio::task::spawn_blocking(|| Index::new(all)).await;
            built.unwrap_or_else(|_| Index::new(Vec::new()))
        };
        let is_on = |name: &str| {
            snapshot
                .get(name)
                .is_some_and(|entry| self.verdict(&rules, name, &entry.source).state != State::Off)
        };
        let may_show = |hit: &Hit| {
            is_on(if let Hit::Tool(tool) = hit {
                tool.spec().name()
            } else {
                "skill"
            })
        };
        snapshot
            .index
            .get_or_init(build)
            .await
            .search(query, limit, self.shared.dense.as_ref(), may_show)
            .await
    }

    /// The instructions of the sources that the prompt speaks for, each with its source.
    ///
    /// A mount does not count, since a changed prompt would void a provider's cache.
    pub(super) fn instructions(&self) -> Vec<(SourceId, String)> {
        let (rules, snapshot) = (self.shared.board.rules(), self.shared.roster.snapshot());
        let standing = self
            .verdicts(&rules, &snapshot)
            .filter(|(_, verdict)| verdict.state == State::Loaded && verdict.cause != Cause::Mount);
        let standing: HashSet<&SourceId> = standing.map(|(entry, _)| &*entry.source).collect();
        let is_text_alone = |member: &Member| {
            member.tools().is_empty() && rules.decide("", member.id(), false).state == State::Loaded
        };
        let members = self.shared.roster.members();
        let speaking = members
            .iter()
            .filter(|member| standing.contains(member.id()) || is_text_alone(member));
        let text = |member: &Arc<Member>| match member.source.instructions()? {
            text if member.id().as_str() == "skills"
                && rules.preset == Preset::Discover
                && text.len() > self.shared.skills_budget =>
            {
                Some(discover::SKILLS_POINTER.to_owned())
            }
            text => Some(text),
        };
        speaking
            .filter_map(|member| Some((member.id().clone(), text(member)?)))
            .collect()
    }
}
