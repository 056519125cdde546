//! Keeps secrets out of messages.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

/// Shorter values, such as `1` or `dev`, would hide words all over a message, and protect nothing.
const MIN_SECRET_LEN: usize = 4;
/// From here on a secret is no word, and text that has it is quoting it.
const MIN_TOKEN_LEN: usize = 16;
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
    names: BTreeMap<(Reverse<usize>, String), Name>,
}

#[derive(Clone, Debug)]
struct Name {
    shown: String,
    /// One of its names says so. Any other variable may hold no more than a region or a team.
    is_credential: bool,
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
                let known = self.names.entry(key).or_insert_with(|| Name {
                    shown: format!("${{{name}}}"),
                    is_credential: false,
                });
                known.is_credential |= is_credential(name);
            }
        }
    }

    /// Hides a value that the user wrote out, if its name says that it is a secret.
    pub fn note(&mut self, name: &str, value: &str) {
        if is_credential(name) {
            self.add(name, value.strip_prefix("Bearer ").unwrap_or(value));
        }
    }

    /// `text`, with `${NAME}` in place of each secret.
    pub fn hide(&self, text: impl Into<String>) -> String {
        self.hide_where(text.into(), |_, _| true)
    }

    /// The same for a tool's result, which hiding must not corrupt: only credentials, and unless it
    /// is a failure, only long ones. The password `test` is also a part of `latest`.
    pub fn hide_in_result(&self, text: impl Into<String>, is_failure: bool) -> String {
        self.hide_where(text.into(), |secret, name| {
            name.is_credential && (is_failure || secret.len() >= MIN_TOKEN_LEN)
        })
    }

    fn hide_where(&self, mut text: String, is_hidden: impl Fn(&str, &Name) -> bool) -> String {
        for ((_, secret), name) in &self.names {
            if is_hidden(secret, name) && text.contains(secret) {
                text = text.replace(secret, &name.shown);
            }
        }
        text
    }
}

fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SIGNS.iter().any(|sign| name.contains(sign))
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.names.values().map(|name| &name.shown))
            .finish()
    }
}
