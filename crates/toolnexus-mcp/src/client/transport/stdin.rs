//! A local server's stdin, and how far the server has read it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::process::ChildStdin;

/// A handle through which any task can write messages.
#[derive(Clone)]
pub(in crate::client) struct Stdin(Arc<Shared>);

struct Shared {
    pipe: Mutex<Pipe>,
    /// It is held while one message is written.
    turn: tokio::sync::Mutex<()>,
}

struct Pipe {
    /// It is `None` once it has been closed.
    stdin: Option<ChildStdin>,
    written: u64,
    /// Where the last message ends that somebody is waiting for the server to read.
    awaited: u64,
    is_full: bool,
}

impl Stdin {
    pub(super) fn new(stdin: ChildStdin) -> Self {
        let pipe = Mutex::new(Pipe {
            stdin: Some(stdin),
            written: 0,
            awaited: 0,
            is_full: false,
        });
        let turn = tokio::sync::Mutex::default();
        Self(Arc::new(Shared { pipe, turn }))
    }

    /// Writes one message as a line. Dropping the future may leave a part of that line in the pipe.
    ///
    /// `is_awaited` says that somebody is waiting for the server to read it.
    pub(in crate::client) async fn write(
        self,
        message: serde_json::Result<Vec<u8>>,
        is_awaited: bool,
    ) -> io::Result<()> {
        let mut line = message?;
        line.push(b'\n');
        let _turn = self.0.turn.lock().await;
        let mut pipe = &*self.0;
        pipe.write_all(&line).await?;
        pipe.flush().await?;
        if is_awaited {
            let mut pipe = self.0.pipe.lock();
            pipe.awaited = pipe.written;
        }
        Ok(())
    }

    pub(super) fn close(&self) {
        self.0.pipe.lock().stdin = None;
    }

    /// Returns how many bytes the server has read, if it is expected to read more.
    pub(in crate::client) fn position_if_behind(&self) -> Option<u64> {
        let pipe = self.0.pipe.lock();
        let read = pipe.written.saturating_sub(unread(pipe.stdin.as_ref()?));
        (pipe.is_full || read < pipe.awaited).then_some(read)
    }
}

/// Only Linux tells the writer of a pipe how much is in it. Elsewhere a server is seen to be
/// behind once the pipe is full.
#[cfg(unix)]
fn unread(stdin: &ChildStdin) -> u64 {
    rustix::io::ioctl_fionread(stdin).unwrap_or_default()
}

#[cfg(not(unix))]
fn unread(_: &ChildStdin) -> u64 {
    0
}

impl Pipe {
    fn open(&mut self) -> io::Result<Pin<&mut ChildStdin>> {
        let stdin = self.stdin.as_mut().map(Pin::new);
        stdin.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }
}

impl AsyncWrite for &Shared {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut pipe = self.pipe.lock();
        let outcome = pipe.open()?.poll_write(cx, bytes);
        pipe.is_full = outcome.is_pending();
        if let Poll::Ready(Ok(length)) = outcome {
            pipe.written += length as u64;
        }
        outcome
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pipe.lock().open()?.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pipe.lock().open()?.poll_shutdown(cx)
    }
}
