use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

/// How long the listener keeps accepting after a shutdown begins, so that TCP handshakes in
/// progress can finish.
const HANDSHAKE_GRACE: Duration = Duration::from_millis(100);

/// A listener that closes without resetting any connection.
///
/// The kernel completes connections before we accept them, and resets those still in its queue when
/// the listener closes. Their clients have already sent a request, so a proxy would not retry it
/// elsewhere.
pub(super) struct Listener {
    socket: Option<TcpListener>,
    closing: CancellationToken,
    close_at: Option<Instant>,
}

impl Listener {
    pub(super) fn new(socket: TcpListener, closing: CancellationToken) -> Self {
        Self {
            socket: Some(socket),
            closing,
            close_at: None,
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        while let Some(socket) = &mut self.socket {
            let accept = axum::serve::Listener::accept(socket);
            let accepted = match self.close_at {
                Some(close_at) => timeout_at(close_at, accept).await.ok(),
                None => self.closing.run_until_cancelled(accept).await,
            };
            match accepted {
                Some((stream, address)) => {
                    drop(stream.set_nodelay(true));
                    return (stream, address);
                }
                None if self.close_at.is_some() => self.socket = None,
                None => {
                    ignore_new_connections(socket);
                    self.close_at = Some(Instant::now() + HANDSHAKE_GRACE);
                }
            }
        }
        std::future::pending().await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket
            .as_ref()
            .ok_or(io::ErrorKind::NotConnected)?
            .local_addr()
    }
}

/// Drops each new SYN packet. Its sender tries again a second later, when the listener has closed,
/// and is refused cleanly.
#[cfg(target_os = "linux")]
fn ignore_new_connections(socket: &TcpListener) {
    use socket2::{SockFilter, SockRef};

    let program = [
        SockFilter::new(0x30, 0, 0, 13),   // Load the byte with TCP's flags.
        SockFilter::new(0x45, 0, 1, 0x02), // If SYN is among them,
        SockFilter::new(0x06, 0, 0, 0),    // drop the packet,
        SockFilter::new(0x06, 0, 0, u32::MAX), // and otherwise keep it.
    ];
    drop(SockRef::from(socket).attach_filter(&program));
}

#[cfg(not(target_os = "linux"))]
fn ignore_new_connections(_: &TcpListener) {}
