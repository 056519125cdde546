use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolnexus_core::{Error, Notice, NoticeKind};
use toolnexus_io::{document, home, text};

use super::McpConfig;

/// Claude Code keeps its history in the same file as its servers.
const MAX_SIZE: u64 = 64 << 20;

/// Where a config comes from: a path, JSON text or a JSON value.
///
/// A string is JSON text if it starts with `{`, `[` or a comment, and a path otherwise. A path
/// that ends in `.toml` is read as TOML.
#[derive(Clone)]
pub struct ConfigInput(Input);

#[derive(Clone)]
enum Input {
    File(PathBuf),
    Text(String),
    Value(Value),
}

/// A parsed config, and where it came from.
pub(super) struct Document {
    pub(super) root: Value,
    pub(super) file: Option<PathBuf>,
    pub(super) notices: Vec<Notice>,
}

impl ConfigInput {
    /// The path, if it is one.
    #[doc(hidden)]
    pub fn file(&self) -> Option<&Path> {
        match &self.0 {
            Input::File(path) => Some(path),
            _ => None,
        }
    }

    /// Blocks on the file.
    pub(super) fn read(self) -> Result<McpConfig, Error> {
        match self.0 {
            Input::Value(root) => McpConfig::new(Document {
                root,
                file: None,
                notices: Vec::new(),
            }),
            Input::Text(text) => parse(text.trim_start_matches('\u{FEFF}'), None),
            Input::File(path) => {
                let path = home::expand(path);
                let unreadable = |error| {
                    let message = format!("cannot read the config {}: {error}", path.display());
                    Error::invalid_config(message)
                };
                let text = text::read_exact(&path, MAX_SIZE).map_err(unreadable)?;
                parse(&text, Some(std::path::absolute(&path).map_err(unreadable)?))
            }
        }
    }
}

fn parse(text: &str, file: Option<PathBuf>) -> Result<McpConfig, Error> {
    let extension = file.as_deref().and_then(Path::extension);
    let parsed = match extension.is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        true => document::parse_toml(text).map(|root| (root, Vec::new())),
        false => document::parse_json(text).map(|root| (root, document::repeated_keys(text))),
    };
    let (root, repeated) = parsed.map_err(|error| {
        let message = format!("{}:{error}", title(file.as_deref()));
        Error::invalid_config(message)
    })?;
    let notices = repeated.into_iter().map(|(key, line)| {
        let message = format!("`{key}` is given twice, and the last one counts");
        let notice = Notice::new(NoticeKind::Warning, message);
        notice.at(title(file.as_deref()), Some(line))
    });
    let notices = notices.collect();
    McpConfig::new(Document {
        root,
        file,
        notices,
    })
}

/// What a message calls a config.
pub(super) fn title(file: Option<&Path>) -> String {
    file.map_or("<config>".to_owned(), |file| file.display().to_string())
}

impl From<&str> for ConfigInput {
    fn from(text: &str) -> Self {
        let start = text.trim_start_matches('\u{FEFF}').trim_start();
        let is_commented =
            start.starts_with("/*") || start.starts_with("//") && text.contains('\n');
        Self(match start.starts_with(['{', '[']) || is_commented {
            true => Input::Text(text.to_owned()),
            false => Input::File(text.into()),
        })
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
        Self(Input::File(path))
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
        Self(Input::Value(value))
    }
}

/// Text and values may hold secrets.
impl fmt::Debug for ConfigInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Input::File(path) => f.debug_tuple("ConfigInput").field(path).finish(),
            _ => f.debug_tuple("ConfigInput").finish_non_exhaustive(),
        }
    }
}
