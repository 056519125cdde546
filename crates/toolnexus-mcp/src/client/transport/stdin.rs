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
pub(super) struct StdinProbe(Weak<Mutex<Pipe>>);

struct Pipe {
    stdin: ChildStdin,
    written: u64,
    is_full: bool,
}

impl Stdin {
    pub(super) fn new(stdin: ChildStdin) -> (Self, StdinProbe) {
        let pipe = Arc::new(Mutex::new(Pipe {
            stdin,
            written: 0,
            is_full: false,
        }));
        let probe = StdinProbe(Arc::downgrade(&pipe));
        (Self(pipe), probe)
    }
}

impl StdinProbe {
    /// Returns how many bytes the server has read, if more are waiting for it.
    pub(super) fn position_if_behind(&self) -> Option<u64> {
        let pipe = self.0.upgrade()?;
        let pipe = pipe.lock();
        let unread = pipe.unread();
        (pipe.is_full || unread > 0).then(|| pipe.written.saturating_sub(unread))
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
