//! Reads and writes lock files. Every function here blocks.

use std::io;
use std::path::Path;

use serde_json::json;
use toolnexus_core::Error;
use toolnexus_io::fields::as_text;
use toolnexus_io::user_file::LockedFile;
use toolnexus_io::{document, text};

use super::{Lock, drop_zero_fractions};

const FORMAT_VERSION: u64 = 1;
const MAX_SIZE: u64 = 256 << 20;

/// Returns `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Lock>, Error> {
    let shown = path.display();
    let invalid =
        |problem: String| Error::invalid_config(format!("the lock file {shown}{problem}"));
    let text = match text::read_exact(path, MAX_SIZE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|error| invalid(format!(" cannot be read: {error}")))?,
    };
    let mut root = document::parse_json(&text).map_err(|error| invalid(format!(":{error}")))?;
    match as_text(&root["version"]).map(|it| it.trim_end_matches(".0").to_owned()) {
        // People make the file with `touch`.
        None if root.is_null() => return Ok(Some(Lock::default())),
        None => return Err(invalid(" is not one: it has no `version`".to_owned())),
        Some(version) if version == FORMAT_VERSION.to_string() => {}
        Some(other) => {
            let problem = format!(" has the version {other}, which needs a later toolnexus");
            return Err(invalid(problem));
        }
    }
    drop_zero_fractions(&mut root);
    let lock = serde_json::from_value(root["sources"].take());
    lock.map_err(|error| invalid(format!(" has wrong `sources`: {error}")))
}

/// Replaces the file in one step. A link to it and its permissions stay.
pub(crate) fn write(path: &Path, lock: &Lock) -> Result<(), Error> {
    // Characters that hide or reorder text are written as escapes, so that a reviewer sees them.
    let root = json!({"version": FORMAT_VERSION, "sources": lock});
    let text = text::visible(&format!("{root:#}\n"));
    let written = LockedFile::open(path).and_then(|file| file.replace(&text, MAX_SIZE));
    written.map_err(|error| {
        let path = path.display();
        Error::invalid_config(format!("cannot write the lock file {path}: {error}"))
    })
}
