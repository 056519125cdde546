use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Language;

pub(crate) const DEFAULT_PATTERN: &str = r"(?i)tool[-_].*\.(r|py)$";

/// Where a [`ScriptRegistry`](crate::ScriptRegistry) looks for tagged R and Python functions, and
/// how it runs them.
///
/// [`Language`] says how to tag a function. Scanning only reads the files, so no interpreter is
/// needed until a tool is called.
///
/// # Examples
///
/// ```
/// use toolnexus_scripts::{Language, ScriptRegistry, ScriptsConfig};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let folder = tempfile::tempdir()?;
/// let script = "def greet(name: str):\n    '''Greets a person. @tool'''\n    return 'Hi ' + name\n";
/// std::fs::write(folder.path().join("tool-greet.py"), script)?;
///
/// let config = ScriptsConfig::new()
///     .dir(folder.path())
///     .interpreter(Language::Python, ["uv", "run", "python"]);
/// let tools = ScriptRegistry::new(config).summary().await;
///
/// assert_eq!(tools[0].to_string(), "greet(name): Greets a person.");
/// # Ok(()) }
/// ```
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
    /// Creates a configuration with the default settings, which searches the folder `inst`.
    pub fn new() -> Self {
        Self {
            dirs: Vec::new(),
            pattern: DEFAULT_PATTERN.to_owned(),
            is_recursive: false,
            timeout: Duration::from_secs(60),
            interpreters: HashMap::new(),
        }
    }

    /// Adds a folder to search. The path may be relative, or start with `~`.
    ///
    /// The default folder, `inst`, is searched only if you add none. If two files define a function
    /// of the same name, the one that is found first is used: folders are searched in the order
    /// that you add them, and files in order of name. A folder that cannot be read is a warning in
    /// the registry's report, and not an error.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dirs.push(dir.into());
        self
    }

    /// Sets the regular expression that selects script files. It is matched against the file's
    /// name, and may match any part of it.
    ///
    /// The default is `(?i)tool[-_].*\.(r|py)$`, which matches `tool-stats.R` and
    /// `tool_weather.py`. Whatever the pattern, a file must end in `.R` or `.py`, in either case,
    /// and hidden files are skipped. An invalid pattern is not detected here, but makes the scan
    /// fail.
    pub fn pattern(mut self, regex: impl Into<String>) -> Self {
        self.pattern = regex.into();
        self
    }

    /// Sets whether subfolders are searched too. The default is `false`.
    ///
    /// Hidden folders are always skipped, and so are `node_modules`, `renv` and `site-packages`.
    pub fn recursive(mut self, recursive: bool) -> Self {
        self.is_recursive = recursive;
        self
    }

    /// Sets how long one call may take, including the start of the interpreter. The default is one
    /// minute. When it expires, the interpreter and its child processes are killed.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the command that runs scripts of `language`, as a program and its first arguments, such
    /// as `["uv", "run", "python"]`. It is not passed through a shell.
    ///
    /// The defaults are `Rscript` for R and `python3` for Python, or `python` on Windows. An empty
    /// command restores the default.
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
        let default = self.dirs.is_empty().then_some(Path::new("inst"));
        self.dirs.iter().map(PathBuf::as_path).chain(default)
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
