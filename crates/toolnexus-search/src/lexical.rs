//! BM25 over stems, and over pieces of words for what stems miss.

use std::collections::HashMap;

use super::words::{importance, pieces, stem, words};

const K1: f32 = 2.0;
/// Below the usual 0.75: a tool with a long description does more, and is not just wordier.
const B: f32 = 0.4;
/// Of a word's pieces, the share that a text must have for them to count.
const MIN_OVERLAP: f32 = 0.4;

/// A text to be found, in parts that weigh differently.
pub(super) type Fields<'a> = [(&'a str, f32)];

pub(super) struct Lexical {
    stems: Postings,
    pieces: Postings,
    count: usize,
}

/// For each term, the texts that have it, with its BM25 weight in each.
#[derive(Default)]
struct Postings {
    ids: HashMap<String, usize>,
    lists: Vec<Vec<(u32, f32)>>,
    lengths: Vec<f32>,
}

impl Lexical {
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
                            pieces(word)
                                .into_iter()
                                .map(|piece| parts.id(piece))
                                .collect(),
                        )
                    };
                    let (stem, pieces) = known.entry(word).or_insert_with_key(terms);
                    stems.add(*stem, weight);
                    pieces.iter().for_each(|piece| parts.add(*piece, weight));
                }
            }
        }
        let count = stems.lengths.len();
        Self {
            stems: stems.weighed(),
            pieces: parts.weighed(),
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
            // All the pieces of a word together weigh as much as one stem.
            let pieces = pieces(word);
            let share = 1.0 / pieces.len() as f32;
            for &(text, weight) in pieces.iter().flat_map(|piece| self.pieces.get(piece)) {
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

    /// Counts a term for the last text.
    fn add(&mut self, term: usize, weight: f32) {
        let text = self.lengths.len() - 1;
        self.lengths[text] += weight;
        match self.lists[term].last_mut() {
            Some((last, count)) if *last as usize == text => *count += weight,
            _ => self.lists[term].push((text as u32, weight)),
        }
    }

    /// Turns counts into weights, so that a search only adds.
    fn weighed(mut self) -> Self {
        let texts = self.lengths.len() as f32;
        let average = self.lengths.iter().sum::<f32>() / texts;
        for list in &mut self.lists {
            let rarity = ((texts - list.len() as f32 + 0.5) / (list.len() as f32 + 0.5)).ln_1p();
            for (text, count) in list {
                let damping = K1 * (1.0 - B + B * self.lengths[*text as usize] / average);
                *count = rarity * *count * (K1 + 1.0) / (*count + damping);
            }
        }
        self
    }

    fn get(&self, term: &str) -> &[(u32, f32)] {
        self.ids.get(term).map_or(&[], |&id| &self.lists[id])
    }
}
