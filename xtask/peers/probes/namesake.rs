//! The other project called `toolnexus`, from crates.io, through its public API.

mod protocol;

use anyhow::Result;
use serde_json::{Value, json};
use toolnexus::{
    McpConfigInput, ToolContext, Toolkit, ToolkitOptions, create_toolkit, define_typed_tool,
};

#[derive(serde::Deserialize)]
struct Add {
    a: i64,
    b: i64,
}

impl protocol::Probe for Toolkit {
    async fn start(server: Option<String>) -> Result<(Self, Vec<String>)> {
        let schema = json!({"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]});
        let add = define_typed_tool("add", "Adds.", schema, |Add { a, b }, _| async move {
            anyhow::Ok((a + b).to_string())
        });
        let config = server.map(|server| json!({"mcpServers": {"s": {"command": [server]}}}));
        let toolkit = create_toolkit(ToolkitOptions {
            mcp_config: config.map(McpConfigInput::Json),
            extra_tools: vec![add],
            ..Default::default()
        })
        .await?;
        let names = toolkit
            .tools()
            .iter()
            .map(|tool| tool.name.clone())
            .collect();
        Ok((toolkit, names))
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        Ok(self
            .execute(tool, arguments, ToolContext::default())
            .await
            .output)
    }

    async fn skills_prompt(folder: &str) -> Result<String> {
        let options = ToolkitOptions {
            skills_dir: vec![folder.into()],
            ..Default::default()
        };
        Ok(create_toolkit(options).await?.skills_prompt())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    protocol::run::<Toolkit>().await
}
