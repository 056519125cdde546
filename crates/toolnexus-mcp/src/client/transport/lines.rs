//! What a server prints: its messages, and beside them lines of text that are made safe to show.

use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde_json::json;

use crate::client::launch::Launch;
use crate::json_repair::{self, Unreadable};

/// How much is held of a line that is no message.
const MAX_TEXT: usize = 16 << 10;
/// Far less than is held, so that a secret which is cut in two is not shown.
const MAX_SHOWN: usize = 1000;
/// How SDKs begin a message.
const OPENINGS: [&str; 4] = [r#"{"jsonrpc""#, r#"{"result""#, r#"{"id""#, r#"{"method""#];

/// Sorts the lines of a stream into messages and text.
///
/// rmcp skips stray text too, but it logs it with any secret that is in it.
pub(super) struct Lines {
    launch: Arc<Launch>,
    has_messages: bool,
    line: Vec<u8>,
    /// What becomes of the rest of a line that is too long to hold: it passes, or it does not.
    rest_passes: Option<bool>,
}

impl Lines {
    pub(super) fn of_stderr(launch: &Arc<Launch>) -> Self {
        Self {
            launch: Arc::clone(launch),
            has_messages: false,
            line: Vec::new(),
            rest_passes: None,
        }
    }

    pub(super) fn of_stdout(launch: &Arc<Launch>) -> Self {
        Self {
            has_messages: true,
            ..Self::of_stderr(launch)
        }
    }

    /// Gives `show` the server's name with each line of text, and returns the bytes of messages.
    pub(super) fn feed(&mut self, bytes: &[u8], mut show: impl FnMut(&str, String)) -> Vec<u8> {
        let limit = if self.has_messages {
            self.launch.options.max_message_size
        } else {
            MAX_TEXT
        };
        let mut messages = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            match self.rest_passes {
                Some(true) => messages.extend_from_slice(piece),
                Some(false) => {}
                None => {
                    self.line.extend_from_slice(piece);
                    if ends_line || self.line.len() > limit {
                        let line = std::mem::take(&mut self.line);
                        let passes =
                            self.has_messages && pass(&line, line.len() > limit, &mut messages);
                        if !passes && !line.trim_ascii().is_empty() {
                            show(&self.launch.server, self.text(&line));
                        }
                        self.rest_passes = Some(passes);
                    }
                }
            }
            self.rest_passes.take_if(|_| ends_line);
        }
        messages
    }

    fn text(&self, line: &[u8]) -> String {
        let start = line[..line.len().min(MAX_TEXT)].trim_ascii_end();
        let mut text = self.launch.secrets.hide(String::from_utf8_lossy(start));
        if let Some((end, _)) = text.char_indices().nth(MAX_SHOWN) {
            text.replace_range(end.., "…");
        }
        text
    }
}

/// Adds what rmcp should see of a line, and tells whether that is the line's own message.
fn pass(line: &[u8], is_too_large: bool, messages: &mut Vec<u8>) -> bool {
    // A print without a newline may stand before it.
    let opening = || {
        OPENINGS
            .iter()
            .filter_map(|opening| memchr::memmem::find(line, opening.as_bytes()))
            .min()
    };
    let Some(start) = line
        .trim_ascii_start()
        .starts_with(b"{")
        .then_some(0)
        .or_else(opening)
    else {
        return false;
    };
    let line = &line[start..];
    if is_too_large {
        // rmcp finds its id as it passes, and fails that call.
        messages.extend_from_slice(line);
        return true;
    }
    if !line.starts_with(OPENINGS[0].as_bytes()) && memchr::memmem::find(line, b"jsonrpc").is_none()
    {
        return false;
    }
    match json_repair::message(line) {
        Ok(message) => {
            messages.extend_from_slice(message.as_bytes());
            return true;
        }
        Err(Unreadable {
            id: Some(id),
            cause,
        }) if memchr::memmem::find(line, br#""result""#).is_some() => {
            let error = json!({"code": ErrorCode::PARSE_ERROR, "message": format!("its reply cannot be read: {cause}")});
            messages.extend(
                format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "error": error})).bytes(),
            );
        }
        Err(_) => {}
    }
    false
}
