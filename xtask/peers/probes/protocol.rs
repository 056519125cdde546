//! What a probe does, in lines of JSON. Its argument, if it has one, is an MCP server.
//!
//! It first prints the names of its tools. Then it answers `{"tool", "arguments", "times"}` with
//! the last output, and `{"skills": folder}` with how many it has loaded.

use anyhow::{Result, bail};
use serde_json::{Value, json};

pub trait Probe: Sized {
    async fn start(server: Option<String>) -> Result<(Self, Vec<String>)>;

    async fn call(&self, tool: &str, arguments: Value) -> Result<String>;

    /// The text that tells a model of the skills in a folder.
    async fn skills_prompt(_folder: &str) -> Result<String> {
        bail!("it has no skills")
    }
}

pub async fn run<P: Probe>() -> Result<()> {
    let (probe, names) = P::start(std::env::args().nth(1)).await?;
    println!("{}", json!(names));
    for line in std::io::stdin().lines() {
        let (request, mut reply): (Value, _) = (serde_json::from_str(&line?)?, Value::Null);
        if let Some(folder) = request["skills"].as_str() {
            reply = P::skills_prompt(folder)
                .await?
                .matches("It is number")
                .count()
                .into();
        }
        let (tool, arguments) = (
            request["tool"].as_str().unwrap_or_default(),
            &request["arguments"],
        );
        for _ in 0..request["times"].as_u64().unwrap_or_default() {
            reply = probe.call(tool, arguments.clone()).await?.into();
        }
        println!("{reply}");
    }
    Ok(())
}
