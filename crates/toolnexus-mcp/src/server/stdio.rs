//! One client on a pair of streams.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::transport::async_rw::AsyncRwTransport;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::gateway::Gateway;
use super::handler::Handler;

/// The method that stands in for a request which nests too deeply. rmcp would skip it in silence.
pub(super) const TOO_DEEP: &str = "toolnexus/too-deep";
const BUFFER: usize = 64 << 10;
/// Time for the last requests of the input to become calls, before calls are refused.
const UNREAD: Duration = Duration::from_millis(20);

type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Streams = (Input, Box<dyn AsyncWrite + Send + Unpin>);

pub(super) async fn serve(gateway: &Arc<Gateway>, (input, output): Streams) -> io::Result<()> {
    let limit = gateway.settings.max_message_size;
    let (messages, mut relayed) = tokio::io::duplex(BUFFER);
    let wire = AsyncRwTransport::new(messages, output).with_max_line_length(limit);
    let session = async {
        match Handler::new(gateway)
            .serve_with_ct(wire, gateway.stopped.child_token())
            .await
        {
            Ok(session) => drop(session.waiting().await),
            Err(error) => tracing::debug!("the client did not begin a session: {error}"),
        }
        gateway.draining.cancel();
    };
    let until_the_end = async {
        // rmcp reads nothing during a handshake, and lets calls run on after the end of its input.
        let outcome = gateway
            .draining
            .run_until_cancelled(relay(input, &mut relayed, limit))
            .await;
        tokio::time::sleep(UNREAD).await;
        gateway.drain().await;
        gateway.stopped.cancel();
        outcome.unwrap_or(Ok(()))
    };
    tokio::join!(session, until_the_end).1
}

async fn relay(input: Input, mut to: impl AsyncWrite + Unpin, limit: usize) -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER, input);
    loop {
        let mut line = Vec::new();
        if (&mut input)
            .take(limit as u64)
            .read_until(b'\n', &mut line)
            .await?
            == 0
        {
            return Ok(());
        }
        to.write_all(&stand_in(&line).unwrap_or(line)).await?;
    }
}

fn stand_in(line: &[u8]) -> Option<Vec<u8>> {
    /// Skipping a value has no limit of depth.
    #[derive(Deserialize)]
    struct Head {
        id: Value,
    }
    line.iter().filter(|byte| b"[{".contains(byte)).nth(126)?;
    serde_json::from_slice::<Value>(line).err()?;
    let Head { id } = serde_json::from_slice(line).ok()?;
    Some(
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": TOO_DEEP})
        )
        .into(),
    )
}

/// The process's own streams.
///
/// tokio's `stdin` hands each read to a thread, which is slow, and keeps the runtime from ending.
/// What a client connects is a pipe or a socket, and needs no thread.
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
