//! Splits a process's output into lines of bounded length.

use std::collections::VecDeque;

use toolnexus_io::secrets::{self, Secrets};

use crate::json_repair::ID_SEARCH_LEN;

/// The most bytes that are kept of a line that is not a message, or that is over the limit.
pub(super) const MAX_TEXT: usize = 16 << 10;
/// The most characters of a line that are shown.
const MAX_SHOWN: usize = 1000;

#[derive(Default)]
pub(super) struct Line {
    /// The whole line, or the start of one that is over the limit.
    pub(super) bytes: Vec<u8>,
    /// The end of a line that is over the limit.
    pub(super) end: Option<Vec<u8>>,
}

impl Line {
    /// The start of the line, with its secrets hidden.
    pub(super) fn shown(&self, secrets: &Secrets) -> String {
        let mut start = self.bytes[..self.bytes.len().min(2 * MAX_TEXT)].to_vec();
        secrets::truncate(&mut start, MAX_TEXT / 2);
        let mut text = secrets.hide(String::from_utf8_lossy(start.trim_ascii_end()));
        if let Some((end, _)) = text.char_indices().nth(MAX_SHOWN) {
            text.replace_range(end.., "…");
        }
        text
    }
}

pub(super) struct Lines {
    limit: usize,
    current: Line,
    complete: VecDeque<Line>,
}

impl Lines {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            current: Line::default(),
            complete: VecDeque::new(),
        }
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8]) {
        while let Some(at) = memchr::memchr(b'\n', bytes) {
            self.append(&bytes[..at]);
            bytes = &bytes[at + 1..];
            let line = std::mem::take(&mut self.current);
            if !line.bytes.trim_ascii().is_empty() {
                self.complete.push_back(line);
            }
        }
        self.append(bytes);
    }

    /// Returns the next line that is complete and not blank.
    pub(super) fn pop(&mut self) -> Option<Line> {
        self.complete.pop_front()
    }

    fn append(&mut self, more: &[u8]) {
        let Line { bytes, end } = &mut self.current;
        end.as_mut().unwrap_or(bytes).extend_from_slice(more);
        if end.is_none() && bytes.len() > self.limit {
            *end = Some(bytes[bytes.len().saturating_sub(ID_SEARCH_LEN)..].to_vec());
            bytes.truncate(MAX_TEXT);
            bytes.shrink_to_fit();
        }
        if let Some(end) = end {
            end.drain(..end.len().saturating_sub(ID_SEARCH_LEN));
        }
    }
}
