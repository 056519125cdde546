//! The parallel directory walk that `grep` and `glob` share. It returns the first results in path
//! order.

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

use crate::resolved_path::ResolvedPath;
use crate::workspace::{Access, Workspace};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 5_000_000;

/// The output for one file: its lines of text, and the byte offset at which each result ends.
#[derive(Default)]
pub(crate) struct Hits {
    pub(crate) text: String,
    pub(crate) ends: Vec<usize>,
}

pub(crate) struct Walk {
    start: PathBuf,
    target: ResolvedPath,
    is_confined: bool,
    /// The folder that shown paths are relative to.
    base: PathBuf,
    filter: Option<GlobFilter>,
    pub(crate) limit: usize,
}

struct GlobFilter {
    glob: GlobMatcher,
    /// Whether to match only the file's name, at any depth. This is so for a pattern with no `/`.
    is_name: bool,
}

impl Walk {
    pub(crate) fn new(
        workspace: &Workspace,
        path: Option<&str>,
        glob: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let target = workspace.resolve(
            path.filter(|path| !path.is_empty()).unwrap_or("."),
            Access::Read,
        )?;
        let (start, metadata) = (target.real().to_owned(), target.existing()?);
        if !metadata.is_dir() {
            target.require_file(&metadata)?;
        }
        let folder = if metadata.is_dir() {
            &start
        } else {
            start.parent().unwrap_or(&start)
        };
        let working_dir = workspace.working_dir()?;
        Ok(Self {
            filter: glob
                .filter(|glob| !glob.is_empty())
                .map(|glob| GlobFilter::new(glob, &start))
                .transpose()?,
            base: if start.starts_with(&working_dir) {
                working_dir
            } else {
                folder.to_owned()
            },
            limit: limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT),
            start,
            target,
            is_confined: workspace.is_confined(),
        })
    }

    /// Opens a file that the walk has found. When confined, this goes through the directory handle,
    /// because part of the path may have been replaced by a link since the walk saw it.
    pub(crate) fn open(&self, path: &Path) -> io::Result<File> {
        match self.is_confined {
            true => self
                .target
                .dir
                .open(self.inside(path))
                .map(cap_std::fs::File::into_std),
            false => File::open(path),
        }
    }

    /// Whether a path that the walk has found may be shown. When confined, it must be reachable
    /// through the directory handle, for the same reason as in [`Self::open`].
    pub(crate) fn may_list(&self, path: &Path) -> bool {
        !self.is_confined || self.target.dir.symlink_metadata(self.inside(path)).is_ok()
    }

    fn inside(&self, path: &Path) -> PathBuf {
        let mut inside = self.target.inside.clone();
        inside.extend(path.strip_prefix(&self.start).unwrap_or(path));
        inside
    }

    /// Searches every file and joins the results. Each thread calls `searcher` once to get its
    /// search function, which takes a file's real path and the path to display.
    pub(crate) fn run<S>(&self, cx: &Context, searcher: impl Fn() -> S) -> Result<String>
    where
        S: FnMut(&Path, &str) -> Hits + Send,
    {
        let first = FirstResults::new(self.limit);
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
        self.filter
            .as_ref()
            .is_none_or(|filter| match filter.is_name {
                true => filter.glob.is_match(path.file_name().unwrap_or_default()),
                false => filter.glob.is_match(&*relative(path, &self.start)),
            })
    }
}

impl GlobFilter {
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

/// Returns `path` relative to `base`. It is always under `base`, so slicing the bytes gives the
/// same result as `strip_prefix`, and is much faster.
fn relative<'a>(path: &'a Path, base: &Path) -> std::borrow::Cow<'a, str> {
    let rest = &path.as_os_str().as_encoded_bytes()[base.as_os_str().len()..];
    let separator = rest
        .first()
        .is_some_and(|&byte| std::path::is_separator(byte.into()));
    String::from_utf8_lossy(&rest[usize::from(separator)..])
}

/// Collects the first `limit` results in path order.
///
/// Once it is full, any path that sorts after the last one kept can be skipped. A search with many
/// matches therefore ends early, and its output still does not depend on thread timing.
struct FirstResults {
    limit: usize,
    is_full: AtomicBool,
    collected: Mutex<Collected>,
}

#[derive(Default)]
struct Collected {
    by_path: BTreeMap<Box<[u8]>, Hits>,
    count: usize,
}

impl FirstResults {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            is_full: AtomicBool::new(false),
            collected: Mutex::default(),
        }
    }

    fn is_past_the_limit(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        self.is_full.load(Ordering::Relaxed)
            && self
                .collected
                .lock()
                .by_path
                .last_key_value()
                .is_some_and(|(last, _)| path > &**last)
    }

    fn add(&self, path: &Path, hits: Hits) {
        if hits.ends.is_empty() {
            return;
        }
        let Collected { by_path, count } = &mut *self.collected.lock();
        *count += hits.ends.len();
        by_path.insert(path.as_os_str().as_encoded_bytes().into(), hits);
        // Drop files from the end, but keep at least one result beyond the limit. That is how
        // `into_text` knows that the output was truncated.
        while let Some(last) = by_path
            .last_entry()
            .filter(|last| *count - last.get().ends.len() > self.limit)
        {
            *count -= last.remove().ends.len();
        }
        self.is_full.store(*count > self.limit, Ordering::Relaxed);
    }

    fn into_text(self) -> String {
        let Collected { by_path, count } = self.collected.into_inner();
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
