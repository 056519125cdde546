//! Lists and calls the tools of `fixtures/`: an MCP server process, a skill and the built-ins.
#![expect(clippy::print_stdout, reason = "this is a demonstration")]

use serde_json::json;
use toolnexus::Toolkit;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("Starting the demo server. Cargo builds it the first time.\n");
    let toolkit = Toolkit::builder()
        .mcp_config(format!("{FIXTURES}/mcp.json"))
        .skills_dir(format!("{FIXTURES}/skills"))
        .build()
        .await?;

    for source in toolkit.report().sources() {
        println!("{:12} {}", source.id(), source.status());
    }
    println!();
    for tool in toolkit.tools() {
        let summary = tool.spec().description().split(". ").next();
        println!("{:12} {}", tool.spec().name(), summary.unwrap_or_default());
    }

    for (name, args) in [
        ("demo_count", json!({"text": "one list of tools"})),
        ("skill", json!({"name": "hello-world"})),
        ("glob", json!({"pattern": "SKILL.md", "path": FIXTURES})),
    ] {
        let result = toolkit.execute(name, args).await?;
        anyhow::ensure!(!result.is_error(), "{name} failed: {}", result.output());
        println!("\n> {name}\n{}", result.output());
    }
    Ok(toolkit.close().await?)
}
