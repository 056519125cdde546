//! Keeps secrets out of messages.
//!
//! Each source has the [`Secrets`] that it hides in its own errors. All of them are also known to
//! the whole process, so that [`hide_known`] can clean text of any origin, such as a dependency's log.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Shorter values, such as `1` or `dev`, are not hidden. That would garble messages and protect
/// nothing.
const MIN_SECRET_LEN: usize = 4;
/// A secret of this length cannot be an ordinary word, so text that contains it is quoting it.
const MIN_TOKEN_LEN: usize = 16;
/// How many header values are remembered. It needs a limit, because a signature is different for
/// each request.
const MAX_LEARNED: usize = 256;
/// How many secrets of each kind the whole process remembers.
const MAX_KNOWN: usize = 2048;
/// A name that contains one of these words is that of a credential.
const CREDENTIAL_WORDS: [&str; 7] = [
    "key",
    "token",
    "secret",
    "pass",
    "auth",
    "credential",
    "cookie",
];

/// Values that must not be shown, each with the name to show in its place.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that a secret which contains another is hidden whole.
    names: BTreeMap<(Reverse<usize>, String), Name>,
    /// The names and values of headers that were sent, oldest first. Clones share them.
    learned: Arc<Mutex<VecDeque<(String, String)>>>,
    is_callers: bool,
}

#[derive(Clone, Debug)]
struct Name {
    shown: String,
    /// Whether one of its names marks it as a credential. Other variables may hold something
    /// harmless, such as a region.
    is_credential: bool,
    is_learned: bool,
}

impl Secrets {
    /// Creates the secrets of one caller's own connection.
    pub fn of_caller() -> Self {
        Self {
            is_callers: true,
            ..Self::default()
        }
    }

    /// Hides `value` from now on. If it is added under several names, the first is shown in its
    /// place.
    pub fn add(&mut self, name: &str, value: &str) {
        let known = if self.is_callers {
            &CALLERS
        } else {
            &CONFIGURED
        };
        known.remember(name, value);
        self.insert(name, value);
    }

    fn insert(&mut self, name: &str, value: &str) {
        for spelling in spellings(value) {
            let key = (Reverse(spelling.len()), spelling);
            let known = self.names.entry(key).or_insert_with(|| Name {
                shown: format!("${{{name}}}"),
                is_credential: false,
                is_learned: false,
            });
            known.is_credential |= is_credential(name) || name.starts_with("caller:");
        }
    }

    /// Hides a value that is written out in a config, but only if `name` marks it as a credential.
    pub fn note(&mut self, name: &str, value: &str) {
        if is_credential(name) {
            self.add(name, value.strip_prefix("Bearer ").unwrap_or(value));
        }
    }

    /// Hides each credential in the query of a URL, such as `?api_key=…`. The URL may be a part of
    /// a longer text.
    pub fn note_query(&mut self, text: &str) {
        let queries = text.split_whitespace().filter_map(|word| {
            let (_, query) = word.split_once("://")?.1.split_once('?')?;
            query.split(['#', '"', '\'']).next()
        });
        let pairs = queries.flat_map(|query| query.split('&'));
        for (name, value) in pairs.filter_map(|pair| pair.split_once('=')) {
            self.note(name, value);
        }
    }

    /// Hides the value of a header that was made for one request, here and in every clone.
    pub fn learn(&self, name: &str, value: &str) {
        let mut learned = self.learned();
        // A server may quote a token without its scheme, such as `Bearer`.
        let token = value.trim().split_once(' ').map(|(_, token)| token);
        let token = token.filter(|_| name.to_ascii_lowercase().ends_with("authorization"));
        let value = token.unwrap_or(value);
        SENT.remember(name, value);
        learned.retain(|(_, known)| known != value);
        if learned.len() == MAX_LEARNED {
            learned.pop_front();
        }
        learned.push_back((name.to_owned(), value.to_owned()));
    }

    /// Returns a copy for one call. What the copy [learns](Self::learn) is not shared with the
    /// original.
    pub fn fork(&self) -> Self {
        Self {
            names: self.names.clone(),
            learned: Arc::default(),
            is_callers: self.is_callers,
        }
    }

    fn learned(&self) -> MutexGuard<'_, VecDeque<(String, String)>> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `text` with `${NAME}` in place of each secret.
    pub fn hide(&self, text: impl Into<String>) -> String {
        self.hide_where(text.into(), |_, _| true)
    }

    /// Like [`hide`](Self::hide), for a tool's result, which must not be corrupted.
    ///
    /// It hides only credentials, and in a success only long ones: the password `test` is also a
    /// part of the word `latest`.
    pub fn hide_in_result(&self, text: impl Into<String>, is_failure: bool) -> String {
        self.hide_where(text.into(), |secret, name| match is_failure {
            true => name.is_credential || name.is_learned,
            false => name.is_credential && secret.len() >= MIN_TOKEN_LEN,
        })
    }

    /// Returns `json` with a mark in place of each secret, so that it can be stored. It returns
    /// `None` if the text quotes a [learned](Self::learn) value, which a later run would not know.
    pub fn redact(&self, json: &str) -> Option<String> {
        if self.hide_where(json.to_owned(), |_, name| name.is_learned) != json {
            return None;
        }
        let redact = |text: String, (secret, mark): (&str, String)| text.replace(secret, &mark);
        Some(self.marks().into_iter().fold(json.to_owned(), redact))
    }

    /// Undoes [`redact`](Self::redact). If a secret is no longer known, its mark stays, and the text
    /// is then not JSON.
    pub fn restore(&self, redacted: String) -> String {
        let restore = |text: String, (secret, mark): (&str, String)| text.replace(&mark, secret);
        self.marks().into_iter().rev().fold(redacted, restore)
    }

