//! Splits text into search terms.

use std::collections::HashSet;
use std::sync::LazyLock;

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_segmentation::UnicodeSegmentation;

/// English words that say nothing about a subject, including greetings and polite phrases.
const STOP_WORDS: &str = "a about above after again all also am an and any are as at be because been before being \
    between both but by can could d did do does doing during each for from further had has have having he hello her here \
    hey hi him his how i if in into is it its itself just like ll m may me might more most must my myself need no nor \
    not of on once only or other our ours out over own please re s same shall she should so some such t than thanks that \
    the their them then there these they this those through to too under until us ve very want was we were what when where \
    which while who whom why will with would you your yours";

/// Words that usually phrase a request rather than name its subject. They are rare in tool
/// descriptions, so BM25 alone would weigh them too heavily.
const FRAMING_WORDS: &str = "able anything assist available based best certain current detail find get give good \
    great help include information interested kindly know let look make new particular possible provide really \
    recommend regarding related see show someone something specific suggest tell thing try use way";

/// The words of a text in lower case, with `snake_case` and `camelCase` taken apart.
pub(super) fn words(text: &str) -> Vec<String> {
    static STOP: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    let mut words = Vec::new();
    for word in text.unicode_words() {
        let parts = word.to_snake_case();
        // Keep the whole word too, so that `GitHub` matches `github` as well as `git` and `hub`.
        if parts.contains('_') && word.chars().all(char::is_alphanumeric) {
            words.push(word.to_lowercase());
        }
        words.extend(
            parts
                .split('_')
                .filter(|part| !part.is_empty() && !STOP.contains(part))
                .map(str::to_owned),
        );
    }
    words
}

pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// How much a stem of a query counts.
pub(super) fn importance(term: &str) -> f32 {
    static FRAMING: LazyLock<HashSet<String>> =
        LazyLock::new(|| FRAMING_WORDS.split(' ').map(stem).collect());
    if FRAMING.contains(term) { 0.4 } else { 1.0 }
}

/// Returns the trigrams of a word, with its start and end marked. They let a search find `finance`
/// from `financial`, `weather` inside `weatherbot`, and misspelled words.
pub(super) fn trigrams(word: &str) -> Vec<String> {
    let letters: Vec<char> = ['<']
        .into_iter()
        .chain(word.chars().take(64))
        .chain(['>'])
        .collect();
    letters.windows(3).map(String::from_iter).collect()
}
