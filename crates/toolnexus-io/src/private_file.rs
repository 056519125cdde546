//! Writes files that only their owner can read, such as tokens, cached lists and conversations.
//! Every function here blocks.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::path::Path;

/// Creates a folder and its parents. On Unix, only their owner can open the new folders.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Replaces the file atomically. The temporary file is private from the moment that it is created.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, File::sync_data)
}

/// Like [`write()`], without waiting for the disk. A crash of the machine may leave the file empty.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, |_| Ok(()))
}

fn replace(path: &Path, bytes: &[u8], sync: fn(&File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    sync(file.as_file())?;
    file.persist(path)?;
    Ok(())
}
