//! The `*** Begin Patch` format.

mod apply;
mod parse;

pub(crate) use self::apply::apply;
pub(crate) use self::parse::parse;
use crate::text::Hunk;

/// What a patch does to one file.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Operation<'a> {
    Add {
        path: &'a str,
        content: String,
    },
    Delete {
        path: &'a str,
    },
    Update {
        path: &'a str,
        move_to: Option<&'a str>,
        hunks: Vec<Hunk<'a>>,
    },
}
