//! Scans folders for script files and builds their tools. It reads the files, but never runs them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;
use toolnexus_core::{Error, Notice, NoticeKind, name};
use toolnexus_io::home;
use walkdir::{DirEntry, WalkDir};

use crate::config::DEFAULT_PATTERN;
use crate::language::{self, Function};
use crate::{Language, ScriptTool, ScriptsConfig};

/// The most files and folders to visit under one configured folder.
const MAX_ENTRIES: usize = 2_000_000;
/// Folders of installed packages, whose functions are not the user's tools.
const SKIPPED_DIRS: [&str; 3] = ["node_modules", "renv", "site-packages"];

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) tools: Vec<Arc<ScriptTool>>,
    pub(crate) notices: Vec<Notice>,
}

#[derive(Clone, Debug)]
pub(crate) struct Script {
    pub(crate) folder: PathBuf,
    pub(crate) file: PathBuf,
    pub(crate) language: Language,
}

/// Scans the configured folders. This does blocking I/O, so call it off the async runtime.
pub(crate) fn scan(config: Arc<ScriptsConfig>) -> Result<Catalog, Error> {
    let pattern = Regex::new(&config.pattern).map_err(|error| {
        Error::invalid_config(format!(
            "the pattern for script files is not valid: {error}"
        ))
    })?;
    let mut scan = Scan::default();
    for folder in config.dirs() {
        scan.folder(folder, &pattern, config.is_recursive);
    }
    if scan.found.is_empty() && scan.notices.is_empty() {
        let name = match pattern.as_str() {
            DEFAULT_PATTERN => "be like `tool_weather.py` or `tool-stats.R`".to_owned(),
            own => format!("match `{own}`"),
        };
        let message = format!(
            "no tool was found: a file's name must {name}, and a function needs `@keywords mcpr_tool` in R, or `@tool` in its Python docstring"
        );
        scan.notices.push(Notice::new(NoticeKind::Warning, message));
    }
    let Scan { found, notices, .. } = scan;
    notices
        .iter()
        .for_each(|notice| tracing::warn!(%notice, "scanning for scripts"));
    tracing::info!(tools = found.len(), "scanned for scripts");

    let names = name::expose(&Vec::from_iter(
        found.iter().map(|(_, function)| &function.name),
    ));
    let tools = names
        .into_iter()
        .zip(found)
        .map(|(name, (script, function))| {
            Arc::new(ScriptTool::new(name, script, function, Arc::clone(&config)))
        });
    Ok(Catalog {
        tools: tools.collect(),
        notices,
    })
}

#[derive(Default)]
struct Scan {
    found: Vec<(Script, Function)>,
    notices: Vec<Notice>,
    /// The real paths of the files read so far. Overlapping folders or a link can lead to the same
    /// file twice.
    read: HashSet<PathBuf>,
    /// Maps each function name to its index in `found`.
    names: HashMap<String, usize>,
}

impl Scan {
    fn folder(&mut self, folder: &Path, pattern: &Regex, is_recursive: bool) {
        tracing::debug!(folder = %folder.display(), "looking for scripts");
        let folder = match dunce::canonicalize(home::expand(folder)) {
            Ok(folder) if folder.is_dir() => folder,
            Ok(_) => return self.note(NoticeKind::Warning, folder, "it is not a folder"),
            Err(error) => {
                return self.note(
                    NoticeKind::Warning,
                    folder,
                    format!("cannot read the folder: {error}"),
                );
            }
        };
        let walk = WalkDir::new(&folder)
            .follow_links(true)
            .max_depth(if is_recursive { usize::MAX } else { 1 })
            .sort_by_file_name();
        let mut entries = walk.into_iter().filter_entry(should_visit);
        for entry in entries.by_ref().take(MAX_ENTRIES) {
            match entry {
                Ok(entry)
                    if entry.file_type().is_file()
                        && pattern.is_match(&entry.file_name().to_string_lossy()) =>
                {
                    self.file(&folder, entry.into_path())
                }
                Ok(_) => {}
                Err(error) => {
                    // A cycle of links is the one error without an I/O cause. It hides no files, so
                    // it is not reported.
                    if let Some(cause) = error.io_error() {
                        self.note(
                            NoticeKind::Skipped,
                            error.path().unwrap_or(&folder),
                            cause.to_string(),
                        );
                    }
                }
            }
        }
        if entries.next().is_some() {
            self.note(
                NoticeKind::Warning,
                &folder,
                format!("the search stopped at the limit of {MAX_ENTRIES} files and folders"),
            );
        }
    }

    fn file(&mut self, folder: &Path, file: PathBuf) {
        if dunce::canonicalize(&file).is_ok_and(|real| !self.read.insert(real)) {
            return;
        }
        let Some(language) = Language::of(&file) else {
            return self.note(
                NoticeKind::Skipped,
                &file,
                "its name ends in neither `.R` nor `.py`",
            );
        };
        let parsed = match language::read(&file) {
            Ok(source) => language.parse(&source, &file),
            Err(error) => return self.note(NoticeKind::Skipped, &file, error.to_string()),
        };
        tracing::debug!(file = %file.display(), functions = parsed.functions.len(), "read a script");
        self.notices.extend(
            parsed
                .problems
                .into_iter()
                .map(|(kind, line, message)| Notice::new(kind, message).at(&file, Some(line))),
        );
        let script = Script {
            folder: folder.to_owned(),
            file,
            language,
        };
        parsed
            .functions
            .into_iter()
            .for_each(|function| self.add(script.clone(), function));
    }

    fn add(&mut self, script: Script, function: Function) {
        let mut loser = (script, function);
        let winner = match self.names.entry(loser.1.name.clone()) {
            Entry::Occupied(index) => &mut self.found[*index.get()],
            Entry::Vacant(index) => {
                index.insert(self.found.len());
                return self.found.push(loser);
            }
        };
        // Across files the first definition wins. Within one file the last does, because that is
        // the one that the interpreter will call.
        if winner.0.file == loser.0.file {
            std::mem::swap(winner, &mut loser);
        }
        let message = format!(
            "`{}` is left out for the one at {}:{}",
            loser.1.name,
            winner.0.file.display(),
            winner.1.line
        );
        self.notices
            .push(Notice::new(NoticeKind::Shadowed, message).at(loser.0.file, Some(loser.1.line)));
    }

    fn note(&mut self, kind: NoticeKind, path: &Path, message: impl Into<String>) {
        self.notices.push(Notice::new(kind, message).at(path, None));
    }
}

/// Skips installed packages and hidden entries. Editors and archivers leave hidden copies, such as
/// `._tool-stats.R`, that would otherwise match the pattern.
fn should_visit(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || SKIPPED_DIRS.contains(&&*name))
}
