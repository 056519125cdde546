//! Applies the hunks of a patch to the bytes of one file.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail};

use super::lines::{self, Change, Line};
use super::nearest::nearest;
use super::search::{Ignoring, NormalizedText};
use super::split_bom;

/// One run of changed lines, with the unchanged ones around it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Hunk<'a> {
    /// The lines from `@@` headers, such as a function's signature. They are found in order, and
    /// the hunk is searched for after them.
    pub(crate) anchors: Vec<&'a str>,
    pub(crate) changes: Vec<Change<'a>>,
    pub(crate) ends_file: bool,
}

/// Applies the hunks in order. The search for each one starts where the previous one ended.
pub(crate) fn apply_hunks(file: &[u8], hunks: &[Hunk<'_>]) -> Result<Vec<u8>> {
    let (bom, file) = split_bom(file)?;
    let mut lines = lines::split(file);
    let ending = lines
        .first()
        .map(|line| line.ending)
        .filter(|ending| !ending.is_empty());
    // Splitting a file that ends in a newline gives an empty last line. Set it aside, so that no
    // hunk can match it.
    let after_last_newline = lines.pop_if(|last| last.text.is_empty());
    let file = File {
        lines: &lines,
        normalized: Default::default(),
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
    normalized: [OnceCell<NormalizedText>; 3],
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
            let wanted = ignoring.normalize(expected.iter().map(|line| line.as_bytes()));
            let mut found = self.normalized(ignoring).find(&wanted, (true, true), from);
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

    /// Returns the first line that equals the anchor, or else the first that contains it.
    fn anchor(&self, anchor: &str, from: usize) -> Option<usize> {
        let find = |edges| {
            self.normalized(Ignoring::Indentation)
                .find(anchor.as_bytes(), edges, from)
                .next()
        };
        find((true, true))
            .or_else(|| find((false, false)))
            .map(|(line, _)| line)
    }

    fn normalized(&self, ignoring: Ignoring) -> &NormalizedText {
        self.normalized[ignoring as usize].get_or_init(|| NormalizedText::new(self.lines, ignoring))
    }
}
