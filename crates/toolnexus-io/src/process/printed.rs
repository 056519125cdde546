use std::collections::VecDeque;
use std::io;
#[cfg(unix)]
use std::os::fd::OwnedFd as Owned;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as Owned;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdout, Command};
use tokio::time::Instant;

use super::ProcessGroup;

/// The most bytes of recent output that are kept for `take_news`.
const MAX_RECENT: usize = 4 << 10;
/// How long the pipe is read after the leader has ended, if another process holds it open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);

/// Captures a process's stdout and stderr in constant memory, by keeping only the start and the
/// end.
#[derive(Debug)]
pub struct Printed {
    pipe: Option<ChildStdout>,
    buffer: Vec<u8>,
    kept: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    /// How much of the total has been taken already.
    taken: u64,
    recent: VecDeque<u8>,
}

impl ProcessGroup {
    /// Starts `command` with no stdin and no terminal, and captures its output. The first `kept` bytes
    /// and the last `kept` bytes are kept.
    pub fn spawn_printing(command: Command, kept: usize) -> io::Result<(Self, Printed)> {
        Self::spawn_printing_from(command, Stdio::null(), kept)
    }

    /// The same, with a stdin.
    pub fn spawn_printing_from(
        mut command: Command,
        stdin: Stdio,
        kept: usize,
    ) -> io::Result<(Self, Printed)> {
        // One pipe for both streams keeps their lines in the order in which they were written.
        let (reader, writer) = io::pipe()?;
        command
            .stdin(stdin)
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let (group, _) = Self::spawn_without_terminal(command)?;
        let printed = Printed {
            pipe: Some(ChildStdout::from_std(Owned::from(reader).into())?),
            buffer: vec![0; 64 << 10],
            kept,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
            taken: 0,
            recent: VecDeque::new(),
        };
        Ok((group, printed))
    }
}

impl Printed {
    /// Reads one more chunk. After the end of the output it never completes, so use it in a
    /// `select!`.
    pub async fn read(&mut self) {
        let Some(pipe) = &mut self.pipe else {
            return std::future::pending().await;
        };
        let Ok(length @ 1..) = pipe.read(&mut self.buffer).await else {
            self.pipe = None;
            return;
        };
        let chunk = &self.buffer[..length];
        let (head, rest) = chunk.split_at(length.min(self.kept - self.head.len()));
        self.head.extend_from_slice(head);
        keep_last(&mut self.tail, rest, self.kept);
        keep_last(&mut self.recent, chunk, MAX_RECENT);
        self.total += length as u64;
    }

    /// Reads what is left once the leader has ended.
    pub async fn drain(&mut self) {
        // A pipe holds far less than 2 MiB, so any more must come from a background process.
        let (deadline, enough) = (Instant::now() + DRAIN_TIMEOUT, self.total + (2 << 20));
        while self.pipe.is_some() && self.total < enough {
            let is_late = Instant::now() > deadline;
            if tokio::time::timeout_at(deadline, self.read())
                .await
                .is_err()
                || is_late
            {
                break;
            }
        }
    }

    /// Returns whether there is new output since the last [`take_news`](Self::take_news).
    pub fn has_news(&self) -> bool {
        !self.recent.is_empty()
    }

    /// Returns the total number of bytes read, and up to the last 4 KiB of the output since the
    /// previous call.
    pub fn take_news(&mut self) -> (u64, String) {
        let recent = Vec::from_iter(self.recent.drain(..));
        (self.total, String::from_utf8_lossy(&recent).into_owned())
    }

    /// Returns whether the text that is captured now lacks its middle.
    pub fn has_left_out(&self) -> bool {
        self.total - self.taken > (self.head.len() + self.tail.len()) as u64
    }

    /// Returns the text that was captured since the last call, and forgets it. The start of a
    /// character whose end has yet to come stays for the next.
    pub fn take_text(&mut self) -> String {
        let mut bytes = std::mem::take(&mut self.head);
        let left_out = self.total - self.taken - (bytes.len() + self.tail.len()) as u64;
        if left_out > 0 {
            bytes.extend(format!("\n[… {left_out} bytes left out …]\n").bytes());
        }
        bytes.extend(std::mem::take(&mut self.tail));
        let open = bytes.utf8_chunks().last().filter(|_| self.pipe.is_some());
        self.head = bytes.split_off(bytes.len() - open.map_or(0, |it| it.invalid().len()));
        self.taken = self.total - self.head.len() as u64;
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Returns the captured text, and the pipe if another process may still write to it.
    pub fn into_parts(mut self) -> (String, Option<ChildStdout>) {
        let pipe = self.pipe.take();
        (self.take_text(), pipe)
    }
}

fn keep_last(kept: &mut VecDeque<u8>, bytes: &[u8], limit: usize) {
    kept.extend(&bytes[bytes.len().saturating_sub(limit)..]);
    kept.drain(..kept.len().saturating_sub(limit));
}
