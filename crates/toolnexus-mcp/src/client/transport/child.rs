//! A local server's process group, and the tail of its stderr.

use std::collections::VecDeque;
use std::io::Cursor;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::CancellationToken;
use toolnexus_io::process::{Pipes, ProcessGroup};

use super::lines::LineSplitter;
use crate::client::failure::{Failure, Phase};
use crate::client::launch::{Launch, Program};
use crate::config::Problem;

const TAIL_LINES: usize = 20;
const CHUNK: usize = 16 << 10;

/// How long a server gets to exit after its stdin is closed, and again after `SIGTERM`.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long to wait for something that should happen at once, such as the exit of a killed process.
const KILL_WAIT: Duration = Duration::from_millis(250);

type Stdout = Box<dyn AsyncRead + Send + Unpin>;
type StdioTransport = AsyncRwTransport<RoleClient, Stdout, ChildStdin>;

pub(in crate::client) struct Child {
    group: ProcessGroup,
    tail: Arc<Mutex<VecDeque<String>>>,
    stderr_ended: CancellationToken,
}

impl Child {
    pub(in crate::client) fn spawn(
        program: &Program,
        launch: &Arc<Launch>,
    ) -> Result<(Self, StdioTransport), Problem> {
        let mut command = program.command()?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let spawned = ProcessGroup::spawn(command);
        let (group, pipes) = spawned.map_err(|error| format!("cannot run the command: {error}"))?;
        let Pipes {
            stdin: Some(stdin),
            stdout: Some(stdout),
            stderr: Some(stderr),
        } = pipes
        else {
            return Err("the process has no pipes".to_owned());
        };
        let child = Self {
            group,
            tail: Arc::default(),
            stderr_ended: CancellationToken::new(),
        };
        let (ended, drain) = (
            child.stderr_ended.clone(),
            drain(stderr, child.tail.clone(), LineSplitter::of_stderr(launch)),
        );
        tokio::spawn(async move {
            ended.run_until_cancelled(drain).await;
            ended.cancel();
        });
        let transport =
            AsyncRwTransport::new(messages(stdout, LineSplitter::of_stdout(launch)), stdin);
        Ok((
            child,
            transport.with_max_line_length(launch.options.max_message_size),
        ))
    }

    pub(in crate::client) fn id(&self) -> u32 {
        self.group.id()
    }

    pub(in crate::client) fn stderr(&self) -> String {
        self.tail.lock().make_contiguous().join("\n")
    }

    pub(in crate::client) async fn exited(&self) {
        drop(self.group.exited().await);
    }

    pub(in crate::client) fn kill(&self) {
        self.group.kill();
    }

    /// Kills a server that has failed, and adds its exit status and the tail of its stderr to
    /// `failure`.
    pub(in crate::client) async fn kill_and_explain(&self, mut failure: Failure) -> Failure {
        if let Ok(Ok(exit)) = timeout(KILL_WAIT, self.group.exited()).await {
            failure.exit = Some(exit);
        }
        self.group.kill();
        let gone = async { tokio::join!(self.exited(), self.stderr_ended.cancelled()) };
        let _ = timeout(KILL_WAIT, gone).await;
        failure.stderr = self.stderr();
        failure
    }

    /// The failure of a server that has hung up or exited.
    pub(in crate::client) async fn exit_failure(&self, phase: Phase) -> Failure {
        let mut failure = self
            .kill_and_explain(Failure::new(phase, "it closed its stdout"))
            .await;
        failure.cause = failure.exit.map_or(failure.cause, exit_text);
        failure
    }

    /// Stops the server in stages: it awaits `end_stdin`, which closes stdin, then sends `SIGTERM`
    /// to the group, and then kills the group.
    pub(in crate::client) async fn stop(&self, end_stdin: impl Future) {
        let _ = timeout(EXIT_GRACE, async { tokio::join!(end_stdin, self.exited()) }).await;
        // Reap the leader first, because a zombie still counts as a member of the group.
        let gone = || async {
            self.exited().await;
            self.group.emptied(Duration::from_millis(5)).await;
        };
        self.group.terminate();
        if timeout(EXIT_GRACE, gone()).await.is_err() {
            self.group.kill();
            let _ = timeout(KILL_WAIT, gone()).await;
        }
    }
}

/// Stops reading stderr, since a process that has left the group could hold the pipe open forever.
impl Drop for Child {
    fn drop(&mut self) {
        self.stderr_ended.cancel();
    }
}

fn exit_text(exit: ExitStatus) -> String {
    match exit.code() {
        Some(code) => format!("it exited with code {code}"),
        None => format!("it was ended by {exit}"),
    }
}

/// Returns stdout with only the protocol's messages. Banners and log lines are filtered out.
fn messages(stdout: ChildStdout, mut lines: LineSplitter) -> Stdout {
    let log = |server: &str, line| tracing::debug!(target: "toolnexus_mcp::stdout", server, "skipped: {line}");
    let chunks = ReaderStream::with_capacity(stdout, CHUNK);
    Box::new(StreamReader::new(
        chunks.map_ok(move |chunk| Cursor::new(lines.feed(&chunk, log))),
    ))
}

/// Reads all of stderr, so that a chatty server never blocks on it.
async fn drain(
    mut stderr: ChildStderr,
    tail: Arc<Mutex<VecDeque<String>>>,
    mut lines: LineSplitter,
) {
    let keep = |server: &str, line: String| {
        tracing::debug!(target: "toolnexus_mcp::stderr", server, "{line}");
        let mut tail = tail.lock();
        if tail.len() == TAIL_LINES {
            tail.pop_front();
        }
        tail.push_back(line);
    };
    let mut buffer = vec![0; CHUNK];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        lines.feed(&buffer[..length], keep);
    }
    lines.feed(b"\n", keep);
}
