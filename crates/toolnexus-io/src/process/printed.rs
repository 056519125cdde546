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

/// The most text that waits as news.
const MAX_NEWS: usize = 4 << 10;
/// How long the pipe is read after the leader has ended, if another process holds it open.
const LINGER: Duration = Duration::from_millis(50);

/// What a process prints on both streams, in constant memory: its start and its end.
#[derive(Debug)]
pub struct Printed {
    pipe: Option<ChildStdout>,
    buffer: Vec<u8>,
    kept: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    news: VecDeque<u8>,
}

impl ProcessGroup {
    /// Starts `command` with no stdin. `kept` bytes of the start of its output are kept, and as many of the end.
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
            news: VecDeque::new(),
        };
        Ok((group, printed))
    }
}

impl Printed {
    /// Reads one more piece. After the last it waits for ever, so it belongs in a `select!`.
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
        keep_last(&mut self.news, chunk, MAX_NEWS);
        self.total += length as u64;
    }

    /// Reads what is left once the leader has ended.
    pub async fn drain(&mut self) {
        // A pipe holds far less than this, so more can only come from the background.
        let (deadline, enough) = (Instant::now() + LINGER, self.total + (2 << 20));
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

    /// Whether anything has come since the last [`take_news`](Self::take_news).
    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    /// The count of all bytes so far, and the end of those that are new.
    pub fn take_news(&mut self) -> (u64, String) {
        let news = Vec::from_iter(self.news.drain(..));
        (self.total, String::from_utf8_lossy(&news).into_owned())
    }

    /// The text, and the pipe if something still holds its other end.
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
