//! A local server's stdin, and how far the server has read it.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use tokio::process::ChildStdin;

pub(super) struct Stdin(Arc<Mutex<Pipe>>);

/// Looks at a [`Stdin`] without keeping it open.
#[derive(Clone)]
pub(super) struct StdinProbe(Weak<Mutex<Pipe>>);

struct Pipe {
    stdin: ChildStdin,
    written: u64,
    /// Where the last message ends that somebody is waiting for the server to read.
    awaited: u64,
    is_full: bool,
}

impl Stdin {
    pub(super) fn new(stdin: ChildStdin) -> Self {
        Self(Arc::new(Mutex::new(Pipe {
            stdin,
            written: 0,
            awaited: 0,
            is_full: false,
        })))
    }

    pub(super) fn probe(&self) -> StdinProbe {
        StdinProbe(Arc::downgrade(&self.0))
    }
}

impl StdinProbe {
    /// Notes that somebody is waiting for the server to read all that has been written.
    pub(super) fn mark_awaited(&self) {
        if let Some(pipe) = self.0.upgrade() {
            let mut pipe = pipe.lock();
            pipe.awaited = pipe.written;
        }
    }

    /// Returns how many bytes the server has read, if it is expected to read more.
    pub(super) fn position_if_behind(&self) -> Option<u64> {
        let pipe = self.0.upgrade()?;
        let pipe = pipe.lock();
        let read = pipe.written.saturating_sub(pipe.unread());
        (pipe.is_full || read < pipe.awaited).then_some(read)
    }
}

impl Pipe {
    /// Only Linux tells the writer of a pipe how much is in it. Elsewhere a server is seen to be
    /// behind once the pipe is full.
    fn unread(&self) -> u64 {
        #[cfg(unix)]
        return rustix::io::ioctl_fionread(&self.stdin).unwrap_or_default();
        #[cfg(not(unix))]
        0
    }
}

impl AsyncWrite for Stdin {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut pipe = self.0.lock();
        let outcome = Pin::new(&mut pipe.stdin).poll_write(cx, bytes);
        pipe.is_full = outcome.is_pending();
        if let Poll::Ready(Ok(length)) = outcome {
            pipe.written += length as u64;
        }
        outcome
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stdin).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stdin).poll_shutdown(cx)
    }
}
