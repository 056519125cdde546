//! Many lists become one. It is a pure function of the lists, and of who held each name before.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use toolnexus_core::Tool;

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) tools: Vec<Arc<dyn Tool>>,
    by_name: HashMap<String, Holder>,
    /// The tools that `disable_tools` took out.
    pub(super) disabled: HashSet<String>,
    pub(super) losers: Vec<Loser>,
}

#[derive(Clone, Copy, PartialEq)]
struct Holder {
    list: usize,
    position: usize,
}

pub(super) struct Loser {
    pub(super) name: String,
    pub(super) list: usize,
    pub(super) lost_to: usize,
}

impl Snapshot {
    /// The first list wins a name, unless another holds it in `self`: a model may be using it.
    pub(super) fn next(&self, lists: &[Vec<Arc<dyn Tool>>], disabled: &HashSet<String>) -> Self {
        let all = || {
            let numbered = lists.iter().enumerate();
            numbered.flat_map(|(list, tools)| {
                tools
                    .iter()
                    .map(move |tool| (list, tool.spec().name(), tool))
            })
        };
        let mut winners = HashMap::new();
        for (list, name, _) in all() {
            if self
                .by_name
                .get(name)
                .is_some_and(|holder| holder.list == list)
            {
                winners.insert(name, list);
            } else {
                winners.entry(name).or_insert(list);
            }
        }

        let mut next = Self::default();
        for (list, name, tool) in all() {
            let (lost_to, name) = (winners[name], name.to_owned());
            if disabled.contains(&name) {
                next.disabled.insert(name);
            } else if lost_to != list || next.by_name.contains_key(&name) {
                next.losers.push(Loser {
                    name,
                    list,
                    lost_to,
                });
            } else {
                let position = next.tools.len();
                next.by_name.insert(name, Holder { list, position });
                next.tools.push(Arc::clone(tool));
            }
        }
        next
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.tools.get(self.by_name.get(name)?.position).cloned()
    }

    /// How many tools come from this list.
    pub(super) fn count(&self, list: usize) -> usize {
        self.by_name
            .values()
            .filter(|holder| holder.list == list)
            .count()
    }
}
