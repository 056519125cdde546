//! Finds every `SKILL.md` under a folder, in parallel.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use toolnexus_core::CancellationToken;
use toolnexus_io::home;

use crate::Skipped;
use crate::skill_file::{self, Found};

/// The most files and folders that are looked at under one root.
const MAX_ENTRIES: usize = 2_000_000;

pub(crate) fn is_never_entered(name: &OsStr) -> bool {
    name == ".git" || name == "node_modules"
}

/// Everything under `roots`, in order of precedence: by root, then the shallowest first.
pub(crate) fn scan(roots: &[PathBuf], stop: &CancellationToken) -> Vec<Found> {
    let mut scan = Scan {
        walked: Arc::default(),
        found: Vec::new(),
        entries: AtomicUsize::new(0),
        stop,
    };
    for root in roots {
        scan.root(&home::expand(root));
    }
    scan.found
}

struct Scan<'a> {
    /// The real paths of the folders from which a walk has started.
    walked: Arc<HashSet<PathBuf>>,
    found: Vec<Found>,
    entries: AtomicUsize,
    stop: &'a CancellationToken,
}

enum Seen {
    Skill(Found),
    Link(PathBuf),
}

impl Scan<'_> {
    /// Walks the root without following links, then the folders that its links lead to, and so on.
    /// No folder is walked twice, so cycles end, and the result does not depend on thread timing.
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

    /// Notes that a walk starts here, unless another covers it.
    fn claim(&mut self, start: &Path) -> bool {
        for folder in start.ancestors() {
            if self.walked.contains(folder) {
                return false;
            }
            if folder.file_name().is_some_and(is_never_entered) {
                break;
            }
        }
        Arc::make_mut(&mut self.walked).insert(start.to_owned())
    }

    /// The folder that a link leads to, unless that is one above the link.
    fn follow(&mut self, link: &Path) -> Option<PathBuf> {
        match dunce::canonicalize(link) {
            Ok(target) => Some(target).filter(|to| to.is_dir() && !link.starts_with(to)),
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
            !(is_never_entered(entry.file_name()) || is_folder && walked.contains(entry.path()))
        });

        let seen = Mutex::new(Vec::new());
        walker.build_parallel().run(|| {
            Box::new(|entry| {
                let is_too_many = self.entries.fetch_add(1, Ordering::Relaxed) >= MAX_ENTRIES;
                if is_too_many || self.stop.is_cancelled() {
                    return WalkState::Quit;
                }
                if let Some(keyed) = look_at(entry, first) {
                    seen.lock().push(keyed);
                }
                WalkState::Continue
            })
        });
        let mut seen = seen.into_inner();
        seen.sort_unstable_by(|(a, _), (b, _)| (a.0, a.1.as_os_str()).cmp(&(b.0, b.1.as_os_str())));

        let mut links = Vec::new();
        for (_, seen) in seen {
            match seen {
                Seen::Skill(found) => self.found.push(found),
                Seen::Link(link) => links.push(link),
            }
        }
        links
    }
}

/// What an entry is to us, with its depth and path to sort by.
fn look_at(
    entry: Result<DirEntry, ignore::Error>,
    start: &Path,
) -> Option<((usize, PathBuf), Seen)> {
    let entry = match entry {
        Ok(entry) => entry,
        Err(error) => {
            let (path, error) = match &error {
                ignore::Error::WithPath { path, err } => (&**path, &**err),
                error => (start, error),
            };
            return Some((
                (0, path.to_owned()),
                Seen::Skill(Err(Skipped::unreadable(path, error))),
            ));
        }
    };
    let (path, kind) = (entry.path(), entry.file_type()?);
    let is_named_so = entry.file_name().eq_ignore_ascii_case("SKILL.md");
    let seen = if is_named_so && (kind.is_file() || kind.is_symlink() && path.is_file()) {
        Seen::Skill(skill_file::read(path))
    } else if kind.is_symlink() {
        Seen::Link(path.to_owned())
    } else if is_named_so && !kind.is_dir() {
        Seen::Skill(Err(Skipped::unreadable(path, &"it is not a regular file")))
    } else {
        return None;
    };
    Some(((entry.depth(), entry.into_path()), seen))
}
