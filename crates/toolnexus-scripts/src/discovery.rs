//! From folders to tools. It reads files, and runs none.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;
use toolnexus_core::{Error, Notice, NoticeKind, name};
use toolnexus_io::home;
use walkdir::{DirEntry, WalkDir};

use crate::language::{self, Function};
use crate::{Language, ScriptTool, ScriptsConfig};

/// The most files and folders that are looked at under one folder.
const MAX_ENTRIES: usize = 2_000_000;
/// Other people's code.
const NEVER_ENTERED: [&str; 3] = ["node_modules", "renv", "site-packages"];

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

/// Blocks.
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
        let message = format!(
            "no tool was found: a file's name must match `{pattern}`, and a function needs `@keywords mcpr_tool` in R, or `@tool` in its Python docstring"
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
    /// The real path of each file, which two folders or a link may lead to.
    read: HashSet<PathBuf>,
    /// Each name's place in `found`.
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
        let mut entries = walk.into_iter().filter_entry(is_ours);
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
                    // A link that goes round in a circle has no cause, and loses nothing.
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
            Ok(source) => language.parse(&source),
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
        // Within a file the interpreter keeps the last definition.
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

/// Editors and archivers leave hidden copies, such as `._tool-stats.R`.
fn is_ours(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || NEVER_ENTERED.contains(&&*name))
}
