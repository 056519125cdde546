mod background;
mod jobs;
mod shell;

use std::convert::Infallible;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use toolnexus_core::{Context, Error, FnTool, Progress, ToolResult};
use toolnexus_io::process::Printed;

use self::background::Job;
pub(crate) use self::jobs::Jobs;
use self::shell::Shell;
use crate::BuiltinsConfig;
use crate::workspace::Workspace;

const DESCRIPTION: &str = "Runs a shell command, and gives what it prints on both streams. \
    It has no stdin, and nothing carries over to the next command. \
    For a server or a long build, set `background`, and then call again with `job` to read its new \
    output or to `stop` it. A process that is started with `&` keeps running, but its output is lost.";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// The least time between two progress reports.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The command. It is required, unless `job` is given.
    command: Option<String>,
    /// The folder to run it in. The default is the working folder.
    workdir: Option<String>,
    /// Milliseconds until it is killed. The default is 60000, and the most is an hour. In the
    /// background there is no default. With `job`, how long to wait for it to end.
    #[schemars(range(min = 1))]
    timeout: Option<u64>,
    /// What the command does, in a few words, for the user.
    #[expect(dead_code, reason = "hooks and hosts read it from the arguments")]
    description: Option<String>,
    /// Return at once with the number of a job, and let the command run on.
    background: Option<bool>,
    /// A background command, whose output since the last call is given.
    job: Option<u64>,
    /// With `job`, kill it and its process group.
    stop: Option<bool>,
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
        .map(|it| Duration::from_millis(it).min(MAX_TIMEOUT));
    let stops = args.stop.unwrap_or(false);
    jobs.ensure_open()?;
    // Some models fill in every argument, with an empty text or a zero for those that they do not mean.
    let command = match (args.command, args.job.filter(|it| *it > 0)) {
        (Some(command), None) if !stops => command,
        (command, Some(number)) if command.as_deref().is_none_or(str::is_empty) => {
            return jobs
                .background(number, &cx)?
                .look(timeout, stops, &cx)
                .await;
        }
        _ => bail!(Error::invalid_arguments(
            "bash",
            "give either `command`, or `job` with or without `stop`"
        )),
    };
    let start = move || shell.start(&command, args.workdir.as_deref());
    let (group, mut printed) = tokio::task::spawn_blocking(start).await??;
    let group = jobs.track(group)?;
    if args.background.unwrap_or(false) {
        let number =
            jobs.add_background(&cx, |number| Job::start(number, group, printed, timeout))?;
        let said =
            format!("It runs as job {number}. Call `bash` with job={number} to read its output.");
        return Ok(ToolResult::text(said).with_metadata("job", number));
    }

    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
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
    let (is_partial, (text, pipe)) = (printed.has_left_out(), printed.into_parts());
    jobs.keep_while_running(group, pipe);
    Ok(result(text, ending).with_partial(is_partial))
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

fn result(text: String, ending: Result<ExitStatus, String>) -> ToolResult {
    let code = ending.as_ref().ok().and_then(ExitStatus::code);
    let result = match (ending, code) {
        (_, Some(0)) => ToolResult::text(text),
        (_, Some(code)) => ToolResult::error(with_note(text, &format!("exit code {code}"))),
        (Ok(signalled), None) => {
            ToolResult::error(with_note(text, &format!("ended by {signalled}")))
        }
        (Err(stopped), None) => ToolResult::error(with_note(text, &stopped)),
    };
    result.with_metadata("exitCode", code)
}

/// Adds a last line in brackets to a command's output.
fn with_note(mut text: String, note: &str) -> String {
    text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
    text + "[" + note + "]"
}
