mod protocol;

use anyhow::{Context, Result};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::TokioChildProcess;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio::process::Command;

type Client = RunningService<RoleClient, ()>;

impl protocol::Probe for Client {
    async fn start(server: Option<String>) -> Result<(Self, Vec<String>)> {
        let server = Command::new(server.context("it needs a server")?);
        let client = ().serve(TokioChildProcess::new(server)?).await?;
        let names = client
            .list_all_tools()
            .await?
            .into_iter()
            .map(|tool| tool.name.into())
            .collect();
        Ok((client, names))
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        let call = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(serde_json::from_value(arguments)?);
        let result = self.call_tool(call).await?;
        Ok(result.content[0]
            .as_text()
            .context("it is no text")?
            .text
            .clone())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    protocol::run::<Client>().await
}
