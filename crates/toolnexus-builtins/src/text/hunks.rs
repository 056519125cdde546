//! Applies the hunks of a patch to the bytes of one file.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail};

use super::lines::{self, Change, Line};
use super::nearest::nearest;
use super::search::{Ignoring, Reduced};
use super::split_bom;

/// One run of changed lines, with the unchanged ones around it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Hunk<'a> {
    /// Lines to pass on the way to it, such as the head of its function.
    pub(crate) anchors: Vec<&'a str>,
    pub(crate) changes: Vec<Change<'a>>,
    pub(crate) ends_file: bool,
}

/// Each hunk is looked for after the one before it.
pub(crate) fn apply_hunks(file: &[u8], hunks: &[Hunk<'_>]) -> Result<Vec<u8>> {
    let (bom, file) = split_bom(file)?;
    let mut lines = lines::split(file);
    let ending = lines
        .first()
        .map(|line| line.ending)
        .filter(|ending| !ending.is_empty());
    // The empty line after a last newline is nothing that a hunk could match.
    let after_last_newline = lines.pop_if(|last| last.text.is_empty());
    let file = File {
        lines: &lines,
        reduced: Default::default(),
    };

    let (mut patched, mut copied) = (Vec::new(), 0);
    for (number, hunk) in (1..).zip(hunks) {
        let expected: Vec<&str> = hunk.changes.iter().filter_map(Change::expected).collect();
        let found = file.locate(hunk, &expected, copied);
        let (start, ignoring) = found.with_context(|| format!("hunk {number}"))?;
        let end = start + expected.len();
        patched.extend_from_slice(&lines[copied..start]);
        let reindent_from = (ignoring == Ignoring::Indentation).then_some(0);
        patched.extend(lines::rewrite(
            &lines[start..end],
            &hunk.changes,
            reindent_from,
        ));
        copied = end;
    }
    patched.extend_from_slice(&lines[copied..]);
    patched.extend(after_last_newline);

    let mut out = bom.to_vec();
    lines::join(&patched, ending.unwrap_or(b"\n"), &mut out);
    Ok(out)
}

struct File<'a> {
    lines: &'a [Line<'a>],
    reduced: [OnceCell<Reduced>; 3],
}

impl File<'_> {
    fn locate(
        &self,
        hunk: &Hunk<'_>,
        expected: &[&str],
        mut from: usize,
    ) -> Result<(usize, Ignoring)> {
        for (index, anchor) in hunk.anchors.iter().enumerate() {
            let line = self.anchor(anchor, from).with_context(|| {
                format!(
                    "the line `{anchor}` after `@@` is not in the file.{}",
                    nearest(self.lines, &[anchor])
                )
            })?;
            // Models often repeat the last anchor as the first line of the hunk.
            let is_repeated = index + 1 == hunk.anchors.len()
                && expected.first().is_some_and(|first| {
                    first.trim().as_bytes() == self.lines[line].text.trim_ascii()
                });
            from = line + usize::from(!is_repeated);
        }
        if expected.is_empty() {
            let is_placed = !hunk.anchors.is_empty() && !hunk.ends_file;
            return Ok((
                if is_placed { from } else { self.lines.len() },
                Ignoring::LineEndings,
            ));
        }
        if hunk.ends_file {
            from = from.max(self.lines.len().saturating_sub(expected.len()));
        }
        for ignoring in Ignoring::IN_ORDER {
            let wanted = ignoring.reduce(expected.iter().map(|line| line.as_bytes()));
            let mut found = self.reduced(ignoring).find(&wanted, (true, true), from);
            let Some((line, _)) = found.next() else {
                continue;
            };
            if ignoring != Ignoring::LineEndings
                && let Some((other, _)) = found.next()
            {
                bail!(
                    "its lines are not in the file exactly, and nearly match at both line {} and line {}",
                    line + 1,
                    other + 1,
                );
            }
            return Ok((line, ignoring));
        }
        bail!(
            "its lines are not in the file from line {} on.{}",
            from + 1,
            nearest(self.lines, expected)
        )
    }

    /// The first line that is the anchor or, failing that, contains it.
    fn anchor(&self, anchor: &str, from: usize) -> Option<usize> {
        let find = |edges| {
            self.reduced(Ignoring::Indentation)
                .find(anchor.as_bytes(), edges, from)
                .next()
        };
        find((true, true))
            .or_else(|| find((false, false)))
            .map(|(line, _)| line)
    }

    fn reduced(&self, ignoring: Ignoring) -> &Reduced {
        self.reduced[ignoring as usize].get_or_init(|| Reduced::new(self.lines, ignoring))
    }
}
