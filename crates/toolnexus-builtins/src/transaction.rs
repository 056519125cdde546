//! Changes several files so that either all the changes are made or none is.

use std::collections::BTreeSet;
use std::fs::{self, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use cap_std::fs::{Metadata, OpenOptions};
use parking_lot::{Mutex, MutexGuard};
use toolnexus_core::{Context, Error};

use crate::resolved_path::ResolvedPath;

/// A set of file changes that are committed together.
///
/// New contents are first written to temporary files next to their targets. The commit then only
/// has to rename files, and can undo the earlier renames if one fails. Dropping a transaction
/// without committing leaves the disk as it was.
pub(crate) struct Transaction<'a> {
    steps: Vec<Step>,
    created_folders: Vec<(ResolvedPath, PathBuf)>,
    cx: &'a Context,
    _locks: (MutexGuard<'static, ()>, Vec<fs::File>),
}

struct Step {
    target: ResolvedPath,
    /// The temporary file with the new contents, or `None` for a removal.
    staged: Option<PathBuf>,
    /// A backup of the old file, kept for as long as a later step could fail.
    backup: Option<PathBuf>,
}

impl<'a> Transaction<'a> {
    /// Waits until no other transaction, in this process or another, is changing these paths. Read
    /// the files only after this returns, or a concurrent change could be overwritten.
    pub(crate) fn begin<'p>(
        targets: impl IntoIterator<Item = &'p ResolvedPath>,
        cx: &'a Context,
    ) -> Result<Self> {
        static IN_THIS_PROCESS: Mutex<()> = Mutex::new(());
        let process_lock = IN_THIS_PROCESS.lock();
        // Lock the folders and not the files, because a rename replaces a file and its lock with
        // it. Locking in sorted order prevents a deadlock between processes.
        let folders: BTreeSet<&Path> = targets
            .into_iter()
            .filter_map(|p| p.real().parent())
            .collect();
        let folders = folders.into_iter().filter(|folder| folder.is_dir());
        let locks: Vec<fs::File> = folders
            .filter_map(|folder| fs::File::open(folder).ok())
            .collect();
        for lock in &locks {
            while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && !cx.is_cancelled() {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        Ok(Self {
            steps: Vec::new(),
            created_folders: Vec::new(),
            cx,
            _locks: (process_lock, locks),
        })
    }

    /// Stages new contents for a file. It gets the permissions and the owner from `like` if that is
    /// given, and otherwise keeps its own.
    pub(crate) fn write(
        &mut self,
        target: &ResolvedPath,
        bytes: &[u8],
        like: Option<Metadata>,
    ) -> Result<()> {
        let existing = target.lookup()?;
        if let Some(existing) = &existing {
            target.require_file(existing)?;
        }
        let staged = self.stage(target, bytes, existing.is_some(), like.or(existing));
        staged.with_context(|| format!("cannot write {target}"))
    }

    /// Stages the removal of a file or a link.
    pub(crate) fn remove(&mut self, target: &ResolvedPath) {
        self.steps.push(Step {
            target: target.clone(),
            staged: None,
            backup: None,
        });
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        if self.cx.is_cancelled() {
            bail!(Error::cancelled());
        }
        let count = self.steps.len();
        for index in 0..count {
            let step = &mut self.steps[index];
            if let Err(error) = step.apply(index + 1 < count) {
                let error =
                    anyhow::Error::new(error).context(format!("cannot change {}", step.target));
                return Err(self.steps[..index].iter_mut().rev().fold(error, Step::undo));
            }
        }
        self.created_folders.clear();
        Ok(())
    }

    fn stage(
        &mut self,
        target: &ResolvedPath,
        bytes: &[u8],
        exists: bool,
        like: Option<Metadata>,
    ) -> io::Result<()> {
        if exists {
            // Check that the file is writable. A rename needs only permission on the folder, so it
            // would replace a read-only file.
            target
                .dir
                .open_with(&target.inside, OpenOptions::new().write(true))?;
        }
        let is_missing =
            |folder: &&Path| !folder.as_os_str().is_empty() && !target.dir.exists(folder);
        let missing: Vec<&Path> = target
            .inside
            .ancestors()
            .skip(1)
            .take_while(is_missing)
            .collect();
        for folder in missing.into_iter().rev() {
            target.dir.create_dir(folder)?;
            self.created_folders
                .push((target.clone(), folder.to_owned()));
        }

        let staged = temp_sibling(&target.inside);
        let mut file = target
            .dir
            .open_with(&staged, OpenOptions::new().write(true).create_new(true))?;
        self.steps.push(Step {
            target: target.clone(),
            staged: Some(staged),
            backup: None,
        });
        if let Some(like) = like {
            #[cfg(unix)]
            {
                use cap_std::fs::MetadataExt;
                // Ignore a failure. Only root can change a file's owner, and other users are
                // normally editing their own files.
                drop(std::os::unix::fs::fchown(
                    &file,
                    Some(like.uid()),
                    Some(like.gid()),
                ));
            }
            file.set_permissions(like.permissions())?;
        }
        file.write_all(bytes)?;
        file.sync_data()
    }
}

impl Step {
    fn apply(&mut self, may_be_undone: bool) -> io::Result<()> {
        let ResolvedPath { dir, inside, .. } = &self.target;
        let backup = self.backup.insert(temp_sibling(inside));
        let Some(staged) = &self.staged else {
            return dir.rename(inside, dir, backup);
        };
        if may_be_undone && dir.exists(inside) {
            // Some file systems have no hard links.
            dir.hard_link(inside, dir, &*backup)
                .or_else(|_| dir.copy(inside, dir, backup).map(drop))?;
        } else {
            self.backup = None;
        }
        dir.rename(staged, dir, inside)
    }

    /// Puts the old entry back. If even that fails, the backup stays and the error says where.
    fn undo(error: anyhow::Error, step: &mut Self) -> anyhow::Error {
        let ResolvedPath { dir, inside, .. } = &step.target;
        match step.backup.take() {
            Some(backup) if dir.rename(&backup, dir, inside).is_err() => {
                let name = backup.file_name().unwrap_or_default().display();
                error.context(format!(
                    "{} was changed; its old contents are in `{name}`",
                    step.target
                ))
            }
            None if dir.remove_file(inside).is_err() => {
                error.context(format!("{} was created", step.target))
            }
            _ => error,
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        for Step {
            target,
            staged,
            backup,
        } in &self.steps
        {
            for leftover in staged.iter().chain(backup) {
                drop(target.dir.remove_file(leftover));
            }
        }
        for (target, folder) in self.created_folders.iter().rev() {
            drop(target.dir.remove_dir(folder));
        }
    }
}

/// Returns a new temporary name in the same folder as `path`.
fn temp_sibling(path: &Path) -> PathBuf {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    path.with_file_name(format!(".toolnexus-{}-{number}.tmp", std::process::id()))
}
