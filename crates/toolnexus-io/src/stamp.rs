//! Tells whether files have changed, without reading them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// A number that changes when one of the files is written, replaced, created or removed. It blocks.
pub fn of(files: impl IntoIterator<Item: AsRef<Path>>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in files {
        // Only regular files count. A pipe's time changes with each write, but it cannot be read a
        // second time.
        let found = file.as_ref().metadata().ok().filter(|it| it.is_file());
        let state = found.map(|it| (it.len(), it.modified().ok(), it.created().ok()));
        (file.as_ref(), state).hash(&mut hasher);
    }
    hasher.finish()
}
