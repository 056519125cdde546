//! What a server prints beside its messages, as lines that are safe to show.

use std::sync::Arc;

use crate::client::launch::Launch;

const MAX_HELD: usize = 16 << 10;
/// Far less than is held, so that a secret which is cut in two is not shown.
const MAX_SHOWN: usize = 1000;

/// Sorts the lines of a stream into messages and text, by the start of each.
///
/// rmcp skips stray text too, but it logs it with any secret that is in it.
pub(super) struct Lines {
    launch: Arc<Launch>,
    is_message: fn(&[u8]) -> bool,
    start: Vec<u8>,
    /// Whether the line is a message, once that is settled and its end is still to come.
    passes: Option<bool>,
}

impl Lines {
    pub(super) fn of_stderr(launch: &Arc<Launch>) -> Self {
        Self {
            launch: Arc::clone(launch),
            is_message: |_| false,
            start: Vec::new(),
            passes: None,
        }
    }

    pub(super) fn of_stdout(launch: &Arc<Launch>) -> Self {
        let is_message = |start: &[u8]| {
            let json = start
                .strip_prefix("\u{FEFF}".as_bytes())
                .unwrap_or(start)
                .trim_ascii_start();
            json.starts_with(b"{")
                && (start.len() == MAX_HELD || json.windows(7).any(|word| word == b"jsonrpc"))
        };
        Self {
            is_message,
            ..Self::of_stderr(launch)
        }
    }

    /// Gives `show` the server's name with each line of text, and returns the bytes of messages.
    pub(super) fn feed(&mut self, bytes: &[u8], mut show: impl FnMut(&str, String)) -> Vec<u8> {
        let mut messages = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let (ends_line, mut rest) = (piece.ends_with(b"\n"), piece);
            if self.passes.is_none() {
                let (held, unheld) = piece.split_at(piece.len().min(MAX_HELD - self.start.len()));
                self.start.extend_from_slice(held);
                if !ends_line && self.start.len() < MAX_HELD {
                    break;
                }
                let is_message = (self.is_message)(&self.start);
                if is_message {
                    messages.extend_from_slice(&self.start);
                } else if !self.start.trim_ascii().is_empty() {
                    show(&self.launch.server, self.text());
                }
                self.start.clear();
                (self.passes, rest) = (Some(is_message), unheld);
            }
            if self.passes == Some(true) {
                messages.extend_from_slice(rest);
            }
            self.passes.take_if(|_| ends_line);
        }
        messages
    }

    fn text(&self) -> String {
        let mut line = self
            .launch
            .secrets
            .hide(String::from_utf8_lossy(self.start.trim_ascii_end()));
        if let Some((end, _)) = line.char_indices().nth(MAX_SHOWN) {
            line.replace_range(end.., "…");
        }
        line
    }
}
