//! The parallel walk under `grep` and `glob`. It gives the first results in path order.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context as _, Result, bail};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use toolnexus_core::{Context, Error};

use crate::place::Place;
use crate::workspace::{Access, Workspace};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 5_000_000;

/// What one file adds to the output: whole lines, and where each result ends among them.
#[derive(Default)]
pub(crate) struct Hits {
    pub(crate) text: String,
    pub(crate) ends: Vec<usize>,
}

pub(crate) struct Walk {
    start: PathBuf,
    place: Place,
    is_confined: bool,
    /// The folder that shown paths are relative to.
    base: PathBuf,
    only: Option<Only>,
    pub(crate) limit: usize,
}

struct Only {
    glob: GlobMatcher,
    /// A pattern with no `/` matches the name, at any depth.
    is_name: bool,
}

impl Walk {
    pub(crate) fn new(
        workspace: &Workspace,
        path: Option<&str>,
        glob: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let place = workspace.place(
            path.filter(|path| !path.is_empty()).unwrap_or("."),
            Access::Read,
        )?;
        let (start, metadata) = (place.real().to_owned(), place.existing()?);
        if !metadata.is_dir() {
            place.require_file(&metadata)?;
        }
        let folder = if metadata.is_dir() {
            &start
        } else {
            start.parent().unwrap_or(&start)
        };
        let working_dir = workspace.working_dir()?;
        Ok(Self {
            only: glob
                .filter(|glob| !glob.is_empty())
                .map(|glob| Only::new(glob, &start))
                .transpose()?,
            base: if start.starts_with(&working_dir) {
                working_dir
            } else {
                folder.to_owned()
            },
            limit: limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT),
            start,
            place,
            is_confined: workspace.is_confined(),
        })
    }

    /// Opens a file that the walk has found. The walk goes by paths, which can change under it.
    pub(crate) fn open(&self, path: &Path) -> io::Result<File> {
        match self.is_confined {
            true => self
                .place
                .dir
                .open(self.inside(path))
                .map(cap_std::fs::File::into_std),
            false => File::open(path),
        }
    }

    /// Whether a file that the walk has found is one that may be named.
    pub(crate) fn may_name(&self, path: &Path) -> bool {
        !self.is_confined || self.place.dir.symlink_metadata(self.inside(path)).is_ok()
    }

    fn inside(&self, path: &Path) -> PathBuf {
        let mut inside = self.place.inside.clone();
        inside.extend(path.strip_prefix(&self.start).unwrap_or(path));
        inside
    }

    /// Runs one `searcher` per thread on each file's real and shown path, and joins the results.
    pub(crate) fn run<S>(&self, cx: &Context, searcher: impl Fn() -> S) -> Result<String>
    where
        S: FnMut(&Path, &str) -> Hits + Send,
    {
        let first = First::new(self.limit);
        let mut walker = WalkBuilder::new(&self.start);
        walker
            .hidden(false)
            .require_git(false)
            .add_custom_ignore_filename(".rgignore");
        walker.filter_entry(|entry| entry.file_name() != ".git");
        walker.build_parallel().run(|| {
            let (mut search, first) = (searcher(), &first);
            Box::new(move |entry| {
                let Ok(entry) = entry else {
                    return WalkState::Continue;
                };
                let path = entry.path();
                if cx.is_cancelled() {
                    return WalkState::Quit;
                }
                if first.is_past_the_limit(path) {
                    return WalkState::Skip;
                }
                if entry.file_type().is_some_and(|kind| kind.is_file()) && self.includes(path) {
                    first.add(path, search(path, &relative(path, &self.base)));
                }
                WalkState::Continue
            })
        });
        if cx.is_cancelled() {
            bail!(Error::cancelled());
        }
        Ok(first.into_text())
    }

    fn includes(&self, path: &Path) -> bool {
        self.only.as_ref().is_none_or(|only| match only.is_name {
            true => only.glob.is_match(path.file_name().unwrap_or_default()),
            false => only.glob.is_match(&*relative(path, &self.start)),
        })
    }
}

impl Only {
    fn new(pattern: &str, start: &Path) -> Result<Self> {
        let inside = Path::new(pattern)
            .strip_prefix(start)
            .ok()
            .and_then(Path::to_str);
        let inside = inside.unwrap_or(pattern).trim_start_matches("./");
        if Path::new(inside).has_root() || inside.starts_with("../") {
            bail!("the pattern `{pattern}` leaves the searched folder; put its folder into `path`");
        }
        let glob = GlobBuilder::new(inside).literal_separator(true).build();
        let glob = glob
            .context("the pattern is not a valid glob")?
            .compile_matcher();
        Ok(Self {
            glob,
            is_name: !pattern.contains('/'),
        })
    }
}

/// `path` is always under `base`, so cutting bytes does what `strip_prefix` does, much faster.
fn relative<'a>(path: &'a Path, base: &Path) -> std::borrow::Cow<'a, str> {
    let rest = &path.as_os_str().as_encoded_bytes()[base.as_os_str().len()..];
    let separator = rest
        .first()
        .is_some_and(|&byte| std::path::is_separator(byte.into()));
    String::from_utf8_lossy(&rest[usize::from(separator)..])
}

/// The files with the first results so far. Once they fill the limit, every later path can be
/// skipped, so a common match ends early, and the outcome still does not depend on thread timing.
struct First {
    limit: usize,
    is_full: AtomicBool,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    by_path: BTreeMap<Box<[u8]>, Hits>,
    count: usize,
}

impl First {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            is_full: AtomicBool::new(false),
            kept: Mutex::default(),
        }
    }

    fn is_past_the_limit(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        self.is_full.load(Ordering::Relaxed)
            && self
                .kept
                .lock()
                .by_path
                .last_key_value()
                .is_some_and(|(last, _)| path > &**last)
    }

    fn add(&self, path: &Path, hits: Hits) {
        if hits.ends.is_empty() {
            return;
        }
        let Kept { by_path, count } = &mut *self.kept.lock();
        *count += hits.ends.len();
        by_path.insert(path.as_os_str().as_encoded_bytes().into(), hits);
        // One result beyond the limit stays, as the proof that the output is cut.
        while let Some(last) = by_path
            .last_entry()
            .filter(|last| *count - last.get().ends.len() > self.limit)
        {
            *count -= last.remove().ends.len();
        }
        self.is_full.store(*count > self.limit, Ordering::Relaxed);
    }

    fn into_text(self) -> String {
        let Kept { by_path, count } = self.kept.into_inner();
        let (mut text, mut room) = (String::new(), self.limit);
        for hits in by_path.into_values() {
            let taken = hits.ends.len().min(room);
            room -= taken;
            text += &hits.text[..taken.checked_sub(1).map_or(0, |last| hits.ends[last])];
        }
        match count {
            0 => text += "No matches.",
            _ if count <= self.limit => drop(text.pop()),
            _ => {
                text += &format!(
                    "[Cut at {} results. Narrow the search, or raise `limit`.]",
                    self.limit
                )
            }
        }
        text
    }
}
