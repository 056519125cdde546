//! Finds every `SKILL.md` under a folder, in parallel.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use toolnexus_core::CancellationToken;
use toolnexus_io::home;

use crate::Skipped;
use crate::skill_file::{self, LoadResult};

/// The most files and folders to visit under one root.
const MAX_ENTRIES: usize = 2_000_000;

pub(crate) fn is_skipped_dir(name: &OsStr) -> bool {
    name == ".git" || name == "node_modules"
}

pub(crate) fn is_skill_file(path: &Path) -> bool {
    (path.file_name()).is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"))
}

/// The paths on which the result of a scan depends.
#[derive(Default)]
pub(crate) struct Visited {
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) folders: Vec<PathBuf>,
    /// The skill files and the links.
    pub(crate) others: Vec<PathBuf>,
}

impl Visited {
    fn add(&mut self, entry: &DirEntry) {
        if entry.file_type().is_some_and(|kind| kind.is_dir()) {
            self.folders.push(entry.path().to_owned());
        } else if entry.path_is_symlink() || is_skill_file(entry.path()) {
            self.others.push(entry.path().to_owned());
        }
    }
}

/// Returns every skill and every skipped file under `roots`, in order of precedence: by root, and
/// within a root the shallowest first, and at one depth a skill whose folder has its name. Those that
/// are reached through a link come after the rest.
pub(crate) fn scan(
    roots: &[PathBuf],
    stop: &CancellationToken,
    visited: Option<&Mutex<Visited>>,
) -> Vec<LoadResult> {
    let mut scan = Scan {
        walked: Arc::default(),
        link_names: HashMap::new(),
        found: Vec::new(),
        entries: AtomicUsize::new(0),
        stop,
        visited,
    };
    for root in roots {
        let root = home::expand(root);
        scan.root(&root);
        visited.inspect(|visited| visited.lock().roots.push(root.to_path_buf()));
    }
    scan.found
}

struct Scan<'a> {
    /// The real paths of the folders from which a walk has started.
    walked: Arc<HashSet<PathBuf>>,
    /// The name of the first link to each folder, which is the folder's name as the user sees it.
    link_names: HashMap<PathBuf, String>,
    found: Vec<LoadResult>,
    entries: AtomicUsize,
    stop: &'a CancellationToken,
    visited: Option<&'a Mutex<Visited>>,
}

/// Where an entry comes in the order of precedence. The fields count in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    depth: usize,
    folder: FolderName,
    path: OsString,
}

/// How the name of a skill's folder compares with the skill's own. A copy such as `pdf-old` keeps the
/// name of the original.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum FolderName {
    Same,
    OtherCase,
    Different,
}

enum WalkEntry {
    Skill(LoadResult),
    Link(PathBuf),
}

