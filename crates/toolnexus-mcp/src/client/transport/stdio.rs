//! The stdio transport.
//!
//! rmcp's own reader would parse a large reply on the runtime's thread, and would log a stray line
//! with any secret that is in it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::task::JoinHandle;

use super::lines::{Line, Lines};
use super::message::{self, MAX_QUICK_SIZE, TOO_LARGE};
use super::stdin::Stdin;
use crate::client::launch::Launch;
use crate::json_repair;

const CHUNK: usize = 32 << 10;
/// After this many bytes, other tasks get a turn. A server that floods its stdout never runs dry.
const BYTES_PER_TURN: usize = 16 << 10;
/// The ways in which the MCP SDKs begin a message.
const MESSAGE_PREFIXES: [&str; 4] = [r#"{"jsonrpc""#, r#"{"result""#, r#"{"id""#, r#"{"method""#];

/// rmcp drops the future of `receive` whenever it has something else to do, so all state is here.
pub(in crate::client) struct StdioTransport {
    stdin: Stdin,
    stdout: ChildStdout,
    launch: Arc<Launch>,
    buffer: Vec<u8>,
    read_in_turn: usize,
    lines: Lines,
    parsing: Option<JoinHandle<Vec<ServerJsonRpcMessage>>>,
    messages: VecDeque<ServerJsonRpcMessage>,
}

impl StdioTransport {
    pub(super) fn new(stdin: Stdin, stdout: ChildStdout, launch: &Arc<Launch>) -> Self {
        Self {
            stdin,
            stdout,
            launch: Arc::clone(launch),
            buffer: Vec::with_capacity(CHUNK),
            read_in_turn: 0,
            lines: Lines::new(launch.options.max_message_size),
            parsing: None,
            messages: VecDeque::new(),
        }
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // A server that is still at work on a cancelled call leaves the cancellation unread. That
        // holds up nobody, so it is no reason to restart the server.
        let is_awaited = !matches!(message, ClientJsonRpcMessage::Notification(_));
        (self.stdin.clone()).write(serde_json::to_vec(&message), is_awaited)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Some(message) = self.messages.pop_front() {
                return Some(message);
            } else if let Some(parsing) = &mut self.parsing {
                self.messages.extend(parsing.await.unwrap_or_default());
                self.parsing = None;
            } else if let Some(line) = self.lines.pop() {
                if line.bytes.len() <= MAX_QUICK_SIZE {
                    self.messages.extend(messages(&line, &self.launch));
                    continue;
                }
                let launch = Arc::clone(&self.launch);
                self.parsing = Some(tokio::task::spawn_blocking(move || {
                    messages(&line, &launch)
                }));
            } else if self.read_in_turn >= BYTES_PER_TURN {
                self.read_in_turn = 0;
                tokio::task::yield_now().await;
            } else {
                self.buffer.clear();
                let read = self.stdout.read_buf(&mut self.buffer).await;
                self.read_in_turn += read.ok().filter(|&length| length > 0)?;
                self.lines.feed(&self.buffer);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.stdin.close();
        Ok(())
    }
}

/// Other handles to stdin outlive the transport, and must not keep the server waiting for input.
impl Drop for StdioTransport {
    fn drop(&mut self) {
        self.stdin.close();
    }
}

/// The messages on a line. A line without any, such as a banner, is logged.
fn messages(line: &Line, launch: &Launch) -> Vec<ServerJsonRpcMessage> {
    let json = json_part(&line.bytes);
    let messages = match (json, &line.end) {
        (Some(json), None) => message::read(json, None, &launch.secrets),
        (Some(start), Some(end)) if message::is_reply(start) => {
            let id = json_repair::id(&String::from_utf8_lossy(&[start, end].concat()));
            Vec::from_iter(id.map(|id| message::error(&id, TOO_LARGE, "")))
        }
        _ => Vec::new(),
    };
    let messages = Vec::from_iter(messages.into_iter().filter_map(message::typed));
    if messages.is_empty() {
        let (server, secrets) = (&launch.server, &launch.secrets);
        tracing::debug!(target: "toolnexus_mcp::stdout", server, "skipped: {}", line.shown(secrets));
    }
    messages
}

/// The part of a line that may be a message. A server may print text with no newline before one.
fn json_part(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_start();
    let is_batch = |rest: &[u8]| rest.trim_ascii_start().starts_with(b"{");
    if line.starts_with(b"{") || line.strip_prefix(b"[").is_some_and(is_batch) {
        return Some(line);
    }
    let starts = MESSAGE_PREFIXES.iter();
    let start = starts.filter_map(|it| memchr::memmem::find(line, it.as_bytes()));
    Some(&line[start.min()?..])
}
