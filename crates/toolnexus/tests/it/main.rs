//! The toolkit over real sources.
#![cfg(test)]

mod calls;
mod live;
mod loading;
mod merging;

use serde_json::{Value, json};
use toolnexus::{FnTool, Toolkit, ToolkitBuilder};

fn builder() -> ToolkitBuilder {
    Toolkit::builder().builtins(false)
}

/// A tool that answers with a fixed text.
fn says(name: &str, text: &'static str) -> FnTool {
    FnTool::new(name, "Says something.", move |_: Value| text)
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
