//! A thousand turns of `toolnexus run`, with a model whose context holds a hundred.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use fixture_providers::Service;
use fixture_servers::{Received, ScriptedHttp, Sent};
use serde_json::{Value, json};
use toolnexus::llm::Conversation;
use xtask::process::cpu_time;

use crate::table::{note, report};

const TURNS: usize = 1000;
/// Early and late turns cannot be interleaved, so one run's ratio varies much with the machine's load.
const RUNS: usize = 15;
const TURN_BYTES: usize = 4000;
/// In tokens, of four bytes each. It counts the whole body of a request.
const WINDOW: usize = 100 * TURN_BYTES / 4;

/// The model's side of one run.
#[derive(Default)]
struct Model {
    /// How many bytes of each turn are the model's own text. The rest is a result.
    text: usize,
    pid: u32,
    /// The CPU time of the client when it asked for each turn.
    cpu: Vec<Duration>,
    cached: Vec<String>,
    breaks: usize,
    summaries: usize,
    refusals: usize,
}

pub(crate) fn thousand_turns() -> Result<()> {
    let limit = &WINDOW.to_string();
    let session = ["--session", "s.json"];
    for (what, text, flags) in [
        ("Long results", 100, &["--context-limit", limit][..]),
        ("Long replies", 3700, &["--context-limit", limit]),
        (
            "Long replies, with `--session` and no limit set",
            3700,
            &session,
        ),
    ] {
        let runs = Result::<Vec<_>>::from_iter((0..RUNS).map(|_| run(text, flags)))?;
        let Model {
            breaks,
            summaries,
            refusals,
            ..
        } = runs[0];
        note(&format!(
            "{what}: {summaries} summaries, {refusals} requests refused"
        ));
        report(
            "Requests that break the cached prefix",
            "turns",
            [breaks, TURNS],
            0.03,
        );
        let per_turn = |from: usize| {
            let spans = runs.iter().map(|it| it.cpu[from + 299] - it.cpu[from]);
            *Vec::from_iter(spans).select_nth_unstable(RUNS / 2).1 / 299
        };
        report(
            "CPU for a turn, in the last 300",
            "in turns 100 to 400",
            [per_turn(700), per_turn(100)],
            1.2,
        );
    }
    Ok(())
}

fn run(text: usize, flags: &[&str]) -> Result<Model> {
    let folder = tempfile::tempdir()?;
    let lines = ("r".repeat(99) + "\n").repeat((TURN_BYTES - text) / 100 - 2);
    std::fs::write(folder.path().join("file"), lines)?;
    let model = Arc::new(Mutex::new(Model {
        text,
        ..Model::default()
    }));
    let lock = || model.lock().map_err(|_| anyhow!("the model has panicked"));
    let shared = Arc::clone(&model);
    let port = ScriptedHttp::unrecorded(move |request| match shared.lock() {
        Ok(mut model) => model.answer(request),
        Err(_) => Sent::new(400, "text/plain", "The model has panicked."),
    });

    let mut before_any_request = lock()?;
    let mut client = Command::new(xtask::target("release/toolnexus"))
        .args([
            "run",
            "Read on.",
            "--model",
            "m",
            "--no-config",
            "--preset",
            "minimal",
        ])
        .args([
            "--max-turns",
            &TURNS.to_string(),
            "--base-url",
            &format!("http://127.0.0.1:{port}/v1"),
        ])
        .args(flags)
        .current_dir(&folder)
        .envs([
            ("HOME", folder.path().as_os_str()),
            ("OPENAI_API_KEY", "k".as_ref()),
        ])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    before_any_request.pid = client.id();
    drop(before_any_request);
    ensure!(client.wait()?.success() && lock()?.cpu.len() == TURNS);

    if flags.contains(&"--session") {
        let saved = std::fs::read(folder.path().join("s.json"))?;
        ensure!(
            serde_json::from_slice::<Conversation>(&saved)?
                .messages()
                .len()
                == 2 * TURNS
        );
    }
    Ok(std::mem::take(&mut *lock()?))
}

impl Model {
    fn answer(&mut self, request: &Received) -> Sent {
        let tokens = request.body.len() / 4;
        if tokens > WINDOW {
            self.refusals += 1;
            let error =
                json!({"error": {"code": "context_length_exceeded", "message": "Too long."}});
            return Sent::new(400, "application/json", error.to_string());
        }
        let body = request.json();
        let cached = Service::Vllm.cached(&body);
        self.breaks += usize::from(!cached.starts_with(&self.cached));
        self.cached = cached;

        let is_summary = body.get("tools").is_none();
        self.summaries += usize::from(is_summary);
        self.cpu
            .extend(cpu_time(self.pid).ok().filter(|_| !is_summary));
        let delta = match self.cpu.len() {
            _ if is_summary => json!({"content": "s".repeat(TURN_BYTES)}),
            TURNS => json!({"content": "Done."}),
            turn => json!({"content": "t".repeat(self.text), "tool_calls": [call(turn)]}),
        };
        let usage = json!({"prompt_tokens": tokens, "completion_tokens": self.text / 4});
        Sent::events([
            &json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage}),
        ])
    }
}

fn call(turn: usize) -> Value {
    json!({"id": format!("call_{turn}"), "function": {"name": "read", "arguments": r#"{"path":"file"}"#}})
}
