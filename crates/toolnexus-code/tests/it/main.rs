//! Scripts on a thread. The tests of the command run them in a process.
#![cfg(test)]

mod calls;
mod declarations;
mod failures;
mod limits;
mod values;

use std::sync::Arc;

use serde_json::json;
use toolnexus_code::CodeConfig;
use toolnexus_core::{FnTool, Guards, Hints, ToolList, ToolResult, ToolSourceExt};

fn source(
    config: CodeConfig,
    guards: &Guards,
    tools: impl IntoIterator<Item = FnTool>,
) -> ToolList {
    let all = tools.into_iter().chain([config.into_tool()]);
    ToolList::new("t", all.map(|tool| guards.wrap(Arc::new(tool))))
}

fn plain(tools: impl IntoIterator<Item = FnTool>) -> ToolList {
    source(CodeConfig::new(), &Guards::new(), tools)
}

async fn run(source: &ToolList, code: &str) -> ToolResult {
    source
        .execute("run_code", json!({"code": code}))
        .await
        .unwrap()
}

async fn output(source: &ToolList, code: &str) -> String {
    let result = run(source, code).await;
    assert!(!result.is_error(), "{code}\n{}", result.output());
    result.output()
}

/// Checks that the script fails with each of these words, and returns all that it says.
async fn fails(source: &ToolList, code: &str, words: &[&str]) -> String {
    let (result, shown) = (run(source, code).await, format!("{code:.200}"));
    let said = result.output();
    assert!(
        result.is_error() && words.iter().all(|it| said.contains(it)),
        "{shown}\n{said:.2000}"
    );
    said
}

/// `echo` returns its arguments, and `fail` fails with its `words`.
fn echo_and_fail() -> [FnTool; 2] {
    let fail =
        async |args: serde_json::Value| ToolResult::error(args["words"].as_str().unwrap_or("No."));
    [
        FnTool::new("echo", "", async |args: serde_json::Value| args),
        FnTool::new("fail", "", fail),
    ]
}

fn read_only(tool: FnTool) -> FnTool {
    tool.with_hints(Hints::new().read_only(true))
}
