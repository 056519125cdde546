//! Splits a server's output into protocol messages and other lines, whose secrets are hidden.

use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde_json::json;

use crate::client::launch::Launch;
use crate::json_repair::{self, Unreadable};

/// The most bytes that are kept of a line that is not a message.
const MAX_TEXT: usize = 16 << 10;
/// The most characters of a line that are shown. It is far below `MAX_TEXT`, because a secret that
/// is cut in two at that limit would not be recognized and hidden.
const MAX_SHOWN: usize = 1000;
/// The ways in which the MCP SDKs begin a message.
const MESSAGE_PREFIXES: [&str; 4] = [r#"{"jsonrpc""#, r#"{"result""#, r#"{"id""#, r#"{"method""#];

/// Sorts the lines of a stream into messages and text.
///
/// rmcp skips stray text too, but it logs it with any secret that is in it.
pub(super) struct LineSplitter {
    launch: Arc<Launch>,
    has_messages: bool,
    line: Vec<u8>,
    /// While the rest of an overlong line is arriving, this says whether to forward it or to drop
    /// it.
    forwards_rest: Option<bool>,
}

impl LineSplitter {
    pub(super) fn of_stderr(launch: &Arc<Launch>) -> Self {
        Self {
            launch: Arc::clone(launch),
            has_messages: false,
            line: Vec::new(),
            forwards_rest: None,
        }
    }

    pub(super) fn of_stdout(launch: &Arc<Launch>) -> Self {
        Self {
            has_messages: true,
            ..Self::of_stderr(launch)
        }
    }

    /// Processes a chunk of output, and returns the bytes of the messages in it. Each other line
    /// goes to `show`, with the server's name.
    pub(super) fn feed(&mut self, bytes: &[u8], mut show: impl FnMut(&str, String)) -> Vec<u8> {
        let limit = if self.has_messages {
            self.launch.options.max_message_size
        } else {
            MAX_TEXT
        };
        let mut messages = Vec::new();
        for chunk in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ends_line = chunk.ends_with(b"\n");
            match self.forwards_rest {
                Some(true) => messages.extend_from_slice(chunk),
                Some(false) => {}
                None => {
                    self.line.extend_from_slice(chunk);
                    if ends_line || self.line.len() > limit {
                        let line = std::mem::take(&mut self.line);
                        let is_forwarded = self.has_messages
                            && forward_message(&line, line.len() > limit, &mut messages);
                        if !is_forwarded && !line.trim_ascii().is_empty() {
                            show(&self.launch.server, self.text(&line));
                        }
                        self.forwards_rest = Some(is_forwarded);
                    }
                }
            }
            self.forwards_rest.take_if(|_| ends_line);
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

/// Appends the message in `line` to `messages`, and returns whether there was one. For a reply that
/// cannot be parsed, it appends an error reply and returns `false`.
fn forward_message(line: &[u8], is_too_large: bool, messages: &mut Vec<u8>) -> bool {
    // The server may have printed text without a newline just before the message.
    let opening = || {
        MESSAGE_PREFIXES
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
        // Forward it anyway. rmcp finds the id in an oversized message, and fails that call.
        messages.extend_from_slice(line);
        return true;
    }
    if !line.starts_with(MESSAGE_PREFIXES[0].as_bytes())
        && memchr::memmem::find(line, b"jsonrpc").is_none()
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
