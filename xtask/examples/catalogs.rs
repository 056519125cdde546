//! Gives every tool of a folder of `tools/list` results to every provider's adapter, checks the
//! rules that the SDKs' types leave open, and prints the envelopes for those types to check.
#![expect(clippy::print_stdout, clippy::print_stderr, reason = "it is a command")]

use std::sync::Arc;

use anyhow::{Context as _, ensure};
use serde_json::{Value, json};
use toolnexus::llm::{Style, ToolSchemas};
use toolnexus::{FnTool, Tool, ToolSpec, Toolkit};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = std::env::args().nth(1).context("name a folder")?;
    let mut tools: Vec<FnTool> = Vec::new();
    for (server, specs) in xtask::catalogs(folder.as_ref())? {
        for spec in serde_json::from_value::<Vec<ToolSpec>>(specs.into())? {
            let name = format!("{server}_{}", spec.name());
            tools.push(FnTool::new("", "", |_: Value| "").map_spec(|_| spec.with_name(name)));
        }
    }
    let count = tools.len();
    let toolkit = Toolkit::builder()
        .builtins(false)
        .extra_tools(tools)
        .build()
        .await?;
    let tools: Vec<Arc<dyn Tool>> = toolkit.tools();
    ensure!(
        count > 0 && tools.len() == count,
        "{} of {count} tools are listed",
        tools.len()
    );
    for tool in &tools {
        // A call compiles the schema, whether or not these arguments fit it.
        drop(toolkit.execute(tool.spec().name(), json!({})).await);
        ensure!(
            tool.spec().schema_fault().is_none(),
            "{}: {:?}",
            tool.spec().name(),
            tool.spec().schema_fault()
        );
    }
    for style in Style::ALL {
        for batch in tools.chunks(128) {
            let envelopes = json!(ToolSchemas::new(*style, batch)?.tools());
            ensure!(
                check(&envelopes, *style)? == batch.len(),
                "{} lost a tool",
                style.as_str()
            );
            println!("{}", json!({"style": style.as_str(), "tools": envelopes}));
        }
    }
    eprintln!("All {count} tools pass for each provider.");
    Ok(())
}

/// Checks each schema inside a value, and counts them.
fn check(value: &Value, style: Style) -> anyhow::Result<usize> {
    let schema = ["parameters", "input_schema", "parametersJsonSchema"]
        .iter()
        .find_map(|key| value.get(key));
    let Some(schema) = schema else {
        return children(value).map(|child| check(child, style)).sum();
    };
    ensure!(
        schema["type"] == "object" && schema["properties"].is_object(),
        "not an object: {schema}"
    );
    ensure!(
        ["anyOf", "oneOf", "allOf"]
            .iter()
            .all(|key| schema.get(key).is_none()),
        "a union: {schema}"
    );
    let mut pending = vec![schema];
    while let Some(part) = pending.pop() {
        ensure!(
            part["type"] != "array" || part.get("items").is_some(),
            "no items: {part}"
        );
        for key in part["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.keys())
        {
            let is_plain = key.len() <= 64
                && key
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
            ensure!(
                is_plain || style != Style::Anthropic,
                "the key `{key}` is refused"
            );
        }
        pending.extend(children(part));
    }
    Ok(1)
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|object| object.values());
    fields.chain(value.as_array().into_iter().flatten())
}
