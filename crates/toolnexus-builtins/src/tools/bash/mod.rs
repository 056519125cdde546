mod jobs;
mod output;
mod shell;

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{Context, FnTool, ToolResult};

pub(crate) use self::jobs::Jobs;
use self::output::Output;
use self::shell::Shell;
use crate::BuiltinsConfig;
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

pub(super) fn tool(config: &BuiltinsConfig, workspace: Arc<Workspace>, jobs: Arc<Jobs>) -> FnTool {
    let shell = Arc::new(Shell::new(config, workspace));
    let run = move |args: Args, cx: Context| bash(Arc::clone(&shell), Arc::clone(&jobs), args, cx);
    FnTool::new("bash", DESCRIPTION, run)
        .with_hints(super::overwrites().open_world(true))
        // The command's own timeout comes first.
        .with_timeout(MAX_TIMEOUT + Duration::from_secs(10))
}

async fn bash(shell: Arc<Shell>, jobs: Arc<Jobs>, args: Args, cx: Context) -> Result<ToolResult> {
    let timeout = args
        .timeout
        .map_or(DEFAULT_TIMEOUT, Duration::from_millis)
        .min(MAX_TIMEOUT);
    jobs.ensure_open()?;
    let (group, pipe) =
        tokio::task::spawn_blocking(move || shell.start(&args.command, args.workdir.as_deref()))
            .await??;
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
