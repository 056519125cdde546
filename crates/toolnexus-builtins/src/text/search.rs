//! Finds lines in a file while ignoring more and more of their white space.

use memchr::memmem::Finder;

use super::lines::Line;

/// What a match may ignore. Each level includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ignoring {
    LineEndings,
    TrailingSpace,
    Indentation,
}

impl Ignoring {
    pub(super) const IN_ORDER: [Self; 3] =
        [Self::LineEndings, Self::TrailingSpace, Self::Indentation];

    /// The part of a line that has to match.
    pub(super) fn normalize_line(self, line: &[u8]) -> &[u8] {
        match self {
            Self::LineEndings => line,
            Self::TrailingSpace => line.trim_ascii_end(),
            Self::Indentation => line.trim_ascii(),
        }
    }

    /// Normalizes each line, and joins them with `\n`.
    pub(super) fn normalize<'a>(self, lines: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        let lines: Vec<&[u8]> = lines
            .into_iter()
            .map(|line| self.normalize_line(line))
            .collect();
        lines.join(&b'\n')
    }
}

/// A file with the ignored whitespace removed, so that a plain substring search works at every
/// level.
pub(super) struct NormalizedText {
    /// The lines, each with a `\n` before and after it, so that a search can require a line
    /// boundary.
    text: Vec<u8>,
    /// The offset in `text` at which each line starts, followed by the length of `text`.
    starts: Vec<usize>,
}

impl NormalizedText {
    pub(super) fn new(lines: &[Line<'_>], ignoring: Ignoring) -> Self {
        let (mut text, mut starts) = (vec![b'\n'], vec![1]);
        for line in lines {
            text.extend_from_slice(ignoring.normalize_line(&line.text));
            text.push(b'\n');
            starts.push(text.len());
        }
        Self { text, starts }
    }

    /// The line and column of each match at or after the line `from`. Matches may overlap.
    ///
    /// `edges` says whether a match must start at the start of a line, and end at the end of one.
    pub(super) fn find(
        &self,
        wanted: &[u8],
        edges: (bool, bool),
        from: usize,
    ) -> impl Iterator<Item = (usize, usize)> {
        let edge = |is_required| if is_required { &b"\n"[..] } else { b"" };
        let finder = Finder::new(&[edge(edges.0), wanted, edge(edges.1)].concat()).into_owned();
        // The first and the last `\n` are not in the file. They may serve as a line boundary, but
        // must not match a newline in `wanted`.
        let text = &self.text[..self.text.len() - usize::from(!edges.1)];
        let mut next = self.starts[from] - usize::from(edges.0);
        std::iter::from_fn(move || {
            let found = next + finder.find(text.get(next..)?)?;
            next = found + 1;
            let start = found + usize::from(edges.0);
            let line = self
                .starts
                .partition_point(|&line_start| line_start <= start)
                - 1;
            Some((line, start - self.starts[line]))
        })
    }
}
