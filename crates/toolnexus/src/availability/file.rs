//! Reads and writes scope files. Every function here blocks.
//!
//! A scope file holds only switches, so one that comes with a cloned repository cannot start a
//! program.

use std::io;
use std::ops::Range;
use std::path::Path;

use toml_edit::{Decor, Document, DocumentMut, Item, RawString, Value};
use toolnexus_core::{Notice, NoticeKind};
use toolnexus_io::user_file::{self, LockedFile};

use super::Switches;
use super::switches::{FORMAT_VERSION, check_version};

const MAX_SIZE: u64 = 4 << 20;

/// Reads a scope file. A missing file counts as empty.
pub(crate) fn read(path: &Path) -> Result<Switches, Notice> {
    parse(
        &text(path).map_err(|error| broken(path, error, None))?,
        path,
    )
    .map(|(_, switches)| switches)
}

/// Changes one switch, and returns all the file's switches. The file is read again under a lock, so
/// that what another process has just written is kept.
pub(crate) fn write(path: &Path, id: &str, on: Option<bool>) -> Result<Switches, Notice> {
    let failed = |error: io::Error| broken(path, error, None);
    let file = LockedFile::open(path).map_err(failed)?;
    let before = text(path).map_err(failed)?;
    let (mut document, mut switches) = parse(&before, path)?;
    if document.is_empty() {
        // The file has at most comments. Append the version as text, because the editor would put
        // new keys above them.
        let newline = if before.is_empty() || before.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        (document, _) = parse(
            &format!("{before}{newline}version = {FORMAT_VERSION}\n"),
            path,
        )?;
    }
    switches.set(id, on);
    edit(&mut document, id, on);
    let after = user_file::with_line_endings_of(&before, &document.to_string());
    file.replace(&after, MAX_SIZE).map_err(failed)?;
    Ok(switches)
}

fn text(path: &Path) -> io::Result<String> {
    user_file::read(path, MAX_SIZE).map(Option::unwrap_or_default)
}

fn parse(text: &str, path: &Path) -> Result<(DocumentMut, Switches), Notice> {
    let at = |span: Option<Range<usize>>, problem: &str| {
        let line = span
            .and_then(|span| text.get(..span.start))
            .map(|before| before.matches('\n').count() + 1);
        broken(path, problem, line)
    };
    let document = Document::parse(text).map_err(|error| {
        let odd_space = toolnexus_io::document::odd_space(text, error.span());
        match odd_space.as_deref().unwrap_or(error.message()) {
            message if message.contains("unquoted key") => at(
                error.span(),
                r#"an id with a colon needs quotes, as in "mcp:github""#,
            ),
            message => at(error.span(), message),
        }
    })?;
    if let Some(version) = document.get("version") {
        let number = version
            .as_integer()
            .ok_or("`version` must be a number".to_owned());
        number
            .and_then(check_version)
            .map_err(|problem| at(version.span(), &problem))?;
    }
    let mut switches = Switches::default();
    for (key, item) in document.iter().filter(|(key, _)| *key != "version") {
        let misplaced = || {
            at(
                document.key(key).and_then(|key| key.span()),
                &format!("`{key}` is not known; switches go under [tools]"),
            )
        };
        let tools = item
            .as_table_like()
            .filter(|_| key == "tools")
            .ok_or_else(misplaced)?;
        for (id, value) in tools.iter() {
            let not_a_flag = || {
                at(
                    tools.key(id).and_then(|key| key.span()),
                    &format!("`{id}` must be true or false"),
                )
            };
            switches.set(id, value.as_bool().ok_or_else(not_a_flag)?);
        }
    }
    Ok((document.into_mut(), switches))
}

fn edit(document: &mut DocumentMut, id: &str, on: Option<bool>) {
    document
        .entry("version")
        .or_insert(toml_edit::value(FORMAT_VERSION));
    let Some(tools) = document
        .entry("tools")
        .or_insert_with(toml_edit::table)
        .as_table_like_mut()
    else {
        return;
    };
    match (on, tools.get_mut(id).and_then(Item::as_value_mut)) {
        (Some(on), Some(value)) => {
            let comments = value.decor().clone();
            *value = Value::from(on);
            *value.decor_mut() = comments;
        }
        (Some(on), None) => drop(tools.insert(id, toml_edit::value(on))),
        (None, _) => {
            // Keep the comment lines above the removed key, by moving them to whatever follows it.
            let above = |decor: &Decor| {
                decor
                    .prefix()
                    .and_then(RawString::as_str)
                    .unwrap_or_default()
                    .to_owned()
            };
            let comments = tools
                .key(id)
                .map(|key| above(key.leaf_decor()))
                .filter(|text| text.contains('#'))
                .unwrap_or_default();
            let next = tools
                .iter()
                .map(|(key, _)| key.to_owned())
                .skip_while(|key| key != id)
                .nth(1);
            tools.remove(id);
            match next.and_then(|next| tools.key_mut(&next)) {
                Some(mut next) => {
                    let own = above(next.leaf_decor());
                    next.leaf_decor_mut().set_prefix(comments + &own);
                }
                None => document
                    .set_trailing(comments + document.trailing().as_str().unwrap_or_default()),
            }
        }
    }
}

fn broken(path: &Path, problem: impl ToString, line: Option<usize>) -> Notice {
    Notice::new(NoticeKind::Skipped, problem.to_string()).at(path, line)
}
