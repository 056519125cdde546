//! Changing text without losing a byte. Nothing here touches a file, or assumes UTF-8.

mod edit;
mod hunks;
mod lines;
mod nearest;
mod search;

use std::borrow::Cow;

use anyhow::{Result, ensure};

pub(crate) use self::edit::replace;
pub(crate) use self::hunks::{Hunk, apply_hunks};
pub(crate) use self::lines::Change;

/// The longest line that is shown whole, in bytes.
pub(crate) const MAX_LINE: usize = 2000;

/// A line as a model sees it: valid text, cut if it is very long.
pub(crate) fn shown(line: &[u8]) -> Cow<'_, str> {
    match line.get(..MAX_LINE) {
        Some(start) if line.len() > MAX_LINE => {
            let start = String::from_utf8_lossy(start);
            format!("{}… [line cut]", start.trim_end_matches('\u{FFFD}')).into()
        }
        _ => String::from_utf8_lossy(line),
    }
}

/// The BOM, which `read` does not show and which must stay, and the rest.
fn split_bom(file: &[u8]) -> Result<(&[u8], &[u8])> {
    let (encoding, length) =
        encoding_rs::Encoding::for_bom(file).unwrap_or((encoding_rs::UTF_8, 0));
    ensure!(
        encoding == encoding_rs::UTF_8,
        "the file is UTF-16; convert it to UTF-8, or use `write`"
    );
    Ok(file.split_at(length))
}
