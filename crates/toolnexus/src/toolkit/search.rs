//! Finds tools and skills from a few words.

use std::sync::Arc;

use toolnexus_core::{Tool, ToolSpec};
use toolnexus_search::{Document, Index};

use super::Toolkit;
use super::merge::Snapshot;
use crate::availability::State;

/// What a [search](crate::Toolkit::search) found, best first.
#[derive(Clone, Debug)]
pub struct Matches {
    hits: Vec<Hit>,
    warning: Option<String>,
}

/// One result of a search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Hit {
    /// A tool, loaded or discoverable.
    Tool(Arc<dyn Tool>),
    /// A skill, or another of a source's [search entries](crate::ToolSource::search_entries).
    #[non_exhaustive]
    Skill {
        /// The name that its tool takes.
        name: String,
        /// What it is for.
        description: String,
        /// The tool that loads it.
        tool: String,
    },
}

impl Matches {
    /// Returns the tools and skills that were found, best first.
    pub fn hits(&self) -> &[Hit] {
        &self.hits
    }

    /// Returns only the tools that were found, best first.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<dyn Tool>> {
        self.hits.iter().filter_map(|hit| match hit {
            Hit::Tool(tool) => Some(tool),
            Hit::Skill { .. } => None,
        })
    }

    /// Returns a warning if the embedder failed, so that only the words were searched.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }
}

impl Hit {
    /// Returns the name of the tool or skill.
    pub fn name(&self) -> &str {
        match self {
            Self::Tool(tool) => tool.spec().name(),
            Self::Skill { name, .. } => name,
        }
    }

    /// Returns the description of the tool or skill.
    pub fn description(&self) -> &str {
        match self {
            Self::Tool(tool) => tool.spec().description(),
            Self::Skill { description, .. } => description,
        }
    }
}

/// The index of everything in one snapshot. Tools that are switched off are filtered from the
/// results of each search, so that a switch does not need a new index.
pub(super) struct SearchIndex {
    hits: Vec<Hit>,
    index: Index,
}

impl SearchIndex {
    /// Builds the index. For a large list this is slow, so call it on a blocking thread.
    fn new(hits: Vec<Hit>) -> Self {
        let documents = hits.iter().map(|hit| {
            let document = Document::new(hit.name(), hit.description());
            match hit {
                Hit::Tool(tool) => document.with_details(arguments(tool.spec())),
                Hit::Skill { .. } => document,
            }
        });
        let index = Index::new(&Vec::from_iter(documents));
        Self { hits, index }
    }
}

impl Toolkit {
    /// Returns up to `limit` of the tools and skills that best match `query`. Those that are off
    /// are never returned.
    ///
    /// By default it matches words, and needs no model. With an
    /// [embedder](crate::ToolkitBuilder::embedder) it matches by meaning too. It does not wait for
    /// a source that is still loading.
    pub async fn search(&self, query: &str, limit: usize) -> Matches {
        self.caught_up().await;
        let (rules, snapshot) = (self.shared.rules.get(), self.snapshot());
        let index = snapshot.index.get_or_init(|| self.index(&snapshot));
        let SearchIndex { hits, index } = index.await;
        let is_on = |name: &str| {
            snapshot.get(name).is_some_and(|entry| {
                self.view.verdict_of(&rules, entry).state != State::Off
                    && self.is_visible(entry.tool.spec())
            })
        };
        let ranking = index.search(query, self.shared.embeddings.as_ref()).await;
        let warning = ranking.warning().map(str::to_owned);
        let hidden = self.hidden_names(&snapshot);
        let shown = ranking.filter_map(|position| match &hits[position] {
            Hit::Tool(tool) => is_on(tool.spec().name())
                .then(|| Hit::Tool(hidden.remove_from_tool(self.bind(tool)))),
            Hit::Skill {
                name,
                description,
                tool,
            } => {
                let source = &snapshot.get(tool).filter(|_| is_on(tool))?.source;
                Some(Hit::Skill {
                    name: name.clone(),
                    description: hidden.remove_from(description.clone(), source),
                    tool: tool.clone(),
                })
            }
        });
        Matches {
            hits: shown.take(limit).collect(),
            warning,
        }
    }

    async fn index(&self, snapshot: &Snapshot) -> SearchIndex {
        let tools = snapshot
            .entries
            .iter()
            .map(|it| Hit::Tool(Arc::clone(&it.tool)));
        let sources = self.sources();
        let entries = sources.iter().flat_map(|it| it.serving().search_entries());
        let skills = entries.map(|entry| Hit::Skill {
            name: entry.name().to_owned(),
            description: entry.description().to_owned(),
            tool: entry.tool().to_owned(),
        });
        let hits = tools.chain(skills).collect();
        let built = tokio::task::spawn_blocking(|| SearchIndex::new(hits)).await;
        built.unwrap_or_else(|_| SearchIndex::new(Vec::new()))
    }
}

/// The title, and the name and description of each argument.
fn arguments(spec: &ToolSpec) -> String {
    let arguments = spec.described_arguments();
    let described = arguments
        .iter()
        .flat_map(|(name, description)| [name.as_str(), description]);
    Vec::from_iter(spec.title().into_iter().chain(described)).join(" ")
}
