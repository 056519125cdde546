//! Changes to several files that land together, or not at all.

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

use crate::place::Place;

/// New contents are first written beside their files. Only renames remain for the commit, and each
/// of those can be undone. Dropping a transaction leaves the disk as it was.
pub(crate) struct Transaction<'a> {
    steps: Vec<Step>,
    created_folders: Vec<(Place, PathBuf)>,
    cx: &'a Context,
    _locks: (MutexGuard<'static, ()>, Vec<fs::File>),
}

struct Step {
    place: Place,
    /// Holds the new contents. `None` for a removal.
    staged: Option<PathBuf>,
    /// Holds the old entry while a later step could still fail.
    backup: Option<PathBuf>,
}

impl<'a> Transaction<'a> {
    /// Waits until nobody else is changing these places. Read them only after this.
    pub(crate) fn begin<'p>(
        places: impl IntoIterator<Item = &'p Place>,
        cx: &'a Context,
    ) -> Result<Self> {
        static IN_THIS_PROCESS: Mutex<()> = Mutex::new(());
        let ours = IN_THIS_PROCESS.lock();
        // The folder is locked, as a rename replaces the file. The order rules out a deadlock.
        let folders: BTreeSet<&Path> = places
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
            _locks: (ours, locks),
        })
    }

    /// Stages new contents. The file keeps its permissions and owner, or takes those of `like`.
    pub(crate) fn write(
        &mut self,
        place: &Place,
        bytes: &[u8],
        like: Option<Metadata>,
    ) -> Result<()> {
        let existing = place.lookup()?;
        if let Some(existing) = &existing {
            place.require_file(existing)?;
        }
        let staged = self.stage(place, bytes, existing.is_some(), like.or(existing));
        staged.with_context(|| format!("cannot write {place}"))
    }

    /// Stages the removal of a file or a link.
    pub(crate) fn remove(&mut self, place: &Place) {
        self.steps.push(Step {
            place: place.clone(),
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
                    anyhow::Error::new(error).context(format!("cannot change {}", step.place));
                return Err(self.steps[..index].iter_mut().rev().fold(error, Step::undo));
            }
        }
        self.created_folders.clear();
        Ok(())
    }

    fn stage(
        &mut self,
        place: &Place,
        bytes: &[u8],
        exists: bool,
        like: Option<Metadata>,
    ) -> io::Result<()> {
        if exists {
            // A rename would get past a file's own write protection.
            place
                .dir
                .open_with(&place.inside, OpenOptions::new().write(true))?;
        }
        let is_missing =
            |folder: &&Path| !folder.as_os_str().is_empty() && !place.dir.exists(folder);
        let missing: Vec<&Path> = place
            .inside
            .ancestors()
            .skip(1)
            .take_while(is_missing)
            .collect();
        for folder in missing.into_iter().rev() {
            place.dir.create_dir(folder)?;
            self.created_folders
                .push((place.clone(), folder.to_owned()));
        }

        let staged = beside(&place.inside);
        let mut file = place
            .dir
            .open_with(&staged, OpenOptions::new().write(true).create_new(true))?;
        self.steps.push(Step {
            place: place.clone(),
            staged: Some(staged),
            backup: None,
        });
        if let Some(like) = like {
            #[cfg(unix)]
            {
                use cap_std::fs::MetadataExt;
                // Only root may give a file away, and for others the owner is right already.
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
        let Place { dir, inside, .. } = &self.place;
        let backup = self.backup.insert(beside(inside));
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
        let Place { dir, inside, .. } = &step.place;
        match step.backup.take() {
            Some(backup) if dir.rename(&backup, dir, inside).is_err() => {
                let name = backup.file_name().unwrap_or_default().display();
                error.context(format!(
                    "{} was changed; its old contents are in `{name}`",
                    step.place
                ))
            }
            None if dir.remove_file(inside).is_err() => {
                error.context(format!("{} was created", step.place))
            }
            _ => error,
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        for Step {
            place,
            staged,
            backup,
        } in &self.steps
        {
            for leftover in staged.iter().chain(backup) {
                drop(place.dir.remove_file(leftover));
            }
        }
        for (place, folder) in self.created_folders.iter().rev() {
            drop(place.dir.remove_dir(folder));
        }
    }
}

fn beside(path: &Path) -> PathBuf {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    path.with_file_name(format!(".toolnexus-{}-{number}.tmp", std::process::id()))
}
