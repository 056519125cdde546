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
    pub(super) fn essence(self, line: &[u8]) -> &[u8] {
        match self {
            Self::LineEndings => line,
            Self::TrailingSpace => line.trim_ascii_end(),
            Self::Indentation => line.trim_ascii(),
        }
    }

    /// The essence of each line, with `\n` between them.
    pub(super) fn reduce<'a>(self, lines: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
        let lines: Vec<&[u8]> = lines.into_iter().map(|line| self.essence(line)).collect();
        lines.join(&b'\n')
    }
}

/// A file reduced to what must match, so that one linear search serves every level.
pub(super) struct Reduced {
    /// Has a `\n` before and after every line, so whole lines can be asked for.
    text: Vec<u8>,
    /// Where each line starts in `text`, and then where it all ends.
    starts: Vec<usize>,
}

impl Reduced {
    pub(super) fn new(lines: &[Line<'_>], ignoring: Ignoring) -> Self {
        let (mut text, mut starts) = (vec![b'\n'], vec![1]);
        for line in lines {
            text.extend_from_slice(ignoring.essence(&line.text));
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
        // A match may use the added `\n` at either end only as an edge.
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
