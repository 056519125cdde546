use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Language;

/// Where to look for tagged functions, and how to run them.
#[derive(Clone, Debug)]
#[must_use]
pub struct ScriptsConfig {
    dirs: Vec<PathBuf>,
    pub(crate) pattern: String,
    pub(crate) is_recursive: bool,
    pub(crate) timeout: Duration,
    interpreters: HashMap<Language, Vec<OsString>>,
}

impl ScriptsConfig {
    /// Looks in the folder `inst`, until you name another.
    pub fn new() -> Self {
        Self {
            dirs: Vec::new(),
            pattern: r"(?i)tool[-_].*\.(r|py)$".to_owned(),
            is_recursive: false,
            timeout: Duration::from_secs(60),
            interpreters: HashMap::new(),
        }
    }

    /// Adds a folder. It may be relative or start with `~`. The first function of a name wins.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dirs.push(dir.into());
        self
    }

    /// Sets the regular expression that a file's name must match. The default,
    /// `(?i)tool[-_].*\.(r|py)$`, takes `tool-stats.R` and `tool_weather.py`.
    pub fn pattern(mut self, regex: impl Into<String>) -> Self {
        self.pattern = regex.into();
        self
    }

    /// Looks in subfolders too, but not in hidden ones or those of installed packages.
    pub fn recursive(mut self, recursive: bool) -> Self {
        self.is_recursive = recursive;
        self
    }

    /// Sets how long a call may take. The default is a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the command that runs a file of this language, such as `["uv", "run", "python"]`. The
    /// defaults are `Rscript` and `python3`, which is `python` on Windows.
    pub fn interpreter(
        mut self,
        language: Language,
        command: impl IntoIterator<Item: Into<OsString>>,
    ) -> Self {
        self.interpreters
            .insert(language, command.into_iter().map(Into::into).collect());
        self
    }

    pub(crate) fn dirs(&self) -> impl Iterator<Item = &Path> {
        let usual = self.dirs.is_empty().then_some(Path::new("inst"));
        self.dirs.iter().map(PathBuf::as_path).chain(usual)
    }

    pub(crate) fn command(&self, language: Language) -> &[OsString] {
        self.interpreters.get(&language).map_or(&[], Vec::as_slice)
    }
}

impl Default for ScriptsConfig {
    fn default() -> Self {
        Self::new()
    }
}
