//! The contract test that every [`ToolSource`] must pass, ours or yours, and a mock source.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

pub use crate::mock::MockSource;
use crate::{
    CancellationToken, Context, Error, ErrorKind, Step, Tool, ToolResult, ToolSource,
    ToolSourceExt, ToolSpec, name,
};

/// Checks `source` against the contract, and closes it.
///
/// `tool` and `args` are a call that succeeds without asking, and is safe to make several times.
/// No other tool runs.
///
/// # Panics
///
/// On the first rule that the source breaks, with a message that states the rule.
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
        // Checking any arguments compiles the schema.
        drop(spec.schema().check(crate::Arguments::new()));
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
    succeeded("two calls can be in flight", first);
    succeeded("two calls can be in flight", second);

    let mut handler = must("a tool has a handler", source.handler(tool).await);
    let step = must("the handler starts", handler.start(args.clone()).await);
    assert!(
        matches!(step, Step::Done(_)),
        "the sample call asks nothing"
    );

    let token = CancellationToken::new();
    token.cancel();
    let cx = Context::new().with_cancellation(token);
    let cancelled = source.execute_with(tool, args.clone(), cx).await;
    assert_eq!(
        kind(cancelled),
        Some(ErrorKind::Cancelled),
        "a cancelled call does not run"
    );

    let invalid = source.execute(tool, json!([])).await;
    assert_eq!(
        kind(invalid),
        Some(ErrorKind::InvalidArguments),
        "arguments are an object"
    );
    succeeded("a refused call does not harm the next", call().await);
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
