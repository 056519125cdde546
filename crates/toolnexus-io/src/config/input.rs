use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// Where a config comes from: a path, JSON text or a JSON value.
///
/// A string is JSON text if it starts with `{`, `[` or a comment, and a path otherwise. A path
/// that ends in `.toml` is read as TOML.
#[derive(Clone)]
pub enum ConfigInput {
    /// A file.
    File(PathBuf),
    /// JSON text.
    Text(String),
    /// JSON that is parsed already.
    Value(Value),
}

impl ConfigInput {
    /// The path, if it is a file.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            _ => None,
        }
    }
}

impl From<&str> for ConfigInput {
    fn from(text: &str) -> Self {
        let start = text.trim_start_matches('\u{FEFF}').trim_start();
        let is_commented =
            start.starts_with("/*") || start.starts_with("//") && text.contains('\n');
        match start.starts_with(['{', '[']) || is_commented {
            true => Self::Text(text.to_owned()),
            false => Self::File(text.into()),
        }
    }
}

impl From<String> for ConfigInput {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for ConfigInput {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<PathBuf> for ConfigInput {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}

impl From<&PathBuf> for ConfigInput {
    fn from(path: &PathBuf) -> Self {
        path.clone().into()
    }
}

impl From<&Path> for ConfigInput {
    fn from(path: &Path) -> Self {
        path.to_owned().into()
    }
}

impl From<Value> for ConfigInput {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

/// Text and values may hold secrets, so only a path is shown.
impl fmt::Debug for ConfigInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file() {
            Some(path) => f.debug_tuple("ConfigInput").field(&path).finish(),
            None => f.debug_tuple("ConfigInput").finish_non_exhaustive(),
        }
    }
}