impl Scan<'_> {
    /// Walks the root without following links, then walks the folders that its links point to, and
    /// so on in rounds. No folder is walked twice, so a cycle of links ends. Each round is sorted,
    /// so the result does not depend on thread timing.
    fn root(&mut self, root: &Path) {
        *self.entries.get_mut() = 0;
        let mut round = match dunce::canonicalize(root) {
            Ok(root) => vec![root],
            Err(error) => return self.found.push(Err(Skipped::unreadable(root, &error))),
        };
        while !round.is_empty() {
            round.sort();
            round.retain(|start| self.claim(start));
            let links = self.walk(&round);
            round = links.iter().filter_map(|link| self.follow(link)).collect();
        }
        if *self.entries.get_mut() > MAX_ENTRIES {
            let error =
                format!("the search stopped at the limit of {MAX_ENTRIES} files and folders");
            self.found.push(Err(Skipped::unreadable(root, &error)));
        }
    }

    /// Records `start` as the start of a walk. Returns `false` if another walk already covers it,
    /// which is not the case when a folder that walks skip lies between the two.
    fn claim(&mut self, start: &Path) -> bool {
        for folder in start.ancestors() {
            if self.walked.contains(folder) {
                return false;
            }
            if folder.file_name().is_some_and(is_skipped_dir) {
                break;
            }
        }
        Arc::make_mut(&mut self.walked).insert(start.to_owned())
    }

    /// Returns the folder that a link points to, unless that folder contains the link.
    fn follow(&mut self, link: &Path) -> Option<PathBuf> {
        match dunce::canonicalize(link) {
            Ok(target) if target.is_dir() && !link.starts_with(&target) => {
                let name = self.link_names.entry(target.clone());
                name.or_insert_with(|| file_name(link));
                Some(target)
            }
            Ok(_) => None,
            Err(error) => {
                let error = format!("the link leads nowhere: {error}");
                self.found.push(Err(Skipped::unreadable(link, &error)));
                None
            }
        }
    }

    /// Adds the skills under `starts`, and returns the links.
    fn walk(&mut self, starts: &[PathBuf]) -> Vec<PathBuf> {
        let Some((first, others)) = starts.split_first() else {
            return Vec::new();
        };
        let mut walker = WalkBuilder::new(first);
        for other in others {
            walker.add(other);
        }
        let walked = Arc::clone(&self.walked);
        walker.standard_filters(false).filter_entry(move |entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            !(is_skipped_dir(entry.file_name()) || is_folder && walked.contains(entry.path()))
        });

        let seen = Mutex::new(Vec::new());
        walker.build_parallel().run(|| {
            Box::new(|entry| {
                let is_too_many = self.entries.fetch_add(1, Ordering::Relaxed) >= MAX_ENTRIES;
                if is_too_many || self.stop.is_cancelled() {
                    return WalkState::Quit;
                }
                if let (Some(visited), Ok(entry)) = (self.visited, &entry) {
                    visited.lock().add(entry);
                }
                if let Some(keyed) = classify(entry, first, &self.link_names) {
                    seen.lock().push(keyed);
                }
                WalkState::Continue
            })
        });
        let mut seen = seen.into_inner();
        seen.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));

        let mut links = Vec::new();
        for (_, seen) in seen {
            match seen {
                WalkEntry::Skill(found) => self.found.push(found),
                WalkEntry::Link(link) => links.push(link),
            }
        }
        links
    }
}

/// Classifies an entry as a skill file or a link, and returns it with its rank.
/// Returns `None` for any other entry.
fn classify(
    entry: Result<DirEntry, ignore::Error>,
    start: &Path,
    link_names: &HashMap<PathBuf, String>,
) -> Option<(Rank, WalkEntry)> {
    let entry = match entry {
        Ok(entry) => entry,
        Err(error) => {
            let (path, error) = match &error {
                ignore::Error::WithPath { path, err } => (&**path, &**err),
                error => (start, error),
            };
            return Some((
                Rank {
                    depth: 0,
                    folder: FolderName::Different,
                    path: path.into(),
                },
                WalkEntry::Skill(Err(Skipped::unreadable(path, error))),
            ));
        }
    };
    let (path, kind) = (entry.path(), entry.file_type()?);
    let is_skill_file_name = is_skill_file(path);
    let mut folder = FolderName::Different;
    let seen = if is_skill_file_name && (kind.is_file() || kind.is_symlink() && path.is_file()) {
        let parent = path.parent()?;
        let name = link_names
            .get(parent)
            .cloned()
            .unwrap_or_else(|| file_name(parent));
        let found = skill_file::read(path, &name);
        match found.as_ref().map(|(skill, _)| skill.name()) {
            Ok(own) if own == name => folder = FolderName::Same,
            Ok(own) if own.eq_ignore_ascii_case(&name) => folder = FolderName::OtherCase,
            _ => {}
        }
        WalkEntry::Skill(found)
    } else if kind.is_symlink() {
        WalkEntry::Link(path.to_owned())
    } else if is_skill_file_name && !kind.is_dir() {
        WalkEntry::Skill(Err(Skipped::unreadable(path, &"it is not a regular file")))
    } else {
        return None;
    };
    let (depth, path) = (entry.depth(), entry.into_path().into());
    Some((
        Rank {
            depth,
            folder,
            path,
        },
        seen,
    ))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
