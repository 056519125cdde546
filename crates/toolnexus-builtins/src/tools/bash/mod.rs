mod jobs;
mod shell;

use std::convert::Infallible;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use toolnexus_core::{Context, FnTool, Progress, ToolResult};
use toolnexus_io::process::Printed;

pub(crate) use self::jobs::Jobs;
use self::shell::Shell;
use crate::BuiltinsConfig;
use crate::workspace::Workspace;

const DESCRIPTION: &str = "Runs a shell command, and gives what it prints on both streams. \
    It has no stdin, and nothing carries over to the next command. \
    A process that is started with `&` keeps running.";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// The least time between two progress reports.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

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
        .with_hints(super::destructive_hints().open_world(true))
        // Longer than any timeout that a command can have, so that the command's own expires first
        // and the model still gets its output.
        .with_timeout(MAX_TIMEOUT + Duration::from_secs(10))
}

async fn bash(shell: Arc<Shell>, jobs: Arc<Jobs>, args: Args, cx: Context) -> Result<ToolResult> {
    let timeout = args
        .timeout
        .map_or(DEFAULT_TIMEOUT, Duration::from_millis)
        .min(MAX_TIMEOUT);
    jobs.ensure_open()?;
    let (group, mut printed) =
        tokio::task::spawn_blocking(move || shell.start(&args.command, args.workdir.as_deref()))
            .await??;
    let group = jobs.track(group)?;

    let ending = tokio::select! {
        status = group.exited() => Ok(status?),
        never = stream(&mut printed, &cx) => match never {},
        () = tokio::time::sleep(timeout) => Err(format!("timed out after {} ms", timeout.as_millis())),
        () = cx.cancelled() => Err("cancelled".to_owned()),
    };
    if ending.is_err() {
        group.kill();
        group.exited().await?;
    }
    printed.drain().await;
    report(&mut printed, &cx);
    let (text, pipe) = printed.into_parts();
    jobs.keep_while_running(group, pipe);
    Ok(result(text, ending))
}

async fn stream(printed: &mut Printed, cx: &Context) -> Infallible {
    let mut next_report = Instant::now();
    loop {
        let has_news = printed.has_news();
        tokio::select! {
            () = printed.read() => {}
            () = sleep_until(next_report), if has_news => {
                report(printed, cx);
                next_report = Instant::now() + PROGRESS_INTERVAL;
            }
        }
    }
}

fn report(printed: &mut Printed, cx: &Context) {
    if printed.has_news() {
        let (total, news) = printed.take_news();
        cx.progress(Progress::new(total as f64).with_message(news));
    }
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
