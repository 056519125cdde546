//! The search of a folder that `grep` and `glob` share. It gives the first `results` in path order,
//! and says what it has `skipped`.

mod glob;
mod ignore_rules;
mod results;
mod skipped;
mod tree;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use toolnexus_core::{Context, Error, ToolResult};

use self::glob::GlobFilter;
use self::results::FirstResults;
pub(crate) use self::results::Hits;
pub(crate) use self::skipped::Reason;
use self::skipped::Skipped;
use self::tree::Entry;
use crate::resolved_path::ResolvedPath;
use crate::workspace::{Access, Workspace};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 5_000_000;

pub(crate) struct Walk {
    start: PathBuf,
    target: ResolvedPath,
    /// Whether the call has named a file, and not a folder.
    pub(crate) is_one_file: bool,
    is_confined: bool,
    /// The folder that shown paths are relative to.
    base: PathBuf,
    filter: Option<GlobFilter>,
    pub(crate) limit: usize,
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
            is_one_file: !metadata.is_dir(),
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
    pub(crate) fn run<S>(&self, cx: &Context, searcher: impl Fn() -> S + Sync) -> Result<ToolResult>
    where
        S: FnMut(&Path, &str) -> Hits,
    {
        let (first, skipped) = (&FirstResults::new(self.limit), &Skipped::default());
        let skip = |reason, path: &Path| skipped.add(reason, &relative(path, &self.base));
        let visitor = || {
            let mut search = searcher();
            move |entry: Entry<'_>| match entry {
                Entry::File(path) => {
                    let hits = search(path, &relative(path, &self.base));
                    hits.skipped.inspect(|reason| skip(*reason, path));
                    first.add(path, hits);
                }
                Entry::UnreadableFolder(path) if self.may_list(path) => {
                    skip(Reason::Unreadable, path)
                }
                Entry::Link(path)
                    if (self.includes(path) || path.is_dir()) && self.may_list(path) =>
                {
                    skip(Reason::Link, path)
                }
                Entry::Ignored(path, kind)
                    if (kind.is_dir() || self.includes(path)) && self.may_list(path) =>
                {
                    skip(Reason::Ignored, path)
                }
                _ => {}
            }
        };
        match self.is_one_file {
            true => visitor()(Entry::File(&self.start)),
            false => tree::visit(
                &self.start,
                |path| !cx.is_cancelled() && !first.is_past_the_limit(path),
                |path| self.includes(path),
                visitor,
            ),
        }
        if cx.is_cancelled() {
            bail!(Error::cancelled());
        }
        Ok(first.to_result(skipped))
    }

    fn includes(&self, path: &Path) -> bool {
        self.filter.as_ref().is_none_or(|filter| {
            filter.is_negated
                != match filter.is_name {
                    true => filter.globs.is_match(path.file_name().unwrap_or_default()),
                    false => filter.globs.is_match(&*relative(path, &self.start)),
                }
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
