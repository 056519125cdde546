use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleClient, ServiceExt};
use serde_json::json;
use tokio::process::{Child, Command};

const MAX_LINE: usize = 64 << 20;

/// A client of rmcp's with nothing around it.
pub(crate) struct Bare {
    pub(crate) client: RunningService<RoleClient, ()>,
    pub(crate) child: Child,
}

impl Bare {
    pub(crate) async fn start(command: &mut Command) -> Result<Self> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let pipes = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .context("no pipes")?;
        let transport = AsyncRwTransport::new(pipes.0, pipes.1);
        Ok(Self {
            client: ().serve(transport.with_max_line_length(MAX_LINE)).await?,
            child,
        })
    }

    pub(crate) async fn echo(&self, tool: &'static str, text: &str) -> Result<()> {
        let args = serde_json::from_value(json!({"text": text}))?;
        let result = self
            .client
            .call_tool(CallToolRequestParams::new(tool).with_arguments(args))
            .await?;
        ensure!(
            result.content[0]
                .as_text()
                .is_some_and(|echoed| echoed.text == text)
        );
        Ok(())
    }
}
