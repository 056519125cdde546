//! The toolkit over real sources.
#![cfg(test)]

mod agents;
mod apis_and_scripts;
mod caller_variables;
mod callers;
mod calls;
mod code;
mod credentials;
mod discovery;
mod equal_sources;
mod filters;
mod inner_calls;
mod live;
mod loading;
mod locking;
mod merging;
mod model;
mod monitoring;
mod real_configs;
mod released;
mod reloading;
mod resuming;
mod roles;
mod scope_files;
mod search;
mod service;
mod switching;
mod team;
mod web_assistant;

use serde_json::{Value, json};
use toolnexus::{FnTool, ToolList, Toolkit, ToolkitBuilder};

fn builder() -> ToolkitBuilder {
    Toolkit::builder().builtins(false)
}

/// A tool that answers with a fixed text.
fn says(name: &str, text: &'static str) -> FnTool {
    FnTool::new(name, "Says something.", move |_: Value| text)
}

/// The sources `fake:a`, with `a1` and `a2`, and `fake:b`, with `b1`.
fn two_sources() -> ToolkitBuilder {
    let list = |id, names: &[&str]| ToolList::new(id, names.iter().map(|name| says(name, "ran")));
    builder()
        .source(list("fake:a", &["a1", "a2"]))
        .source(list("fake:b", &["b1"]))
}

async fn refusal(toolkit: &Toolkit, tool: &str) -> String {
    toolkit
        .execute(tool, json!({}))
        .await
        .unwrap_err()
        .to_string()
}

fn names(toolkit: &Toolkit) -> String {
    let tools = toolkit.tools();
    Vec::from_iter(tools.iter().map(|tool| tool.spec().name())).join(" ")
}

async fn output(toolkit: &Toolkit, tool: &str) -> String {
    toolkit.execute(tool, json!({})).await.unwrap().output()
}

fn tools(names: &[&str]) -> Value {
    names
        .iter()
        .map(|name| json!({"name": name, "inputSchema": {"type": "object"}}))
        .collect()
}

fn notices(toolkit: &Toolkit, source: &str) -> Vec<String> {
    toolkit
        .report()
        .source(source)
        .unwrap()
        .notices()
        .iter()
        .map(ToString::to_string)
        .collect()
}
