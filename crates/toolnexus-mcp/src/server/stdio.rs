//! Serves one client over stdio, or over any other pair of streams.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::gateway::Gateway;
use super::handler::Handler;
use super::tool_list;
use crate::backlog::Backlog;
use crate::json_repair::{self, Unreadable};

/// The method of the placeholder request that replaces an unreadable one. The handler answers it
/// with a parse error, whereas rmcp would skip the original silently.
pub(super) const UNREADABLE: &str = "toolnexus/unreadable";
const BUFFER: usize = 64 << 10;
/// A client that leaves this many replies unread is not read until it takes some.
const MAX_UNSENT_REPLIES: usize = 4096;
/// How long the last requests of the input get to start their calls, before new calls are refused.
const LAST_REQUESTS_WAIT: Duration = Duration::from_millis(20);

type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Streams = (Input, Box<dyn AsyncWrite + Send + Unpin>);

pub(super) async fn serve(gateway: &Arc<Gateway>, (input, output): Streams) -> io::Result<()> {
    let limit = gateway.settings.max_message_size;
    let (messages, mut relayed) = tokio::io::duplex(BUFFER);
    let transport = ClientTransport {
        inner: AsyncRwTransport::new(messages, output).with_max_line_length(limit),
        replies: Backlog::new(MAX_UNSENT_REPLIES),
    };
    let session = async {
        match Handler::new(gateway)
            .serve_with_ct(transport, gateway.stopped.child_token())
            .await
        {
            Ok(session) => drop(session.waiting().await),
            Err(error) => tracing::debug!("the client did not begin a session: {error}"),
        }
        gateway.draining.cancel();
    };
    let until_the_end = async {
        // The end of the input is detected here, because rmcp reads nothing during a handshake, and
        // lets calls keep running after its input has ended.
        let outcome = gateway
            .draining
            .run_until_cancelled(relay(input, &mut relayed, limit))
            .await;
        tokio::time::sleep(LAST_REQUESTS_WAIT).await;
        gateway.drain().await;
        gateway.stopped.cancel();
        outcome.unwrap_or(Ok(()))
    };
    tokio::join!(session, until_the_end).1
}

/// rmcp's transport, with whole tools in its lists and a bound on its replies.
struct ClientTransport<T> {
    inner: T,
    replies: Backlog,
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for ClientTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        tool_list::unwrap_in_message(&mut message);
        let (waiting, send) = (self.replies.add(), self.inner.send(message));
        async move {
            let _until_sent = waiting;
            send.await
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.replies.until_not_full().await;
        self.inner.receive().await
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

async fn relay(input: Input, mut to: impl AsyncWrite + Unpin, limit: usize) -> io::Result<()> {
    let (mut input, mut starts_line) = (BufReader::with_capacity(BUFFER, input), true);
    loop {
        let mut chunk = Vec::new();
        if (&mut input)
            .take(limit as u64)
            .read_until(b'\n', &mut chunk)
            .await?
            == 0
        {
            return Ok(());
        }
        let ends_line = chunk.ends_with(b"\n");
        // Only whole lines are repaired. A line over the limit is forwarded in chunks, and rmcp
        // refuses it.
        if starts_line && ends_line && !chunk.trim_ascii().is_empty() {
            to.write_all(
                json_repair::message(&chunk)
                    .map_or_else(placeholder_request, |(_, text)| text)
                    .as_bytes(),
            )
            .await?;
        } else {
            to.write_all(&chunk).await?;
        }
        starts_line = ends_line;
    }
}

/// Returns a request to send in place of an unreadable one, so that the client gets an error. If
/// the id is unknown it returns `{}`, which rmcp answers with an error that has no id.
fn placeholder_request<'a>(Unreadable { id, cause }: Unreadable) -> Cow<'a, str> {
    let request =
        |id| json!({"jsonrpc": "2.0", "id": id, "method": UNREADABLE, "params": {"cause": cause}});
    format!("{}\n", id.map_or(json!({}), request)).into()
}

/// Returns this process's stdin and stdout.
///
/// tokio's `stdin` does each read on a thread, which is slow and keeps the runtime from shutting
/// down. A client connects pipes or sockets, which can be polled without a thread.
pub(super) fn standard() -> io::Result<Streams> {
    #[cfg(unix)]
    {
        use std::fs::File;
        use std::os::fd::{AsFd, OwnedFd};
        use std::os::unix::fs::FileTypeExt;

        use tokio::net::unix::pipe::{Receiver, Sender};

        let is_pollable = |file: &File| {
            file.metadata()
                .is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_socket())
        };
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        if is_pollable(&input) && is_pollable(&output) {
            let [input, output] = [input, output].map(OwnedFd::from);
            rustix::io::ioctl_fionbio(&input, true)?;
            rustix::io::ioctl_fionbio(&output, true)?;
            return Ok((
                Box::new(Receiver::from_owned_fd_unchecked(input)?),
                Box::new(Sender::from_owned_fd_unchecked(output)?),
            ));
        }
    }
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())))
}
