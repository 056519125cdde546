//! BM25 over word stems, and over trigrams to catch what stemming misses.

use std::collections::HashMap;

use super::words::{importance, stem, trigrams, words};

const K1: f32 = 2.0;
/// BM25's length normalization. It is below the usual 0.75, because a tool with a long description
/// usually does more, and is not just wordier.
const B: f32 = 0.4;
/// The share of a word's trigrams that a text must contain for them to count.
const MIN_OVERLAP: f32 = 0.4;

/// The fields of one text, each with its weight.
pub(super) type Fields<'a> = [(&'a str, f32)];

pub(super) struct LexicalIndex {
    stems: Postings,
    trigrams: Postings,
    count: usize,
}

/// For each term, the texts that have it, with its BM25 weight in each.
#[derive(Default)]
struct Postings {
    ids: HashMap<String, usize>,
    lists: Vec<Vec<(u32, f32)>>,
    lengths: Vec<f32>,
}

impl LexicalIndex {
    pub(super) fn new<'a>(texts: impl Iterator<Item = impl AsRef<Fields<'a>>>) -> Self {
        let (mut stems, mut parts) = (Postings::default(), Postings::default());
        let mut known: HashMap<String, (usize, Vec<usize>)> = HashMap::new();
        for fields in texts {
            stems.lengths.push(0.0);
            parts.lengths.push(0.0);
            for &(text, weight) in fields.as_ref() {
                for word in words(text) {
                    let terms = |word: &String| {
                        (
                            stems.id(stem(word)),
                            trigrams(word)
                                .into_iter()
                                .map(|trigram| parts.id(trigram))
                                .collect(),
                        )
                    };
                    let (stem, trigrams) = known.entry(word).or_insert_with_key(terms);
                    stems.add(*stem, weight);
                    trigrams
                        .iter()
                        .for_each(|trigram| parts.add(*trigram, weight));
                }
            }
        }
        let count = stems.lengths.len();
        Self {
            stems: stems.weighed(),
            trigrams: parts.weighed(),
            count,
        }
    }

    /// A score for each text. Zero is no match.
    pub(super) fn scores(&self, query: &str) -> Vec<f32> {
        let (mut scores, mut words) = (vec![0.0; self.count], words(query));
        words.sort_unstable();
        let (mut overlap, mut touched) = (vec![(0.0, 0.0); self.count], Vec::new());
        for repeats in words.chunk_by(PartialEq::eq) {
            let (word, stem) = (&repeats[0], stem(&repeats[0]));
            let importance = importance(&stem) * (repeats.len() as f32).sqrt();
            for &(text, weight) in self.stems.get(&stem) {
                scores[text as usize] += importance * weight;
            }
            // All the trigrams of a word together weigh as much as one stem.
            let trigrams = trigrams(word);
            let share = 1.0 / trigrams.len() as f32;
            for &(text, weight) in trigrams
                .iter()
                .flat_map(|trigram| self.trigrams.get(trigram))
            {
                let (shared, score) = &mut overlap[text as usize];
                if *shared == 0.0 {
                    touched.push(text as usize);
                }
                (*shared, *score) = (*shared + share, *score + share * weight);
            }
            for text in touched.drain(..) {
                let (shared, score) = std::mem::take(&mut overlap[text]);
                scores[text] += if shared >= MIN_OVERLAP {
                    importance * score
                } else {
                    0.0
                };
            }
        }
        scores
    }
}

impl Postings {
    fn id(&mut self, term: String) -> usize {
        *self.ids.entry(term).or_insert_with(|| {
            self.lists.push(Vec::new());
            self.lists.len() - 1
        })
    }

    /// Counts one occurrence of a term in the text that is being indexed.
    fn add(&mut self, term: usize, weight: f32) {
        let text = self.lengths.len() - 1;
        self.lengths[text] += weight;
        match self.lists[term].last_mut() {
            Some((last, count)) if *last as usize == text => *count += weight,
            _ => self.lists[term].push((text as u32, weight)),
        }
    }

    /// Replaces the counts with BM25 weights, so that a search only has to add them up.
    fn weighed(mut self) -> Self {
        let texts = self.lengths.len() as f32;
        let average = self.lengths.iter().sum::<f32>() / texts;
        for list in &mut self.lists {
            let idf = ((texts - list.len() as f32 + 0.5) / (list.len() as f32 + 0.5)).ln_1p();
            for (text, count) in list {
                let damping = K1 * (1.0 - B + B * self.lengths[*text as usize] / average);
                *count = idf * *count * (K1 + 1.0) / (*count + damping);
            }
        }
        self
    }

    fn get(&self, term: &str) -> &[(u32, f32)] {
        self.ids.get(term).map_or(&[], |&id| &self.lists[id])
    }
}
