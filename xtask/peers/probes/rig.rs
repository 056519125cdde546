//! A rig agent that answers each line of stdin.
//!
//! Its arguments are an MCP server and a file of more tools. `OPENAI_BASE_URL` names the model.

use anyhow::{Context, Result};
use rig::prelude::*;
use rig::providers::openai::OpenAI;
use rig::tool::rmcp::tools_from_server;
use rig::tool::{DynamicTool, ToolOutput};
use rmcp::ServiceExt;
use rmcp::transport::TokioChildProcess;
use serde_json::Value;
use tokio::process::Command;

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |index| std::env::args().nth(index).context("too few arguments");
    let server = ().serve(TokioChildProcess::new(Command::new(argument(1)?))?).await?;
    let mut tools = Vec::new();
    for tool in tools_from_server(server.list_all_tools().await?, server.peer()) {
        tools.push(DynamicTool::try_from(tool)?);
    }
    for spec in serde_json::from_slice::<Vec<Value>>(&std::fs::read(argument(2)?)?)? {
        let text = |key: &str| spec[key].as_str().unwrap_or_default().to_owned();
        tools.push(DynamicTool::new(
            text("name").try_into()?,
            text("description"),
            spec["inputSchema"].clone(),
            |_| Box::pin(async { Ok(ToolOutput::text("")) }),
        ));
    }
    let agent = AgentBuilder::new(OpenAI::from_env()?.completion("instant"))
        .dynamic_tools(tools)
        .default_max_turns(10)
        .build();

    for prompt in std::io::stdin().lines() {
        println!("{}", agent.prompt(prompt?).await?.output());
    }
    Ok(())
}
