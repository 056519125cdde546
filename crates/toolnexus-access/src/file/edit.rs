//! Adds a token to an access file, and keeps its comments and layout.

use std::fmt;
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};
use toolnexus_core::{Error, ErrorKind, Notice};
use toolnexus_io::fields::is_same;
use toolnexus_io::home;
use toolnexus_io::user_file::{self, LockedFile};

use super::parse::{check_name, parse, unknown_role};
use super::{FORMAT_VERSION, MAX_SIZE, problem};
use crate::token::{self, TokenHash};

/// A token that [`add_token`] has made. The file has only its hash, so show it now.
pub struct NewToken {
    secret: String,
    notices: Vec<Notice>,
}

impl NewToken {
    /// Returns the token, for the caller to send as `Authorization: Bearer <token>`.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Returns what else has changed in the file, such as an earlier token that no longer works.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }
}

impl fmt::Debug for NewToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewToken").finish_non_exhaustive()
    }
}

/// Makes a token for the caller `name` with these roles, and stores its hash in the access file.
///
/// A caller who is there already gets this token and these roles in place of the old ones, and keeps
/// its variables. A missing file is created. If the file has no roles yet, these are added with no
/// tools, for you to fill in.
///
/// # Errors
///
/// [`InvalidConfig`](ErrorKind::InvalidConfig) if the file is broken or cannot be written, if it
/// does not define one of the roles, or if the name is not valid. The file is then unchanged.
pub async fn add_token(
    file: impl Into<PathBuf>,
    name: impl Into<String>,
    roles: impl IntoIterator<Item: Into<String>>,
) -> Result<NewToken, Error> {
    let (path, name) = (home::expand(file.into()), name.into());
    let roles: Vec<String> = roles.into_iter().map(Into::into).collect();
    for name in roles.iter().chain([&name]) {
        check_name(name).map_err(Error::invalid_config)?;
    }
    if name.contains(':') {
        let message = "the name of a caller with a token cannot have a colon";
        return Err(Error::invalid_config(message));
    }
    // The prefix lets a scanner for leaked secrets recognize it.
    let secret = format!("tnx_{}", token::random::<32>()?);
    let hash = TokenHash::of(&secret);
    let notices = tokio::task::spawn_blocking(move || store(&path, &name, &roles, hash))
        .await
        .map_err(|error| Error::new(ErrorKind::Other, error.to_string()))?
        .map_err(|problem| Error::invalid_config(problem.to_string()))?;
    Ok(NewToken { secret, notices })
}

fn store(
    path: &Path,
    name: &str,
    roles: &[String],
    hash: TokenHash,
) -> Result<Vec<Notice>, Notice> {
    let note = |message: &dyn fmt::Display| problem(path, message, None);
    let file = LockedFile::open(path).map_err(|error| note(&error))?;
    let before = user_file::read(path, MAX_SIZE).map_err(|error| note(&error))?;
    let mut before = before.unwrap_or_default();
    if before.parse().is_ok_and(|it: DocumentMut| it.is_empty()) {
        // The file has at most comments, which stay at its top.
        let newline = ["\n", ""][usize::from(before.is_empty() || before.ends_with('\n'))];
        before += &format!("{newline}version = {FORMAT_VERSION}\n");
    }
    let known = parse(&before, path)?;
    let mut document: DocumentMut = before.parse().map_err(|error| note(&error))?;
    let (root, mut notices) = (document.as_table_mut(), Vec::new());
    let not_a_table = || note(&"`callers` and `roles` must be tables");

    for role in roles.iter().filter(|it| !known.roles.contains_key(*it)) {
        if !known.roles.is_empty() {
            return Err(note(&unknown_role(role, &known)));
        }
        let table = entry(root, "roles", role).ok_or_else(not_a_table)?;
        set(table, "tools", Array::new().into());
        notices.push(note(&format!(
            r#"the role `{role}` is new, and allows nothing until you list its `tools`, such as ["*"]"#
        )));
    }
    if known.callers.get(name).is_some_and(|it| it.token.is_some()) {
        notices.push(note(&format!("the earlier token of `{name}` is revoked")));
    }
    let caller = entry(root, "callers", name).ok_or_else(not_a_table)?;
    set(caller, "token_sha256", hash.to_hex().into());
    set(caller, "roles", Array::from_iter(roles).into());

    let after = user_file::with_line_endings_of(&before, &document.to_string());
    parse(&after, path)?;
    file.replace(&after, MAX_SIZE)
        .map_err(|error| note(&error))?;
    Ok(notices)
}

/// The table `[section.name]`, which is added if it is missing.
fn entry<'a>(root: &'a mut Table, section: &str, name: &str) -> Option<&'a mut dyn TableLike> {
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let section = root.entry(&spelling(root, section));
    let section = section.or_insert(Item::Table(implicit));
    let section = section.as_table_like_mut()?;
    if !section.contains_key(name) {
        section.insert(name, toml_edit::table());
    }
    section.get_mut(name)?.as_table_like_mut()
}

fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    let key = spelling(table, key);
    match table.get_mut(&key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(&key, Item::Value(value))),
    }
}

/// The key as the user has written it.
fn spelling(table: &dyn TableLike, key: &str) -> String {
    let mut written = table.iter().map(|(written, _)| written);
    written
        .find(|it| is_same(it, key))
        .unwrap_or(key)
        .to_owned()
}
