//! Runs a script to its end, and makes the calls that it asks for.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use toolnexus_core::{Content, Context, Error, ErrorKind, Progress, ToolResult, ToolSource};

use crate::config::{CodeConfig, RUN_CODE};
use crate::connection::Connection;
use crate::failure::{self, Ended, MadeCall};
use crate::protocol::{Call, Cause, Failure, Input, Limits, Outcome, Step};
use crate::value::{self, LARGE, off_runtime_if_large};

const MAX_CODE: usize = 1 << 20;
/// How many read-only calls run at once, as in the model loop.
const MAX_PARALLEL_CALLS: usize = 8;
/// The engine interrupts a script itself. If it has not answered this long after, it cannot.
const INTERRUPT_WAIT: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(50);

struct Run<'a> {
    limits: Limits,
    /// The context of the inner calls.
    cx: &'a Context,
    read_only: HashSet<String>,
    /// The calls that have not started. The first has the number `made.len()`.
    queued: VecDeque<Call>,
    running: FuturesUnordered<BoxFuture<'a, (Outcome, Ended)>>,
    /// The outcomes that the script has not been given yet.
    outcomes: Vec<Outcome>,
    made: Vec<MadeCall>,
    lines: Vec<String>,
    media: Vec<Content>,
    /// One timer serves the whole run, since setting a new one for each call wakes another thread.
    ticks: Interval,
}

pub(crate) async fn run(
    config: &CodeConfig,
    slots: Arc<Semaphore>,
    code: &str,
    cx: &Context,
) -> Result<ToolResult, Error> {
    if code.len() > MAX_CODE {
        let message = "The code is over its limit of 1 MiB, and did not run.";
        return Ok(ToolResult::error(message));
    }
    let tools = cx.tools()?.tools().await?;
    let specs = tools
        .iter()
        .map(|it| it.spec())
        .filter(|it| it.name() != RUN_CODE);
    let Ok(slot) = slots.try_acquire_owned() else {
        return Ok(ToolResult::error(format!(
            "The script did not run: the limit of {} scripts at once is reached. Try again in a moment.",
            config.max_scripts
        )));
    };
    let (code, inner_cx) = (without_fence(code), with_rising_progress(cx));
    let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut run = Run {
        limits: config.limits,
        cx: &inner_cx,
        read_only: HashSet::from_iter(
            (specs.clone().filter(|it| it.hints().is_read_only())).map(|it| it.name().to_owned()),
        ),
        queued: VecDeque::new(),
        running: FuturesUnordered::new(),
        outcomes: Vec::new(),
        made: Vec::new(),
        lines: Vec::new(),
        media: Vec::new(),
        ticks,
    };
    let script = Input::Script {
        code: code.clone(),
        tools: json!(Vec::from_iter(specs.map(|it| it.name()))).to_string(),
        limits: config.limits,
    };
    let end = match Connection::start(config, slot) {
        Ok(connection) => tokio::select! {
            biased;
            () = cx.cancelled() => Err(Cause::Cancelled.into()),
            end = run.finish(connection, script) => end,
        },
        Err(error) => Err(Cause::Engine(error.to_string()).into()),
    };
    let mut lines = match &end {
        // Such a script has probably lost its value, or defined a function that nothing calls.
        Ok(()) if run.lines.is_empty() && run.media.is_empty() && code.contains("tools") => {
            Vec::from_iter(failure::if_idle(&run.made))
        }
        Ok(()) => run.lines,
        Err(it) if it.cause == Cause::Cancelled && run.made.is_empty() => {
            return Err(Error::cancelled());
        }
        Err(failure) => failure::report(failure, &code, &run.lines, &run.made, &config.limits),
    };
    lines.extend(failure::partial_results(&run.made));
    let text = lines.join("\n");
    let text = Some(text).filter(|it| !it.is_empty() || run.media.is_empty());
    let content = text.map(Content::text).into_iter().chain(run.media);
    Ok(ToolResult::new(content).with_error(end.is_err()))
}

