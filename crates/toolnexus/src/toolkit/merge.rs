//! Many lists become one. It is a pure function of the lists, and of who held each name before.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::OnceCell;
use toolnexus_core::{SourceId, Tool};

use crate::search::Index;

/// The tools of one source.
pub(super) struct List {
    pub(super) source: SourceId,
    pub(super) tools: Vec<Arc<dyn Tool>>,
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) entries: Vec<Entry>,
    by_name: HashMap<String, usize>,
    pub(super) losers: Vec<Loser>,
    /// Built on the first search.
    pub(super) index: OnceCell<Index>,
}

pub(super) struct Entry {
    pub(super) tool: Arc<dyn Tool>,
    pub(super) source: Arc<SourceId>,
}

pub(super) struct Loser {
    pub(super) name: String,
    pub(super) source: Arc<SourceId>,
    pub(super) lost_to: SourceId,
}

impl Entry {
    pub(super) fn name(&self) -> &str {
        self.tool.spec().name()
    }
}

impl Snapshot {
    /// The first list wins a name, unless another holds it in `self`: a model may be using it.
    pub(super) fn next(
        &self,
        lists: &[List],
        replacements: &HashMap<String, Arc<dyn Tool>>,
    ) -> Self {
        let mut winners = HashMap::new();
        for List { source, tools } in lists {
            for name in tools.iter().map(|tool| tool.spec().name()) {
                let winner = winners.entry(name).or_insert(source);
                if self.get(name).is_some_and(|held| *held.source == *source) {
                    *winner = source;
                }
            }
        }

        let mut next = Self::default();
        for List { source, tools } in lists {
            let source = Arc::new(source.clone());
            for tool in tools {
                let (name, source) = (tool.spec().name().to_owned(), Arc::clone(&source));
                let winner = winners[name.as_str()];
                if *winner != *source || next.by_name.contains_key(&name) {
                    next.losers.push(Loser {
                        name,
                        source,
                        lost_to: winner.clone(),
                    });
                } else {
                    let tool = Arc::clone(replacements.get(&name).unwrap_or(tool));
                    next.by_name.insert(name, next.entries.len());
                    next.entries.push(Entry { tool, source });
                }
            }
        }
        next
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(*self.by_name.get(name)?)
    }
}
