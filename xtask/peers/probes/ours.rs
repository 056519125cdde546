mod protocol;

use anyhow::Result;
use serde_json::{Value, json};
use toolnexus::{FnTool, Toolkit};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    a: i64,
    b: i64,
}

impl protocol::Probe for Toolkit {
    async fn start(server: Option<String>) -> Result<(Self, Vec<String>)> {
        let add = |name| FnTool::new(name, "Adds.", async |Add { a, b }| a + b);
        let builder = Toolkit::builder()
            .extra_tools([add("add"), add("unchecked").with_input_schema(json!({}))]);
        let config = server.map(|server| json!({"mcpServers": {"s": {"command": server}}}));
        let toolkit = config
            .into_iter()
            .fold(builder, |builder, config| builder.mcp_config(config))
            .build()
            .await?;
        let names = toolkit
            .tools()
            .iter()
            .map(|tool| tool.spec().name().to_owned())
            .collect();
        Ok((toolkit, names))
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        Ok(self.execute(tool, arguments).await?.output())
    }

    async fn skills_prompt(folder: &str) -> Result<String> {
        Ok(Toolkit::builder()
            .skills_dir(folder)
            .build()
            .await?
            .skills_prompt())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    protocol::run::<Toolkit>().await
}
