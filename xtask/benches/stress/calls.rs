//! The mix of calls, and what each may answer.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::callers::Caller;
use crate::http_client::Client;

/// What the disturbances can make a call say, and the count that it goes to.
const EXCUSES: [(&str, &str); 6] = [
    ("is off", "refused as off"),
    ("was lost", "lost with a server"),
    ("did not start", "lost with a server"),
    ("unknown tool `c_", "refused while their server was removed"),
    ("`b_progress` timed out", "timed out"),
    ("scripts at once", "refused among too many scripts"),
];

#[derive(Default)]
pub(crate) struct Tally(Mutex<BTreeMap<&'static str, u64>>);

/// Calls that outlast a client which hangs up.
pub(crate) fn slow() -> [(&'static str, Value); 3] {
    let script = "await tools.b_progress({steps: 10, pause: 30})";
    [
        ("run_code", json!({"code": script})),
        ("b_progress", json!({"steps": 10, "pause": 30})),
        ("bash", json!({"command": "sleep 0.3"})),
    ]
}

/// Makes one call. Its answer must hold a text that no other call has, or an excuse.
pub(crate) async fn make(client: &Client, caller: &Caller, tally: &Tally) -> Result<()> {
    let (number, mut hasher) = (tally.count("calls"), DefaultHasher::new());
    number.hash(&mut hasher);
    let mark = format!("call-{number}.");
    let script = format!(
        "return await Promise.all([tools.b_echo({{text: '{mark}'}}), tools.own_self({{}})])"
    );
    let (tool, arguments, expected) = match hasher.finish() % 1000 {
        0 => (
            "b_progress",
            json!({"steps": 1, "pause": 3000}),
            "no answer comes in time",
        ),
        1..10 => ("b_progress", json!({"steps": 3, "pause": 5}), "finished"),
        10..20 => (
            "a_echo",
            json!({"text": mark.clone() + &"x".repeat(200_000)}),
            &*mark,
        ),
        20..40 => ("bash", json!({"command": format!("echo {mark}")}), &*mark),
        40..100 => (
            "skill",
            json!({"name": "hello-world", "file": mark}),
            &*mark,
        ),
        100..150 => ("a_echo", json!({"text": [mark]}), &*mark),
        150..300 => ("c_echo", json!({"text": mark}), &*mark),
        300..400 => ("own_self", json!({}), caller.key),
        400..600 => ("b_echo", json!({"text": mark}), &*mark),
        600..650 => ("late_echo", json!({"text": mark}), &*mark),
        650..660 => ("run_code", json!({"code": script}), &*mark),
        660 => (
            "run_code",
            json!({"code": "const all = []; for (;;) all.push('x'.repeat(1 << 22) + all.length)"}),
            "MiB",
        ),
        _ => ("a_echo", json!({"text": mark}), &*mark),
    };
    let result = client.call(number, tool, arguments).await?;
    ensure!(
        !result.to_string().contains(caller.others_key),
        "`{tool}` of {mark} has the other caller's credential: {result}"
    );
    if tool == "own_self" && result["isError"] != true {
        tally.count("own credentials");
    }
    if tool == "run_code" && result.to_string().contains(caller.key) {
        tally.count("scripts with own credentials");
    }
    let text = result["content"][0]["text"].as_str().unwrap_or_default();
    // The server that is down at first exits with this code.
    if tool == "late_echo" && text.contains("exited with code 7") {
        tally.count("refused while their server was down at first");
    }
    let excuse = EXCUSES
        .iter()
        .find(|(words, _)| result["isError"] == true && text.contains(words));
    let outcome = text
        .contains(expected)
        .then_some("own results")
        .or(excuse.map(|(_, outcome)| *outcome));
    tally.count(outcome.with_context(|| format!("`{tool}` of {mark} gave {result}"))?);
    Ok(())
}

impl Tally {
    /// Adds one, and gives the new count.
    pub(crate) fn count(&self, what: &'static str) -> u64 {
        *self
            .counts()
            .entry(what)
            .and_modify(|count| *count += 1)
            .or_insert(1)
    }

    /// A run in which nothing went wrong, or everything did, would show nothing.
    pub(crate) fn check_that_all_happened(&self) -> Result<()> {
        let counts = self.counts();
        // Whether scripts pile up to their limit depends on the machine.
        let certain = EXCUSES.iter().take(5).map(|(_, outcome)| *outcome);
        for what in certain.chain([
            "cached starts",
            "gateways killed",
            "refused while their server was down at first",
            "scripts with own credentials",
            "kills",
            "own results",
            "own credentials",
        ]) {
            ensure!(counts.contains_key(what), "there were no {what}");
        }
        ensure!(
            counts["own results"] > counts["calls"] / 2,
            "most calls failed"
        );
        Ok(())
    }

    fn counts(&self) -> MutexGuard<'_, BTreeMap<&'static str, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = Vec::from_iter(
            self.counts()
                .iter()
                .map(|(what, count)| format!("{count} {what}")),
        );
        f.write_str(&counts.join(", "))
    }
}
