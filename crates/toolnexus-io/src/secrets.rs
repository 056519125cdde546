//! Keeps secrets out of messages.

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
    /// Hides `value` from now on. If it is added under several names, the first is shown in its
    /// place.
    pub fn add(&mut self, name: &str, value: &str) {
        // A key that spans lines may be logged one line at a time.
        for part in value
            .lines()
            .map(str::trim)
            .filter(|part| part.len() >= MIN_SECRET_LEN)
        {
            // Inside JSON, a quote or a backslash is escaped, so that spelling is hidden too.
            for spelling in [
                part.to_owned(),
                part.replace('\\', r"\\").replace('"', r#"\""#),
            ] {
                let key = (Reverse(spelling.len()), spelling);
                let known = self.names.entry(key).or_insert_with(|| Name {
                    shown: format!("${{{name}}}"),
                    is_credential: false,
                    is_learned: false,
                });
                known.is_credential |= is_credential(name);
            }
        }
    }

    /// Hides a value that is written out in a config, but only if `name` marks it as a credential.
    pub fn note(&mut self, name: &str, value: &str) {
        if is_credential(name) {
            self.add(name, value.strip_prefix("Bearer ").unwrap_or(value));
        }
    }

    /// Hides the value of a header that was made for one request, here and in every clone.
    pub fn learn(&self, name: &str, value: &str) {
        let mut learned = self.learned();
        // A server may quote a token without its scheme, such as `Bearer`.
        let token = value.trim().split_once(' ').map(|(_, token)| token);
        let token = token.filter(|_| name.to_ascii_lowercase().ends_with("authorization"));
        let value = token.unwrap_or(value);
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

    fn hide_where(&self, mut text: String, is_hidden: impl Fn(&str, &Name) -> bool) -> String {
        let mut learned = Self::default();
        for (name, value) in &*self.learned() {
            learned.add(name, value);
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
