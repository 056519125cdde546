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
    recent: VecDeque<u8>,
}

impl ProcessGroup {
    /// Starts `command` with no stdin, and captures its output. The first `kept` bytes and the last
    /// `kept` bytes are kept.
    pub fn spawn_printing(mut command: Command, kept: usize) -> io::Result<(Self, Printed)> {
        // One pipe for both streams keeps their lines in the order in which they were written.
        let (reader, writer) = io::pipe()?;
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let (group, _) = Self::spawn(command)?;
        let printed = Printed {
            pipe: Some(ChildStdout::from_std(Owned::from(reader).into())?),
            buffer: vec![0; 64 << 10],
            kept,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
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

    /// Returns the captured text, and the pipe if another process may still write to it.
    pub fn into_parts(mut self) -> (String, Option<ChildStdout>) {
        let left_out = self.total - (self.head.len() + self.tail.len()) as u64;
        if left_out > 0 {
            self.head
                .extend(format!("\n[… {left_out} bytes left out …]\n").bytes());
        }
        self.head.extend(self.tail);
        (String::from_utf8_lossy(&self.head).into_owned(), self.pipe)
    }
}

fn keep_last(kept: &mut VecDeque<u8>, bytes: &[u8], limit: usize) {
    kept.extend(&bytes[bytes.len().saturating_sub(limit)..]);
    kept.drain(..kept.len().saturating_sub(limit));
}
