//! Finds tools and skills from a few words.

mod dense;
mod lexical;
mod words;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use toolnexus_core::{Tool, ToolSpec};

pub(crate) use self::dense::Dense;
use self::lexical::Lexical;

/// A name says more than a description, and a list of arguments less.
const WEIGHTS: [f32; 3] = [3.0, 1.0, 0.2];
/// The share of meaning in a hybrid score. The rest is the words'.
const DENSE_SHARE: f32 = 0.7;
/// How many characters of a query or a field count.
const MAX_TEXT: usize = 2000;

/// What a [search](crate::Toolkit::search) found, best first.
#[derive(Clone, Debug)]
pub struct Matches {
    hits: Vec<Hit>,
    warning: Option<String>,
}

/// One thing that can be found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Hit {
    /// A tool, loaded or discoverable.
    Tool(Arc<dyn Tool>),
    /// A skill, which the `skill` tool loads.
    #[non_exhaustive]
    #[expect(missing_docs, reason = "the names say it all")]
    Skill { name: String, description: String },
}

impl Matches {
    /// The tools and skills.
    pub fn hits(&self) -> &[Hit] {
        &self.hits
    }

    /// The tools alone.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<dyn Tool>> {
        self.hits.iter().filter_map(|hit| match hit {
            Hit::Tool(tool) => Some(tool),
            Hit::Skill { .. } => None,
        })
    }

    /// Says so if the embedder failed, and the search went by words alone.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }
}

impl Hit {
    /// The name of the tool or skill.
    pub fn name(&self) -> &str {
        match self {
            Self::Tool(tool) => tool.spec().name(),
            Self::Skill { name, .. } => name,
        }
    }

    /// What it is for.
    pub fn description(&self) -> &str {
        match self {
            Self::Tool(tool) => tool.spec().description(),
            Self::Skill { description, .. } => description,
        }
    }
}

pub(crate) struct Index {
    all: Vec<Hit>,
    lexical: Lexical,
    /// What an embedder gets of each.
    sentences: Vec<String>,
}

impl Index {
    /// Takes long enough for a large list to count as blocking.
    pub(crate) fn new(all: Vec<Hit>) -> Self {
        let arguments = |hit: &Hit| {
            if let Hit::Tool(tool) = hit {
                arguments(tool.spec())
            } else {
                String::new()
            }
        };
        let arguments: Vec<String> = all.iter().map(arguments).collect();
        let texts = all.iter().zip(&arguments).map(|(hit, arguments)| {
            let fields = [hit.name(), hit.description(), arguments];
            [0, 1, 2].map(|field| (start(fields[field]), WEIGHTS[field]))
        });
        let lexical = Lexical::new(texts);
        let sentence = |hit: &Hit| {
            format!(
                "{}: {}",
                heck::AsTitleCase(hit.name()),
                start(hit.description())
            )
        };
        Self {
            sentences: all.iter().map(sentence).collect(),
            lexical,
            all,
        }
    }

    pub(crate) async fn search(
        &self,
        query: &str,
        limit: usize,
        dense: Option<&Dense>,
        may_show: impl Fn(&Hit) -> bool,
    ) -> Matches {
        let query = start(query.trim());
        let (mut scores, mut warning) = (self.lexical.scores(query), None);
        if let Some(dense) = dense.filter(|_| !query.is_empty()) {
            match dense.scores(query, &self.sentences).await {
                Ok(cosines) => blend(&mut scores, &cosines),
                Err(cause) => {
                    warning = Some(format!(
                        "the search went by words alone, since the embedder failed: {cause}"
                    ))
                }
            }
        }
        // The bits of a positive float are in its order. Of equals, the earlier comes first.
        let found =
            scores
                .iter()
                .zip(&self.all)
                .enumerate()
                .filter_map(|(index, (&score, hit))| {
                    let is_named = hit.name().eq_ignore_ascii_case(query);
                    (is_named || score > 0.0).then(|| (is_named, score.to_bits(), Reverse(index)))
                });
        let mut ranked: BinaryHeap<_> = found.collect();
        let best_first =
            std::iter::from_fn(|| ranked.pop()).map(|(_, _, index)| &self.all[index.0]);
        let hits = best_first
            .filter(|hit| may_show(hit))
            .take(limit)
            .cloned()
            .collect();
        Matches { hits, warning }
    }
}

/// Each kind of score is taken as a share of its best, since their scales have nothing in common.
fn blend(scores: &mut [f32], cosines: &[f32]) {
    let best = |scores: &[f32]| scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let (best_score, best_cosine) = (best(scores), best(cosines));
    for (score, cosine) in scores.iter_mut().zip(cosines) {
        *score =
            DENSE_SHARE * cosine.max(0.0) / best_cosine + (1.0 - DENSE_SHARE) * *score / best_score;
    }
}

/// The title, and the name and description of each argument.
fn arguments(spec: &ToolSpec) -> String {
    let properties = spec.input_schema()["properties"]
        .as_object()
        .into_iter()
        .flatten();
    let described = properties.flat_map(|(name, schema)| {
        [
            name.as_str(),
            schema["description"].as_str().unwrap_or_default(),
        ]
    });
    spec.title()
        .into_iter()
        .chain(described)
        .collect::<Vec<_>>()
        .join(" ")
}

fn start(text: &str) -> &str {
    text.char_indices()
        .nth(MAX_TEXT)
        .map_or(text, |(end, _)| &text[..end])
}
