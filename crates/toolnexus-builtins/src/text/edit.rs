//! The search and replace behind the `edit` tool.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use similar::{Algorithm, ChangeTag};

use super::lines::{self, Change, Line};
use super::nearest::nearest;
use super::search::{Ignoring, NormalizedText};
use super::split_bom;

/// Replaces `old` with `new`. Returns the new contents and the number of replacements.
pub(crate) fn replace(file: &[u8], old: &str, new: &str, all: bool) -> Result<(Vec<u8>, usize)> {
    ensure!(
        !old.is_empty(),
        "`oldString` is empty; to create or replace a whole file, use `write`"
    );
    ensure!(
        old != new,
        "`oldString` and `newString` are the same, so there is nothing to change"
    );
    let (bom, file) = split_bom(file)?;
    let (old_lines, new_lines) = (split(old), split(new));

    let mut matches = find_exact(file, old, all)?;
    // If `old` contains `\r` and matched exactly, the caller knows the file's line endings. Insert
    // `new` as it is, without converting them.
    let is_literal = !matches.is_empty() && old.contains('\r');
    let mut reindent_from = None;
    if matches.is_empty() {
        let (range, ignoring) = find_ignoring_whitespace(file, &old_lines)?;
        // If the match starts in the middle of a line, its first line has no indentation to adjust,
        // so reindenting starts at the second.
        let starts_mid_line = file[..range.start]
            .last()
            .is_some_and(|&before| before != b'\n');
        reindent_from = (ignoring == Ignoring::Indentation).then_some(starts_mid_line.into());
        matches.push(range);
    }

    let changes = changes(&old_lines, &new_lines);
    let mut endings = LineEndings::new(file);
    let (mut out, mut copied) = (bom.to_vec(), 0);
    for range in &matches {
        // A match that starts at the `\n` of a `\r\n` must not leave the `\r` behind.
        let splits_ending = old.starts_with('\n') && file[copied..range.start].ends_with(b"\r");
        let start = range.start - usize::from(splits_ending && !is_literal);
        out.extend_from_slice(&file[copied..start]);
        if is_literal {
            out.extend_from_slice(new.as_bytes());
        } else {
            let rewritten = lines::rewrite(
                &lines::split(&file[start..range.end]),
                &changes,
                reindent_from,
            );
            lines::join(&rewritten, endings.at(start), &mut out);
        }
        copied = range.end;
    }
    out.extend_from_slice(&file[copied..]);
    Ok((out, matches.len()))
}

fn find_exact(file: &[u8], old: &str, all: bool) -> Result<Vec<Range<usize>>> {
    let starts: Vec<usize> = memmem::find_iter(file, old).collect();
    let overlaps = |&first: &usize| memmem::find(&file[first + 1..], old.as_bytes()).is_some();
    if !all && starts.first().is_some_and(overlaps) {
        let line_of = |&start: &usize| memchr::memchr_iter(b'\n', &file[..start]).count() + 1;
        let lines: Vec<String> = starts
            .iter()
            .take(5)
            .map(|start| line_of(start).to_string())
            .collect();
        bail!(
            "`oldString` occurs {} times, from line {}. Include more of the text around the one \
             that you mean, or set `replaceAll`",
            starts.len().max(2),
            lines.join(", "),
        );
    }
    Ok(starts
        .into_iter()
        .map(|start| start..start + old.len())
        .collect())
}

