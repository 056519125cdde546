//! Reads a command's output in constant memory, and streams it as progress.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::{Instant, sleep_until};
use toolnexus_core::{Context, Progress};

/// How much of the start, and of the end, is kept.
const KEPT: usize = 512 << 10;
/// The most text in one progress report, and the least time between two.
const MAX_NEWS: usize = 4 << 10;
const NEWS_INTERVAL: Duration = Duration::from_millis(100);
/// How long the pipe is read after the shell has ended, if a background process holds it open.
const LINGER: Duration = Duration::from_millis(50);

pub(super) struct Output {
    pipe: Option<ChildStdout>,
    buffer: Vec<u8>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    /// What has not been reported as progress yet.
    news: VecDeque<u8>,
}

impl Output {
    pub(super) fn new(pipe: ChildStdout) -> Self {
        Self {
            pipe: Some(pipe),
            buffer: vec![0; 64 << 10],
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
            news: VecDeque::new(),
        }
    }

    pub(super) async fn collect_until<T>(
        &mut self,
        end: impl Future<Output = T>,
        cx: &Context,
    ) -> T {
        let (mut end, mut next_report) = (pin!(end), Instant::now());
        loop {
            let (is_open, has_news) = (self.pipe.is_some(), !self.news.is_empty());
            tokio::select! {
                outcome = &mut end => return outcome,
                () = self.read(), if is_open => {}
                () = sleep_until(next_report), if has_news => {
                    self.report(cx);
                    next_report = Instant::now() + NEWS_INTERVAL;
                }
            }
        }
    }

    /// Reads what is left. Gives the text, and the pipe if something still holds its other end.
    pub(super) async fn finish(mut self, cx: &Context) -> (String, Option<ChildStdout>) {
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
        self.report(cx);

        let left_out = self.total - (self.head.len() + self.tail.len()) as u64;
        if left_out > 0 {
            self.head
                .extend(format!("\n[… {left_out} bytes left out …]\n").bytes());
        }
        self.head.extend(self.tail);
        (String::from_utf8_lossy(&self.head).into_owned(), self.pipe)
    }

    async fn read(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        let Ok(length @ 1..) = pipe.read(&mut self.buffer).await else {
            self.pipe = None;
            return;
        };
        let chunk = &self.buffer[..length];
        let (head, rest) = chunk.split_at(length.min(KEPT - self.head.len()));
        self.head.extend_from_slice(head);
        keep_last(&mut self.tail, rest, KEPT);
        keep_last(&mut self.news, chunk, MAX_NEWS);
        self.total += length as u64;
    }

    fn report(&mut self, cx: &Context) {
        if !self.news.is_empty() {
            let news = String::from_utf8_lossy(self.news.make_contiguous());
            cx.progress(Progress::new(self.total as f64).with_message(news));
            self.news.clear();
        }
    }
}

fn keep_last(kept: &mut VecDeque<u8>, bytes: &[u8], limit: usize) {
    kept.extend(&bytes[bytes.len().saturating_sub(limit)..]);
    kept.drain(..kept.len().saturating_sub(limit));
}
