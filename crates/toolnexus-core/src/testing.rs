//! The contract test that every [`ToolSource`] must pass, ours or yours, and a mock source.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::{Value, json};

pub use crate::mock::MockSource;
use crate::{Error, ErrorKind, Step, Tool, ToolResult, ToolSource, ToolSourceExt, ToolSpec, name};

/// Checks that `source` keeps the rules that every [`ToolSource`] must keep, and then closes it.
///
/// `tool` and `args` are the sample call. Choose one that succeeds without asking a question, and
/// that is safe to make up to five times and to abandon partway. No other tool runs.
///
/// # The rules
///
/// 1. The source's id is not empty.
/// 2. [`tools`](ToolSource::tools) succeeds, and a second call of it gives the same specs in the
///    same order.
/// 3. Every tool's name matches `[A-Za-z_][A-Za-z0-9_-]{0,63}`, and no two tools share a name.
/// 4. Every input schema has the type `object`, and compiles as a JSON Schema.
/// 5. [`resolve`](ToolSource::resolve) gives a tool with the listed spec for each listed name, and
///    fails with [`UnknownTool`](ErrorKind::UnknownTool) for a name that is not listed.
/// 6. Two sample calls that are made at the same time both succeed.
/// 7. After a caller has dropped a call, the next sample call succeeds and asks no question.
/// 8. The [`report`](ToolSource::report) carries the source's id, and its status is not a failure.
/// 9. [`close`](ToolSource::close) succeeds, and so does a second call of it.
/// 10. After that, the sample call either gives a result or fails with
///     [`Closed`](ErrorKind::Closed).
///
/// A source does not have to refuse invalid arguments, or a call that is already cancelled. The
/// [`Guards`](crate::Guards) and the [`Handler`](crate::Handler) do that before a tool runs.
///
/// # Panics
///
/// Panics at the first rule that the source breaks, with a message that states the rule.
///
/// # Examples
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{FnTool, ToolList, testing::check_source};
///
/// # #[tokio::main] async fn main() {
/// let source = ToolList::new("demo", [FnTool::new("ping", "Answers.", |_: Value| "pong")]);
/// check_source(&source, "ping", json!({})).await;
/// # }
/// ```
pub async fn check_source(source: &(impl ToolSource + ?Sized), tool: &str, args: Value) {
    assert!(!source.id().as_str().is_empty(), "a source has an id");
    let tools = must("a source lists its tools", source.tools().await);
    check_specs(&tools);
    let again = must("a source lists its tools twice", source.tools().await);
    assert_eq!(
        as_json(&tools),
        as_json(&again),
        "the list keeps its order and bytes"
    );

    check_resolve(source, &tools).await;
    check_calls(source, tool, &args).await;

    let report = source.report();
    assert_eq!(report.id(), source.id(), "the report names its source");
    assert_eq!(
        report.status().cause(),
        None,
        "a working source reports no failure"
    );

    must("a source closes", source.close().await);
    must("closing twice is harmless", source.close().await);
    if let Err(error) = source.execute(tool, args).await {
        assert_eq!(
            error.kind(),
            ErrorKind::Closed,
            "after close, a call works or says `Closed`"
        );
    }
}

fn check_specs(tools: &[Arc<dyn Tool>]) {
    let mut names = HashSet::new();
    for spec in tools.iter().map(|tool| tool.spec()) {
        let name = spec.name();
        assert!(
            name::is_valid(name),
            "`{name}` must match [A-Za-z_][A-Za-z0-9_-]{{0,63}}"
        );
        assert!(
            names.insert(name),
            "no two tools share a name, but `{name}` repeats"
        );
        assert_eq!(
            spec.input_schema()["type"],
            "object",
            "`{name}` takes an object"
        );
        spec.schema().validator();
        assert_eq!(spec.schema_fault(), None, "the schema of `{name}` compiles");
    }
}

async fn check_resolve(source: &(impl ToolSource + ?Sized), tools: &[Arc<dyn Tool>]) {
    for listed in tools.iter().map(|tool| tool.spec()) {
        let resolved = must(
            "a listed name resolves",
            source.resolve(listed.name()).await,
        );
        assert_eq!(
            resolved.spec(),
            listed,
            "a name resolves to the listed tool"
        );
    }
    let unknown = source.resolve("no_tool_has_this_name").await;
    assert_eq!(
        kind(unknown),
        Some(ErrorKind::UnknownTool),
        "any other name is unknown"
    );
}

async fn check_calls(source: &(impl ToolSource + ?Sized), tool: &str, args: &Value) {
    let call = || source.execute(tool, args.clone());
    let (first, second) = tokio::join!(call(), call());
    for outcome in [first, second] {
        succeeded("two calls can be in flight", outcome);
    }

    // This runs a call as far as its first wait, and drops it there.
    drop(call().now_or_never());
    let next = async { source.handler(tool).await?.start(args.clone()).await };
    let rule = "a dropped call does not harm the next";
    let step = must(rule, next.await);
    assert!(
        matches!(step, Step::Done(_)),
        "the sample call asks nothing"
    );
    if let Step::Done(result) = step {
        succeeded(rule, Ok(result));
    }
}

fn as_json(tools: &[Arc<dyn Tool>]) -> String {
    let specs: Vec<&ToolSpec> = tools.iter().map(|tool| tool.spec()).collect();
    json!(specs).to_string()
}

fn kind<T>(outcome: Result<T, Error>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

#[track_caller]
fn succeeded(rule: &str, outcome: Result<ToolResult, Error>) {
    let result = must(rule, outcome);
    assert!(!result.is_error(), "{rule}: {}", result.output());
}

#[track_caller]
#[expect(clippy::panic, reason = "this is how a test fails")]
fn must<T>(rule: &str, outcome: Result<T, Error>) -> T {
    outcome.unwrap_or_else(|error| panic!("{rule}: {error:#}"))
}