impl Run<'_> {
    /// A call starts only while the script waits and has seen every outcome so far. So when one call
    /// fails and the script ends on that, the next that would change something has not begun.
    async fn finish(&mut self, mut connection: Connection, script: Input) -> Result<(), Failure> {
        let mut step = self
            .exchange(&mut connection, script, Duration::ZERO)
            .await?;
        loop {
            self.lines.append(&mut step.lines);
            for json in &step.media {
                let unreadable = |_| Cause::Thrown("an image is not well-formed".to_owned());
                self.media
                    .push(serde_json::from_str(json).map_err(unreadable)?);
            }
            if let Some(end) = step.end {
                return end;
            }
            self.enqueue(step.calls)?;
            if self.outcomes.is_empty() {
                self.start_calls();
                let first = self.running.next().await.ok_or(Cause::NeverSettles)?;
                self.note(first);
            }
            while let Some(Some(ended)) = self.running.next().now_or_never() {
                self.note(ended);
            }
            let outcomes = Input::Outcomes(std::mem::take(&mut self.outcomes));
            step = self.exchange(&mut connection, outcomes, step.time).await?;
        }
    }

    /// Lets the script compute, while its calls go on. It has computed for `time` so far.
    async fn exchange(
        &mut self,
        connection: &mut Connection,
        input: Input,
        time: Duration,
    ) -> Result<Step, Cause> {
        let mut step = pin!(connection.exchange(input));
        let time_left = self.limits.time.saturating_sub(time) + INTERRUPT_WAIT;
        // It counts ticks and has no deadline, because a host that waits for an approval may not
        // poll this call for hours. The first tick may be due already, so it does not count.
        let mut ticks_left = time_left.as_millis().div_ceil(TICK.as_millis()) + 1;
        while ticks_left > 0 {
            tokio::select! {
                biased;
                step = &mut step => return step.map_err(|error| Cause::Engine(error.to_string())),
                Some(ended) = self.running.next() => self.note(ended),
                _ = self.ticks.tick() => ticks_left -= 1,
            }
        }
        Err(Cause::Time)
    }

    /// The engine keeps the limit on calls too, but it may be a process that has gone wrong.
    fn enqueue(&mut self, calls: Vec<Call>) -> Result<(), Cause> {
        let is_more = !calls.is_empty();
        self.queued.extend(calls);
        let sizes = self
            .queued
            .iter()
            .map(|it| it.name.len() + it.arguments.len());
        if self.made.len() + self.queued.len() > self.limits.calls {
            Err(Cause::Calls)
        } else if is_more && sizes.sum::<usize>() > self.limits.memory {
            Err(Cause::Memory)
        } else {
            Ok(())
        }
    }

    /// Neighbouring read-only calls run together. Any other runs alone, in the script's order.
    fn start_calls(&mut self) {
        while let Some(next) = self.queued.front() {
            let is_read_only = self.read_only.contains(&next.name);
            let may_join = is_read_only
                && self.made.last().is_some_and(|it| it.is_read_only)
                && self.running.len() < MAX_PARALLEL_CALLS;
            if !may_join && !self.running.is_empty() {
                break;
            }
            if let Some(call) = self.queued.pop_front() {
                let number = self.made.len();
                self.made.push(MadeCall::new(&call, is_read_only));
                self.running.push(Box::pin(make(number, call, self.cx)));
            }
        }
    }

    fn note(&mut self, (outcome, ended): (Outcome, Ended)) {
        if let Some(call) = self.made.get_mut(outcome.call) {
            call.ended = ended;
        }
        self.outcomes.push(outcome);
    }
}

async fn make(number: usize, call: Call, cx: &Context) -> (Outcome, Ended) {
    let wants_text = call.wants_text;
    let outcome = call_tool(call, cx).await;
    let ended = Ended::of(&outcome);
    let result = outcome.unwrap_or_else(Into::into);
    let convert = move |result| value::outcome(number, result, wants_text);
    let outcome = off_runtime_if_large(result.is_larger_than(LARGE), move || convert(result)).await;
    (
        outcome.unwrap_or_else(|error| convert(Error::from(error).into())),
        ended,
    )
}

async fn call_tool(call: Call, cx: &Context) -> Result<ToolResult, Error> {
    let Call {
        name, arguments, ..
    } = call;
    if name == RUN_CODE {
        return Err(Error::new(ErrorKind::Denied, "a script cannot run another"));
    }
    let parsed = off_runtime_if_large(arguments.len() > LARGE, move || {
        serde_json::from_str::<Value>(&arguments)
    });
    let arguments = parsed.await?.map_err(|why| {
        let causes = "A string has half of a character, as after `slice`, or values are nested over 128 deep";
        Error::invalid_arguments(&name, format_args!("{why}. {causes}"))
    })?;
    cx.call_tool(&name, arguments).await
}

/// Each inner call counts its progress from the start, and a client takes only a rising count.
fn with_rising_progress(cx: &Context) -> Context {
    let (outer, reports) = (cx.clone(), AtomicU32::new(0));
    cx.clone().with_progress(move |progress| {
        let message = match (progress.message(), progress.total()) {
            (Some(message), _) => message.to_owned(),
            (None, Some(total)) => format!("{} of {total}", progress.done()),
            (None, None) => progress.done().to_string(),
        };
        let count = f64::from(reports.fetch_add(1, Ordering::Relaxed)) + 1.0;
        outer.progress(Progress::new(count).with_message(message));
    })
}

/// Blanks the lines of a Markdown fence, so that the others keep their numbers.
fn without_fence(code: &str) -> String {
    let code = code.trim_start_matches('\u{FEFF}');
    let Some(inside) = code.trim().strip_prefix("```") else {
        return code.to_owned();
    };
    let inside = inside.trim_start_matches('`');
    let body = match inside.split_once('\n') {
        Some((tag, _)) if tag.trim().chars().all(char::is_alphanumeric) => &inside[tag.len()..],
        _ => inside
            .strip_prefix("js ")
            .or(inside.strip_prefix("javascript "))
            .unwrap_or(inside),
    };
    // Prose may follow the fence. A template string may end just before it, with a backtick of its own.
    let fence = &code.trim()[..code.trim().len() - inside.len()];
    let body = match body.rfind(&format!("\n{fence}")) {
        Some(end) => &body[..end],
        None => body.strip_suffix(fence).unwrap_or(body),
    };
    format!("{}{body}", &code[..code.len() - code.trim_start().len()])
}
