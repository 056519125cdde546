//! Edits text files that people also edit by hand, such as scope files. Every function here blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::text;

/// The right to replace one file. Other processes wait for it until this is dropped.
#[derive(Debug)]
pub struct LockedFile {
    /// The target of any symbolic link, so that the link itself is not replaced.
    path: PathBuf,
    folder: PathBuf,
    _lock: File,
}

/// Reads a file's text. It is `None` if there is no such file.
pub fn read(path: &Path, limit: u64) -> io::Result<Option<String>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        // Reading a pipe or a terminal, which a link could point to, might never end.
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a file")),
        _ => text::read_exact(path, limit).map(Some),
    }
}

/// Gives `edited` the line endings that `original` has.
pub fn with_line_endings_of(original: &str, edited: &str) -> String {
    let edited = edited.replace("\r\n", "\n");
    match original.contains("\r\n") {
        true => edited.replace('\n', "\r\n"),
        false => edited,
    }
}

impl LockedFile {
    /// Waits for the lock. The file need not exist, and its folder is created.
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        if path.is_symlink() {
            return Err(io::Error::other("it is a link to nothing"));
        }
        let folder = path.parent().unwrap_or(&path).to_owned();
        fs::create_dir_all(&folder)?;
        // The file is about to be replaced, which would lose a lock on it. So the folder is locked on
        // Unix, and a separate file elsewhere.
        let lock = match cfg!(unix) {
            true => File::open(&folder)?,
            false => File::create(lock_beside(&path))?,
        };
        lock.lock()?;
        Ok(Self {
            path,
            folder,
            _lock: lock,
        })
    }

    /// Replaces the file in one step, unless `text` is longer than `limit`. Its permissions stay.
    pub fn replace(&self, text: &str, limit: u64) -> io::Result<()> {
        if text.len() as u64 > limit {
            let problem = format!("it would grow past the limit of {} MiB", limit >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        // A temporary file is private by default, and a new file should have the usual permissions.
        let mut file = tempfile::Builder::new().make_in(&self.folder, |it| File::create_new(it))?;
        if let Ok(old) = fs::metadata(&self.path) {
            // Check that the file is writable, because a rename would replace even a read-only one.
            File::options().append(true).open(&self.path)?;
            // A service must still be able to read its file after root has edited it. Nobody else
            // may give a file away, and then it becomes the editor's.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                drop(fchown(file.as_file(), Some(old.uid()), Some(old.gid())));
            }
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data()?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// A file that is itself called `tools.lock` needs another name for its lock.
fn lock_beside(path: &Path) -> PathBuf {
    let is_taken = path.extension().is_some_and(|it| it == "lock");
    path.with_extension(if is_taken { "lock.lock" } else { "lock" })
}
