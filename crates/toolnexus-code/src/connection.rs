//! The host's end of the connection to an engine, on a thread or in a child process.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::{OwnedSemaphorePermit, mpsc as async_mpsc};
use toolnexus_io::process::ProcessGroup;

use crate::config::CodeConfig;
use crate::engine::{self, Host};
use crate::protocol::{self, ENGINE_FLAG, Input, MAX_MEDIA, Step};
use crate::value::{LARGE, off_runtime_if_large};

/// What a program may need in order to start, and the time zone. A script can read none of them.
const KEPT_VARIABLES: [&str; 5] = [
    "DYLD_LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "PATH",
    "SYSTEMROOT",
    "TZ",
];

/// Dropping it stops the script.
pub(crate) enum Connection {
    Thread(ToThread),
    Process(Box<ToProcess>),
}

pub(crate) struct ToThread {
    inputs: mpsc::Sender<Input>,
    steps: async_mpsc::UnboundedReceiver<Step>,
    is_cancelled: Arc<AtomicBool>,
}

struct FromThread {
    inputs: mpsc::Receiver<Input>,
    steps: async_mpsc::UnboundedSender<Step>,
    /// The thread holds it, so that one which cannot be stopped still counts as a script.
    slot: Option<OwnedSemaphorePermit>,
}

pub(crate) struct ToProcess {
    process: ProcessGroup,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    max_message: u64,
    _slot: OwnedSemaphorePermit,
}

impl Connection {
    pub(crate) fn start(config: &CodeConfig, slot: OwnedSemaphorePermit) -> io::Result<Self> {
        if let Some(program) = &config.program {
            // JSON can take six bytes for each that the script holds.
            let held = config.limits.memory.saturating_add(MAX_MEDIA) as u64;
            let process = ToProcess::start(program, held.saturating_mul(6), slot);
            return process.map(Box::new).map(Self::Process).map_err(|error| {
                io::Error::other(format!("{} did not start: {error}", program.display()))
            });
        }
        let (inputs, steps) = (mpsc::channel(), async_mpsc::unbounded_channel());
        let is_cancelled = Arc::<AtomicBool>::default();
        let host = FromThread {
            inputs: inputs.1,
            steps: steps.0,
            slot: Some(slot),
        };
        engine::spawn(host, Arc::clone(&is_cancelled))?;
        Ok(Self::Thread(ToThread {
            inputs: inputs.0,
            steps: steps.1,
            is_cancelled,
        }))
    }

    /// Sends a message, and waits until the script can only wait again.
    pub(crate) async fn exchange(&mut self, input: Input) -> io::Result<Step> {
        match self {
            Self::Process(process) => process.exchange(input).await,
            Self::Thread(thread) => {
                // If the thread has ended, it has sent the reason or closed the other channel too.
                drop(thread.inputs.send(input));
                let step = thread.steps.recv().await;
                step.ok_or_else(|| io::Error::other("its thread has ended"))
            }
        }
    }
}

impl Drop for ToThread {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl Host for FromThread {
    fn receive(&mut self) -> Option<Input> {
        self.inputs.recv().ok()
    }

    fn send(&mut self, step: Step) {
        // The next script must find room as soon as this one has its result.
        self.slot.take_if(|_| step.end.is_some());
        drop(self.steps.send(step));
    }
}

impl ToProcess {
    fn start(program: &Path, max_message: u64, slot: OwnedSemaphorePermit) -> io::Result<Self> {
        let kept = KEPT_VARIABLES.map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(program);
        command
            .arg(ENGINE_FLAG)
            .env_clear()
            .envs(kept.into_iter().flatten());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let (process, pipes) = ProcessGroup::spawn(command)?;
        let (stdin, stdout) = pipes
            .stdin
            .zip(pipes.stdout)
            .ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            process,
            stdin,
            stdout: BufReader::new(stdout),
            max_message,
            _slot: slot,
        })
    }

    async fn exchange(&mut self, input: Input) -> io::Result<Step> {
        let size = match &input {
            Input::Script { .. } => 0,
            Input::Outcomes(outcomes) => outcomes.iter().map(|it| it.text.len()).sum(),
        };
        let frame = off_runtime_if_large(size > LARGE, move || protocol::frame(&input)).await??;
        let reply = async {
            self.stdin.write_all(&frame).await?;
            let (length, mut bytes) = (self.stdout.read_u64().await?, Vec::new());
            if length > self.max_message {
                return Err(io::ErrorKind::InvalidData.into());
            }
            (&mut self.stdout)
                .take(length)
                .read_to_end(&mut bytes)
                .await?;
            io::Result::Ok(bytes)
        };
        let step = match reply.await {
            Ok(bytes) => {
                off_runtime_if_large(bytes.len() > LARGE, move || {
                    serde_json::from_slice(&bytes).ok()
                })
                .await?
            }
            Err(_) => None,
        };
        match step {
            Some(step) => Ok(step),
            None => Err(self.why_it_failed().await),
        }
    }

    async fn why_it_failed(&self) -> io::Error {
        let wait = std::time::Duration::from_millis(200);
        let status = tokio::time::timeout(wait, self.process.exited()).await;
        io::Error::other(match status {
            Ok(Ok(status)) if status.code().is_none() => format!("its process has ended ({status})"),
            _ => "its program does not answer as one, since it lacks `serve_engine` or is of another version".to_owned(),
        })
    }
}
