use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use crate::embeddings::Embeddings;
use crate::lexical::Lexical;

/// The weights of a name, a description and the details. A name says the most in the fewest words.
const WEIGHTS: [f32; 3] = [3.0, 1.0, 0.2];
/// The share of a hybrid score that comes from meaning. The rest comes from the words.
const MEANING_SHARE: f32 = 0.7;
/// How many characters of a query or a field count.
const MAX_TEXT: usize = 2000;

/// One text that can be found. The first 2,000 characters of each of its fields count.
#[derive(Clone, Debug)]
pub struct Document<'a> {
    name: &'a str,
    description: &'a str,
    details: String,
}

impl<'a> Document<'a> {
    /// A document with no details. Its name weighs three times as much as its description, and
    /// may be in `snake_case` or `camelCase`.
    pub fn new(name: &'a str, description: &'a str) -> Self {
        Self {
            name,
            description,
            details: String::new(),
        }
    }

    /// Adds text that weighs a fifth as much as the description, such as a tool's arguments. It
    /// is never sent to an embedder.
    pub fn with_details(mut self, details: impl Into<String>) -> Self {
        self.details = details.into();
        self
    }
}

/// A fixed set of documents that is ready to be searched. The [crate's example](crate) builds one.
pub struct Index {
    names: Vec<String>,
    lexical: Lexical,
    /// What an embedder gets of each document.
    sentences: Vec<String>,
}

impl Index {
    /// Indexes the documents. For thousands of them that takes long enough to count as blocking.
    pub fn new(documents: &[Document<'_>]) -> Self {
        let texts = documents.iter().map(|it| {
            let fields = [it.name, it.description, &it.details];
            [0, 1, 2].map(|field| (start(fields[field]), WEIGHTS[field]))
        });
        let sentence = |it: &Document<'_>| {
            format!("{}: {}", heck::AsTitleCase(it.name), start(it.description))
        };
        Self {
            names: documents.iter().map(|it| it.name.to_owned()).collect(),
            lexical: Lexical::new(texts),
            sentences: documents.iter().map(sentence).collect(),
        }
    }

    /// Ranks the documents that match `query`. One whose name is the whole query comes first.
    ///
    /// With `embeddings`, 0.7 of each score is likeness of meaning. If the embedder fails, the
    /// search goes by words alone, and the ranking has a [warning](Ranking::warning).
    pub async fn search(&self, query: &str, embeddings: Option<&Embeddings>) -> Ranking {
        let query = start(query.trim());
        let (mut scores, mut warning) = (self.lexical.scores(query), None);
        if let Some(embeddings) = embeddings.filter(|_| !query.is_empty()) {
            match embeddings.scores(query, &self.sentences).await {
                Ok(cosines) => blend(&mut scores, &cosines),
                Err(cause) => {
                    warning = Some(format!(
                        "the search went by words alone, since the embedder failed: {cause}"
                    ));
                }
            }
        }
        let scored = scores.iter().zip(&self.names).enumerate();
        let matches = scored.filter_map(|(position, (&score, name))| {
            let is_named = name.eq_ignore_ascii_case(query);
            // Positive floats sort as their bits do. Of equal scores, the earlier document wins.
            (is_named || score > 0.0).then(|| (is_named, score.to_bits(), Reverse(position)))
        });
        Ranking {
            matches: matches.collect(),
            warning,
        }
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index")
            .field("documents", &self.names.len())
            .finish_non_exhaustive()
    }
}

/// The positions of the matching documents, best first. It sorts only as many as you take.
#[derive(Clone, Debug)]
pub struct Ranking {
    matches: BinaryHeap<(bool, u32, Reverse<usize>)>,
    warning: Option<String>,
}

impl Ranking {
    /// Why the search went by words alone, if it had an embedder that failed.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }
}

impl Iterator for Ranking {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.matches.pop().map(|(_, _, position)| position.0)
    }
}

/// Each kind of score is taken as a share of its best, since their scales have nothing in common.
fn blend(scores: &mut [f32], cosines: &[f32]) {
    let best = |scores: &[f32]| scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let (best_score, best_cosine) = (best(scores), best(cosines));
    for (score, cosine) in scores.iter_mut().zip(cosines) {
        *score = MEANING_SHARE * cosine.max(0.0) / best_cosine
            + (1.0 - MEANING_SHARE) * *score / best_score;
    }
}

fn start(text: &str) -> &str {
    text.char_indices()
        .nth(MAX_TEXT)
        .map_or(text, |(end, _)| &text[..end])
}
