//! Tells whether files have changed, without reading them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// A number that changes when one of the files is written, replaced, created or removed. It blocks.
pub fn of(files: impl IntoIterator<Item: AsRef<Path>>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in files {
        // A pipe gets a new time whenever it is written to, but cannot be read a second time.
        let found = file.as_ref().metadata().ok().filter(|it| it.is_file());
        let state = found.map(|it| (it.len(), it.modified().ok(), it.created().ok()));
        (file.as_ref(), state).hash(&mut hasher);
    }
    hasher.finish()
}
