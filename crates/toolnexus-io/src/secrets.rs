//! Keeps secrets out of messages.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

/// Shorter values, such as `1` or `dev`, would hide words all over a message, and protect nothing.
const MIN_SECRET_LEN: usize = 4;
const SIGNS: [&str; 7] = [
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
    names: BTreeMap<(Reverse<usize>, String), String>,
}

impl Secrets {
    /// Hides `value` from now on. The first name that it gets stays.
    pub fn add(&mut self, name: &str, value: &str) {
        // A key that spans lines may be logged one line at a time.
        for part in value
            .lines()
            .map(str::trim)
            .filter(|part| part.len() >= MIN_SECRET_LEN)
        {
            // Inside JSON, a quote or a backslash is spelled another way.
            for spelling in [
                part.to_owned(),
                part.replace('\\', r"\\").replace('"', r#"\""#),
            ] {
                let key = (Reverse(spelling.len()), spelling);
                self.names
                    .entry(key)
                    .or_insert_with(|| format!("${{{name}}}"));
            }
        }
    }

    /// Hides a value that the user wrote out, if its name says that it is a secret.
    pub fn note(&mut self, name: &str, value: &str) {
        let lowercase = name.to_ascii_lowercase();
        if SIGNS.iter().any(|sign| lowercase.contains(sign)) {
            self.add(name, value.strip_prefix("Bearer ").unwrap_or(value));
        }
    }

    /// `text`, with `${NAME}` in place of each secret.
    pub fn hide(&self, text: impl Into<String>) -> String {
        let hide = |text: String, ((_, secret), name): (&(_, String), &String)| {
            if text.contains(secret) {
                text.replace(secret, name)
            } else {
                text
            }
        };
        self.names.iter().fold(text.into(), hide)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names.values()).finish()
    }
}
