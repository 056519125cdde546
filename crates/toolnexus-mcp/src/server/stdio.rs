//! Serves one client over stdio, or over any other pair of streams.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{ClientJsonRpcMessage, GetExtensions, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::direct::{CallMessage, DirectCall, Ending};
use super::gateway::{CANCEL_WAIT, Gateway};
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
type Output = Box<dyn AsyncWrite + Send + Unpin>;
pub(super) type Streams = (Input, Output);

pub(super) async fn serve(gateway: &Arc<Gateway>, (input, output): Streams) -> io::Result<()> {
    let (hand_over, handed_over) = mpsc::unbounded_channel();
    let connection = Arc::new(Connection {
        gateway: Arc::clone(gateway),
        output: Mutex::new(output),
        replies: Backlog::new(MAX_UNSENT_REPLIES),
        hand_over,
        has_begun: AtomicBool::new(false),
        direct_calls: TaskTracker::new(),
        ended: CancellationToken::new(),
    });
    let _ended = connection.ended.clone().drop_guard();
    let (ours, of_rmcp) = tokio::io::duplex(BUFFER);
    let ((refusals, mut relayed), (messages, refuse)) =
        (tokio::io::split(ours), tokio::io::split(of_rmcp));
    let limit = gateway.settings.max_message_size;
    let transport = ClientTransport {
        reader: AsyncRwTransport::new(messages, refuse).with_max_line_length(limit),
        handed_over,
        connection: Arc::clone(&connection),
    };
    let handler = Handler::new(gateway);
    let session = async {
        let begin = Arc::clone(&handler).serve_with_ct(transport, gateway.stopped.child_token());
        match begin.await {
            Ok(session) => {
                connection.has_begun.store(true, Ordering::Release);
                drop(session.waiting().await);
            }
            Err(error) => tracing::debug!("the client did not begin a session: {error}"),
        }
        gateway.draining.cancel();
    };
    let until_the_end = async {
        // The end of the input is detected here, because rmcp reads nothing during a handshake, and
        // lets calls keep running after its input has ended.
        let read = connection.read(input, &handler, &mut relayed);
        let outcome = gateway.draining.run_until_cancelled(read).await;
        tokio::time::sleep(LAST_REQUESTS_WAIT).await;
        gateway.drain().await;
        connection.direct_calls.close();
        gateway.stopped.cancel();
        let all_sent = async {
            connection.direct_calls.wait().await;
            connection.replies.until_empty().await;
        };
        if timeout(CANCEL_WAIT, all_sent).await.is_err() {
            tracing::warn!("the client has not read its last replies, so they are lost");
        }
        outcome.unwrap_or(Ok(()))
    };
    // rmcp's reader itself answers a line that is too long or is no request.
    let pass_on_refusals = async {
        let mut lines = BufReader::new(refusals).split(b'\n');
        while let Ok(Some(line)) = lines.next_segment().await {
            drop(connection.write(line).await);
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = pass_on_refusals => never,
        (_, outcome) = async { tokio::join!(session, until_the_end) } => outcome,
    }
}

/// What the reader of the input, the direct calls and rmcp share.
struct Connection {
    gateway: Arc<Gateway>,
    output: Mutex<Output>,
    replies: Backlog,
    /// Takes a call to rmcp. The limit on calls in flight bounds it.
    hand_over: mpsc::UnboundedSender<ClientJsonRpcMessage>,
    /// Whether rmcp is past its handshake. Until then it must see every message.
    has_begun: AtomicBool,
    direct_calls: TaskTracker,
    ended: CancellationToken,
}

impl Connection {
    /// Starts each call that can be answered directly, and relays every other line to rmcp.
    async fn read(
        self: &Arc<Self>,
        input: Input,
        handler: &Handler,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let limit = self.gateway.settings.max_message_size as u64;
        let (mut input, mut starts_line) = (BufReader::with_capacity(BUFFER, input), true);
        loop {
            // One read can bring hundreds of calls, and those that were started need a turn.
            tokio::task::coop::consume_budget().await;
            self.replies.until_not_full().await;
            let (mut chunk, mut limited) = (Vec::new(), (&mut input).take(limit));
            if limited.read_until(b'\n', &mut chunk).await? == 0 {
                return Ok(());
            }
            let ends_line = chunk.ends_with(b"\n");
            // Only whole lines are repaired. A line over the limit is forwarded in chunks, and rmcp
            // refuses it.
            if !starts_line || !ends_line || chunk.trim_ascii().is_empty() {
                to.write_all(&chunk).await?;
            } else if self.has_begun.load(Ordering::Acquire)
                && let Some(message) = CallMessage::parse(&chunk)
                && let Some(call) = handler.direct_call(message, None, None, None)
            {
                // A task lets the calls of one client use several threads, as they do in rmcp.
                (self.direct_calls).spawn(Arc::clone(self).answer(call));
            } else {
                let repaired = json_repair::message(&chunk);
                let repaired = repaired.map_or_else(placeholder_request, |(_, text)| text);
                to.write_all(repaired.as_bytes()).await?;
            }
            starts_line = ends_line;
        }
    }

    async fn answer(self: Arc<Self>, call: DirectCall) {
        match call.run(None).await {
            Ending::Reply(reply) => drop(self.write(reply).await),
            Ending::Withdrawn => {}
            Ending::HandOver(mut message, call) => {
                message.request.extensions_mut().insert(call);
                drop(self.hand_over.send(ClientJsonRpcMessage::Request(*message)));
            }
        }
    }

    /// Writes an encoded message as one line. It counts as a waiting reply from this call on.
    fn write(self: &Arc<Self>, mut line: Vec<u8>) -> impl Future<Output = io::Result<()>> + use<> {
        line.push(b'\n');
        let (this, waiting) = (Arc::clone(self), self.replies.add());
        let pieces = self.gateway.held.put_back(line.into());
        async move {
            let _until_sent = waiting;
            let write = async {
                let mut output = this.output.lock().await;
                for piece in pieces? {
                    output.write_all(&piece).await?;
                }
                output.flush().await
            };
            tokio::select! {
                biased;
                outcome = write => outcome,
                () = this.ended.cancelled() => Err(io::ErrorKind::BrokenPipe.into()),
            }
        }
    }
}

/// Gives rmcp the relayed lines and the calls that are handed over, and writes what it sends.
struct ClientTransport<T> {
    reader: T,
    handed_over: mpsc::UnboundedReceiver<ClientJsonRpcMessage>,
    connection: Arc<Connection>,
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for ClientTransport<T> {
    type Error = io::Error;

    fn send(
        &mut self,
        mut message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        tool_list::unwrap_in_message(&mut message);
        let write = serde_json::to_vec(&message).map(|line| self.connection.write(line));
        async move { write?.await }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let relayed = async {
            self.connection.replies.until_not_full().await;
            self.reader.receive().await
        };
        tokio::select! {
            biased;
            call = self.handed_over.recv() => call,
            message = relayed => message,
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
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
