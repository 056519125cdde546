//! A folder of skills and a function with no schema, without the built-ins.

use anyhow::Context as _;
use serde_json::{Value, json};
use toolnexus::{FnTool, Toolkit};

const SKILLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/skills");

fn add(args: Value) -> anyhow::Result<i64> {
    let number = |name| args[name].as_i64().context("give the integers `a` and `b`");
    Ok(number("a")? + number("b")?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let toolkit = Toolkit::builder()
        .skills_dir(SKILLS)
        .extra_tools([FnTool::new("add", "Adds `a` and `b`.", add)])
        .builtins(false)
        .build()
        .await?;

    assert!(toolkit.get("skill").is_some());
    assert!(toolkit.get("add").is_some());
    assert!(toolkit.get("bash").is_none());
    assert!(toolkit.skills_prompt().contains("hello-world"));

    let sum = toolkit.execute("add", json!({"a": 2, "b": 3})).await?;
    assert_eq!(sum.output(), "5");
    Ok(toolkit.close().await?)
}
