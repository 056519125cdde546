mod jobs;
mod output;

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::process::{ChildStdout, Command};
use toolnexus_core::{Context, FnTool, ToolResult};
use toolnexus_io::process::ProcessGroup;

pub(crate) use self::jobs::Jobs;
use self::output::Output;
use crate::workspace::Workspace;

const DESCRIPTION: &str = "Runs a shell command, and gives what it prints on both streams. \
    It has no stdin, and nothing carries over to the next command. \
    A process that is started with `&` keeps running.";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT: Duration = Duration::from_secs(60 * 60);

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The command.
    command: String,
    /// The folder to run it in. The default is the working folder.
    workdir: Option<String>,
    /// Milliseconds until it is killed. The default is 60000, and the most is an hour.
    #[schemars(range(min = 1))]
    timeout: Option<u64>,
    /// What the command does, in a few words, for the user.
    #[expect(dead_code, reason = "hooks and hosts read it from the arguments")]
    description: Option<String>,
}

pub(super) fn tool(workspace: Arc<Workspace>, jobs: Arc<Jobs>) -> FnTool {
    let run =
        move |args: Args, cx: Context| bash(Arc::clone(&workspace), Arc::clone(&jobs), args, cx);
    FnTool::new("bash", DESCRIPTION, run)
        .with_hints(super::overwrites().open_world(true))
        // The command's own timeout comes first.
        .with_timeout(MAX_TIMEOUT + Duration::from_secs(10))
}

async fn bash(
    workspace: Arc<Workspace>,
    jobs: Arc<Jobs>,
    args: Args,
    cx: Context,
) -> Result<ToolResult> {
    let timeout = args
        .timeout
        .map_or(DEFAULT_TIMEOUT, Duration::from_millis)
        .min(MAX_TIMEOUT);
    jobs.ensure_open()?;
    let (group, pipe) = tokio::task::spawn_blocking(move || start(&workspace, &args)).await??;
    let group = jobs.track(group)?;

    let mut output = Output::new(pipe);
    let ending = tokio::select! {
        status = output.collect_until(group.exited(), &cx) => Ok(status?),
        () = tokio::time::sleep(timeout) => Err(format!("timed out after {} ms", timeout.as_millis())),
        () = cx.cancelled() => Err("cancelled".to_owned()),
    };
    if ending.is_err() {
        group.kill();
        group.exited().await?;
    }
    let (text, pipe) = output.finish(&cx).await;
    jobs.keep_while_running(group, pipe);
    Ok(result(text, ending))
}

fn start(workspace: &Workspace, args: &Args) -> Result<(ProcessGroup, ChildStdout)> {
    let folder = workspace.place(
        args.workdir
            .as_deref()
            .filter(|dir| !dir.is_empty())
            .unwrap_or("."),
    )?;
    ensure!(folder.existing()?.is_dir(), "{folder} is not a folder");
    let started = match spawn("bash", &args.command, folder.real()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            spawn("sh", &args.command, folder.real())
        }
        started => started,
    };
    started.context("cannot start the shell")
}

fn spawn(shell: &str, script: &str, folder: &Path) -> io::Result<(ProcessGroup, ChildStdout)> {
    #[cfg(unix)]
    use std::os::fd::OwnedFd as Owned;
    #[cfg(windows)]
    use std::os::windows::io::OwnedHandle as Owned;

    // One pipe for both streams keeps their lines in the order in which they were written.
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(shell);
    command.args(["-c", "--", script]).current_dir(folder);
    command
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    let (group, _) = ProcessGroup::spawn(command)?;
    Ok((group, ChildStdout::from_std(Owned::from(reader).into())?))
}

fn result(mut text: String, ending: Result<ExitStatus, String>) -> ToolResult {
    let code = ending.as_ref().ok().and_then(ExitStatus::code);
    let failure = match (ending, code) {
        (_, Some(0)) => None,
        (_, Some(code)) => Some(format!("exit code {code}")),
        (Ok(signalled), None) => Some(format!("ended by {signalled}")),
        (Err(stopped), None) => Some(stopped),
    };
    if let Some(failure) = &failure {
        let newline = if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        text += &format!("{newline}[{failure}]");
    }
    ToolResult::text(text)
        .with_error(failure.is_some())
        .with_metadata("exitCode", code)
}
