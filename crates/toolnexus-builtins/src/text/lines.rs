//! Splits text into lines that keep their own endings, and rewrites them for both `edit` and
//! `apply_patch`.

use std::borrow::Cow;
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(super) struct Line<'a> {
    pub(super) text: Cow<'a, [u8]>,
    /// `\n` or `\r\n`. Empty on the last line.
    pub(super) ending: &'static [u8],
}

/// What an edit does to one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change<'a> {
    Keep(&'a str),
    Remove(&'a str),
    Add(&'a str),
}

impl<'a> Change<'a> {
    /// Returns the line that the file must have before the change, or `None` for an added line.
    pub(super) fn expected(&self) -> Option<&'a str> {
        match *self {
            Self::Keep(text) | Self::Remove(text) => Some(text),
            Self::Add(_) => None,
        }
    }
}

/// Splits at each line ending, so a text that ends in one has an empty last line.
pub(super) fn split(text: &[u8]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text) {
        let line = &text[start..end];
        lines.push(match line.strip_suffix(b"\r") {
            Some(line) => Line {
                text: line.into(),
                ending: b"\r\n",
            },
            None => Line {
                text: line.into(),
                ending: b"\n",
            },
        });
        start = end + 1;
    }
    lines.push(Line {
        text: text[start..].into(),
        ending: b"",
    });
    lines
}

/// The reverse of [`split`]. A line that has no ending yet takes that of the line before.
pub(super) fn join(lines: &[Line<'_>], mut ending: &'static [u8], out: &mut Vec<u8>) {
    for (index, line) in lines.iter().enumerate() {
        out.extend_from_slice(&line.text);
        if !line.ending.is_empty() {
            ending = line.ending;
        }
        if index + 1 < lines.len() {
            out.extend_from_slice(ending);
        }
    }
}

/// Applies `changes` to the lines that they matched.
///
/// A kept line is copied from the file, even if it matched only when whitespace was ignored. An
/// added line takes the ending of the matched line before it. From line `reindent_from` on, added
/// lines are also converted to the file's indentation.
pub(super) fn rewrite<'a>(
    matched: &[Line<'a>],
    changes: &[Change<'a>],
    reindent_from: Option<usize>,
) -> Vec<Line<'a>> {
    let reindent_from = reindent_from.unwrap_or(usize::MAX);
    let expected = changes
        .iter()
        .filter_map(Change::expected)
        .map(str::as_bytes);
    let indents: HashMap<&[u8], &[u8]> = expected
        .zip(matched)
        .skip(reindent_from)
        .filter(|(expected, _)| !expected.trim_ascii().is_empty())
        .map(|(expected, found)| (indent(expected), indent(&found.text)))
        .collect();

    let mut ending = matched.first().map_or(&b""[..], |line| line.ending);
    let mut matched = matched.iter();
    let mut lines = Vec::new();
    for change in changes {
        if let Change::Add(text) = change {
            let text = match lines.len() < reindent_from {
                true => text.as_bytes().into(),
                false => reindented(text.as_bytes(), &indents),
            };
            lines.push(Line { text, ending });
        } else if let Some(line) = matched.next() {
            ending = line.ending;
            lines.extend(matches!(change, Change::Keep(_)).then(|| line.clone()));
        }
    }
    lines
}

/// Converts a line to the file's indentation. `indents` maps each indentation that the model wrote
/// to the one that the file has, and the longest that the line starts with is replaced.
fn reindented<'a>(text: &'a [u8], indents: &HashMap<&[u8], &[u8]>) -> Cow<'a, [u8]> {
    let known = indents
        .iter()
        .filter(|(written, _)| !text.is_empty() && text.starts_with(written));
    match known.max_by_key(|(written, _)| written.len()) {
        Some((written, actual)) => [actual, &text[written.len()..]].concat().into(),
        None => text.into(),
    }
}

pub(super) fn indent(line: &[u8]) -> &[u8] {
    &line[..line.len() - line.trim_ascii_start().len()]
}
