//! A local server's process group, and the tail of its stderr.

use std::collections::VecDeque;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolnexus_io::process::{Pipes, ProcessGroup};

use super::lines::{Line, Lines, MAX_TEXT};
use super::stdin::Stdin;
use super::stdio::StdioTransport;
use crate::client::failure::{Failure, Phase};
use crate::client::launch::{Launch, Program};
use crate::config::Problem;

const TAIL_LINES: usize = 20;
/// How much of stderr is read before other tasks get a turn.
const CHUNK: usize = 8 << 10;

/// How long a server gets to exit after its stdin is closed, and again after `SIGTERM`.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long to wait for something that should happen at once, such as the exit of a killed process.
const KILL_WAIT: Duration = Duration::from_millis(250);

pub(in crate::client) struct Child {
    group: ProcessGroup,
    launch: Arc<Launch>,
    pub(in crate::client) stdin: Stdin,
    tail: Arc<Mutex<VecDeque<Line>>>,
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
        let stdin = Stdin::new(stdin);
        let child = Self {
            group,
            launch: Arc::clone(launch),
            stdin: stdin.clone(),
            tail: Arc::default(),
            stderr_ended: CancellationToken::new(),
        };
        let (ended, drain) = (
            child.stderr_ended.clone(),
            drain(stderr, child.tail.clone(), Arc::clone(launch)),
        );
        tokio::spawn(async move {
            ended.run_until_cancelled(drain).await;
            ended.cancel();
        });
        Ok((child, StdioTransport::new(stdin, stdout, launch)))
    }

    pub(in crate::client) fn id(&self) -> u32 {
        self.group.id()
    }

    pub(in crate::client) fn stderr(&self) -> String {
        let tail = self.tail.lock();
        Vec::from_iter(tail.iter().map(|line| line.shown(&self.launch.secrets))).join("\n")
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

/// Reads all of stderr, so that a chatty server never blocks on it.
async fn drain(mut stderr: ChildStderr, tail: Arc<Mutex<VecDeque<Line>>>, launch: Arc<Launch>) {
    let mut lines = Lines::new(MAX_TEXT);
    let mut keep = |bytes: &[u8]| {
        lines.feed(bytes);
        while let Some(line) = lines.pop() {
            let (server, secrets) = (&launch.server, &launch.secrets);
            tracing::debug!(target: "toolnexus_mcp::stderr", server, "{}", line.shown(secrets));
            let mut tail = tail.lock();
            if tail.len() == TAIL_LINES {
                tail.pop_front();
            }
            tail.push_back(line);
        }
    };
    let mut buffer = vec![0; CHUNK];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        keep(&buffer[..length]);
        tokio::task::yield_now().await;
    }
    keep(b"\n");
}
