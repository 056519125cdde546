//! Writes files that only their owner can read, such as tokens, cached lists and conversations.
//! Every function here blocks.

use std::fs::DirBuilder;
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
    let folder = path.parent().unwrap_or(Path::new("."));
    create_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}