    /// Each secret with its mark. A mark is set off by control characters, which JSON never contains.
    fn marks(&self) -> Vec<(&str, String)> {
        let (mut counts, mut marks) = (BTreeMap::<&str, usize>::new(), Vec::new());
        for ((_, secret), Name { shown, .. }) in &self.names {
            let count = counts.entry(shown).or_default();
            *count += 1;
            marks.push((secret.as_str(), format!("\u{2}{shown}{count}\u{3}")));
        }
        marks
    }

    fn hide_where(&self, mut text: String, is_hidden: impl Fn(&str, &Name) -> bool) -> String {
        let mut learned = Self::default();
        for (name, value) in &*self.learned() {
            learned.insert(name, value);
        }
        learned
            .names
            .values_mut()
            .for_each(|it| it.is_learned = true);
        let mut all = Vec::from_iter(self.names.iter().chain(&learned.names));
        all.sort_by_key(|((length, _), _)| *length);
        for ((_, secret), name) in all {
            if is_hidden(secret, name) && text.contains(secret) {
                text = text.replace(secret, &name.shown);
            }
        }
        text
    }
}

/// The ways in which a text may quote `value`.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    // A key that spans lines may be logged one line at a time.
    let parts = value.lines().map(str::trim);
    // In JSON and in Rust's `Debug`, a quote or a backslash is escaped.
    let escaped = |part: &str| part.replace('\\', r"\\").replace('"', r#"\""#);
    let long_parts = parts.filter(|part| part.len() >= MIN_SECRET_LEN);
    long_parts.flat_map(move |part| [part.to_owned(), escaped(part), escaped(&escaped(part))])
}

/// The latest secrets of one kind in the whole process, oldest first. Each has its first name, and
/// whether any of its names is that of a credential.
struct Known(parking_lot::Mutex<VecDeque<(String, String, bool)>>);

static CONFIGURED: Known = Known(parking_lot::Mutex::new(VecDeque::new()));
/// These are kept apart, so that a stream of signatures cannot push out a configured key.
static SENT: Known = Known(parking_lot::Mutex::new(VecDeque::new()));
/// So are these, since there may be any number of callers.
static CALLERS: Known = Known(parking_lot::Mutex::new(VecDeque::new()));

impl Known {
    fn remember(&self, name: &str, value: &str) {
        let mut known = self.0.lock();
        for spelling in spellings(value) {
            let at = known.iter().rposition(|(it, ..)| *it == spelling);
            let old = at.and_then(|at| known.remove(at));
            if known.len() == MAX_KNOWN {
                known.pop_front();
            }
            let mut entry = old.unwrap_or_else(|| (spelling, name.to_owned(), false));
            entry.2 |= is_credential(name);
            known.push_back(entry);
        }
    }

    fn each(mut visit: impl FnMut(&str, &str)) {
        for known in [&CONFIGURED, &SENT, &CALLERS] {
            known
                .0
                .lock()
                .iter()
                .for_each(|(secret, name, _)| visit(secret, name));
        }
    }
}

/// Returns the known secrets that must stay out of a file which people share, longest first.
///
/// The value of any variable counts as a secret in a message. Here a short word or number, such as
/// the `info` of `${LOG_LEVEL}`, does not, unless it is a credential. It would be found in other words.
pub fn confidential() -> Vec<String> {
    let is_plain = |value: &str| {
        let is_all = |test: fn(&u8) -> bool| value.as_bytes().iter().all(test);
        value.len() < 12 && is_all(u8::is_ascii_alphabetic)
            || value.len() < 6 && is_all(u8::is_ascii_digit)
    };
    let mut secrets = Vec::new();
    for known in [&CONFIGURED, &SENT, &CALLERS] {
        let known = known.0.lock();
        let kept = known.iter().filter(|it| it.2 || !is_plain(&it.0));
        secrets.extend(kept.map(|(secret, ..)| secret.clone()));
    }
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    secrets
}

/// Makes a secret that no source has, such as a token of our own server, known to [`hide_known`].
pub fn remember(name: &str, value: &str) {
    CONFIGURED.remember(name, value);
}

/// Returns `text` with `${NAME}` in place of each secret that this process has used.
pub fn hide_known(mut text: String) -> String {
    let mut quoted = Vec::new();
    Known::each(|secret, name| {
        if text.contains(secret) {
            quoted.push((secret.to_owned(), format!("${{{name}}}")));
        }
    });
    quoted.sort_by_key(|(secret, _)| Reverse(secret.len()));
    for (secret, shown) in quoted {
        text = text.replace(&secret, &shown);
    }
    text
}

/// Cuts `bytes` to at most `length`. If that would split a secret, which could then not be
/// recognized and hidden, the cut is made before it.
pub fn truncate(bytes: &mut Vec<u8>, length: usize) {
    let mut end = length.min(bytes.len());
    let (kept, rest) = bytes.split_at(end);
    Known::each(|secret, _| {
        let secret = secret.as_bytes();
        let is_split_at = |&at: &usize| {
            let goes_on = secret[at..].iter().zip(rest).all(|(a, b)| a == b);
            !rest.is_empty() && goes_on && kept.ends_with(&secret[..at])
        };
        if let Some(at) = (1..secret.len()).rev().find(is_split_at) {
            end = end.min(kept.len() - at);
        }
    });
    bytes.truncate(end);
}

/// Whether the name of a variable or a header says that it holds a credential.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_WORDS.iter().any(|sign| name.contains(sign))
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.names.values().map(|name| &name.shown))
            .finish()
    }
}
