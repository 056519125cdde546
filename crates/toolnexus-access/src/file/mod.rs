//! The access file: what it says, and how it is read and edited.

mod edit;
mod parse;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use toolnexus_core::{Notice, NoticeKind};
use toolnexus_io::user_file;

pub use self::edit::{NewToken, add_token};
pub(crate) use self::parse::parse;
use crate::jwt::JwtSettings;
use crate::role::Role;
use crate::token::TokenHash;

const FORMAT_VERSION: u32 = 1;
const MAX_SIZE: u64 = 16 << 20;
/// The name of a JWT's caller is this, and then its subject. Whoever can choose a subject at the
/// identity provider still cannot become one of the file's named callers.
pub(crate) const JWT_PREFIX: &str = "jwt:";

#[derive(Default)]
pub(crate) struct AccessFile {
    pub(crate) jwt: Option<JwtSettings>,
    pub(crate) callers: BTreeMap<String, CallerEntry>,
    pub(crate) roles: BTreeMap<String, Role>,
    /// Mistakes that only take rights away: a role that is not defined, or a variable with no value.
    /// They must not keep a running server from the rest of the file, or deleting a role would not
    /// revoke it.
    pub(crate) mistakes: Vec<Notice>,
    pub(crate) warnings: Vec<Notice>,
}

#[derive(Default)]
pub(crate) struct CallerEntry {
    pub(crate) token: Option<TokenHash>,
    /// Without them, the caller has those that its JWT or the host gives it.
    pub(crate) roles: Option<Vec<String>>,
    pub(crate) variables: BTreeMap<String, String>,
}

/// It blocks.
pub(crate) fn read(path: &Path) -> Result<String, Notice> {
    let text = user_file::read(path, MAX_SIZE).map_err(|error| problem(path, error, None))?;
    text.ok_or_else(|| {
        problem(
            path,
            "there is no such file; `toolnexus token` makes one",
            None,
        )
    })
}

fn problem(path: &Path, message: impl ToString, line: Option<usize>) -> Notice {
    Notice::new(NoticeKind::Warning, message.to_string()).at(path, line)
}