/// Finds `old` while ignoring whitespace, at the strictest level that has a match. It is an error
/// if that level has more than one.
fn find_ignoring_whitespace(file: &[u8], old: &[&str]) -> Result<(Range<usize>, Ignoring)> {
    let lines = lines::split(file);
    let (first, last) = (old[0].as_bytes(), old[old.len() - 1].as_bytes());
    for ignoring in Ignoring::IN_ORDER {
        let wanted = ignoring.normalize(old.iter().map(|line| line.as_bytes()));
        if wanted.trim_ascii().is_empty() && ignoring != Ignoring::LineEndings {
            break;
        }
        // If whitespace was trimmed from the start or the end of `old`, the match must start or end
        // at a line boundary there. Otherwise it could match in the middle of a word.
        let is_indentation = ignoring == Ignoring::Indentation;
        let starts_line =
            is_indentation && !lines::indent(first).is_empty() && !first.trim_ascii().is_empty();
        let ends_line = ignoring != Ignoring::LineEndings
            && !last.trim_ascii().is_empty()
            && last.trim_ascii_end() != last;
        let normalized = NormalizedText::new(&lines, ignoring);
        let found: Vec<_> = normalized
            .find(&wanted, (starts_line, ends_line), 0)
            .take(2)
            .collect();
        match found[..] {
            [] => {}
            [start] => {
                return Ok((
                    byte_range(&lines, start, old, ignoring, ends_line),
                    ignoring,
                ));
            }
            [(one, _), (other, _), ..] => bail!(
                "`oldString` is not in the file exactly, and nearly matches at both line {} and \
                 line {}. Copy the text exactly, with more of what is around it",
                one + 1,
                other + 1,
            ),
        }
    }
    bail!(
        "`oldString` is not in the file. Read the file, and copy the text exactly.{}",
        nearest(&lines, old)
    )
}

/// Converts a match at this line and column of the normalized text into a byte range of the file.
fn byte_range(
    lines: &[Line<'_>],
    (line, column): (usize, usize),
    old: &[&str],
    ignoring: Ignoring,
    ends_line: bool,
) -> Range<usize> {
    let start_of = |line: usize| {
        lines[..line]
            .iter()
            .map(|l| l.text.len() + l.ending.len())
            .sum::<usize>()
    };
    let hidden = |line: usize| match ignoring {
        Ignoring::Indentation => lines::indent(&lines[line].text).len(),
        _ => 0,
    };
    let end_line = line + old.len() - 1;
    let last = ignoring.normalize_line(old[old.len() - 1].as_bytes());
    let start = if column == 0 {
        0
    } else {
        hidden(line) + column
    };
    let end = match last.len() {
        0 => 0,
        _ if ends_line => lines[end_line].text.len(),
        length => hidden(end_line) + length + if end_line == line { column } else { 0 },
    };
    start_of(line) + start..start_of(end_line) + end
}

fn split(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.split('\n').collect();
    for line in lines.iter_mut().rev().skip(1) {
        *line = line.strip_suffix('\r').unwrap_or(line);
    }
    lines
}

/// Diffs `old` against `new`, so that the lines which the edit leaves alone can keep their original
/// bytes.
fn changes<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<Change<'a>> {
    // After the deadline the diff is no longer minimal, but it is still correct.
    let deadline = Some(Instant::now() + Duration::from_secs(1));
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline);
    let changes = operations
        .iter()
        .flat_map(|operation| operation.iter_changes(old, new));
    let change = |change: similar::Change<&'a str>| match change.tag() {
        ChangeTag::Equal => Change::Keep(change.value()),
        ChangeTag::Delete => Change::Remove(change.value()),
        ChangeTag::Insert => Change::Add(change.value()),
    };
    changes.map(change).collect()
}

/// Finds the line ending of the line at each offset. The offsets must increase, so that the file is
/// scanned only once.
struct LineEndings<'a> {
    file: &'a [u8],
    newlines: std::iter::Peekable<memchr::Memchr<'a>>,
    last_passed: Option<usize>,
}

impl<'a> LineEndings<'a> {
    fn new(file: &'a [u8]) -> Self {
        let newlines = memchr::memchr_iter(b'\n', file).peekable();
        Self {
            file,
            newlines,
            last_passed: None,
        }
    }

    fn at(&mut self, offset: usize) -> &'static [u8] {
        while let Some(passed) = self.newlines.next_if(|&newline| newline < offset) {
            self.last_passed = Some(passed);
        }
        match self.newlines.peek().copied().or(self.last_passed) {
            Some(newline) if self.file[..newline].ends_with(b"\r") => b"\r\n",
            _ => b"\n",
        }
    }
}
