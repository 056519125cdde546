//! Each toolkit as a small program of its own. `xtask/peers/probes/protocol.rs` says what it takes.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use xtask::outside;

use crate::table::KiB;

/// It does not compile with later releases of rmcp.
pub(crate) const NAMESAKE: &str =
    "toolnexus = \"=0.23.0\"\nrmcp = { version = \"=3.8.0\", default-features = false }";
/// With the transports that our client has.
pub(crate) const RMCP: &str = r#"rmcp = { version = "3.16", default-features = false, features = ["auth", "client", "reqwest", "transport-child-process", "transport-streamable-http-client-reqwest"] }"#;
const SERDE: &str = r#"serde = { version = "1", features = ["derive"] }"#;

pub(crate) struct Rival {
    pub(crate) name: &'static str,
    pub(crate) command: Vec<PathBuf>,
}

/// A rival's running program.
pub(crate) struct Probe {
    child: Child,
    requests: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
    tools: Vec<String>,
}

impl Rival {
    pub(crate) fn ours() -> Result<Self> {
        let toolnexus = outside::ours("toolnexus", &["mcp", "skills", "builtins"]);
        Self::built(
            "ours",
            "ours",
            &format!("toolnexus = {toolnexus}\nschemars = \"1\"\n{SERDE}"),
        )
    }

    pub(crate) fn namesake() -> Result<Self> {
        Self::built(
            "crates.io toolnexus",
            "namesake",
            &format!("{NAMESAKE}\n{SERDE}"),
        )
    }

    pub(crate) fn rmcp() -> Result<Self> {
        Self::built("bare rmcp", "rmcp", RMCP)
    }

    pub(crate) fn fastmcp() -> Self {
        let script = xtask::root().join("xtask/peers/python/fastmcp_probe.py");
        Self {
            name: "FastMCP",
            command: vec![xtask::peer("python/bin/python"), script],
        }
    }

    fn built(name: &'static str, source: &str, dependencies: &str) -> Result<Self> {
        Ok(Self {
            name,
            command: vec![outside::probe(source, dependencies)?],
        })
    }

    /// Returns once it has listed its tools.
    pub(crate) async fn start(&self, server: Option<&Path>) -> Result<Probe> {
        let mut child = Command::new(&self.command[0])
            .args(&self.command[1..])
            .args(server)
            .envs([
                ("FASTMCP_CHECK_FOR_UPDATES", "off"),
                ("FASTMCP_LOG_LEVEL", "ERROR"),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (requests, replies) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .context("no pipes")?;
        let mut probe = Probe {
            child,
            requests,
            replies: BufReader::new(replies).lines(),
            tools: Vec::new(),
        };
        probe.tools = serde_json::from_value(probe.reply().await?)?;
        Ok(probe)
    }
}

impl Probe {
    pub(crate) async fn ask(&mut self, request: Value) -> Result<Value> {
        self.requests
            .write_all(format!("{request}\n").as_bytes())
            .await?;
        self.reply().await
    }

    /// Calls the tool whose name ends in `tool`, and gives the last output.
    pub(crate) async fn call(
        &mut self,
        tool: &str,
        arguments: &Value,
        times: u32,
    ) -> Result<String> {
        let name = self
            .tools
            .iter()
            .find(|name| name.ends_with(tool))
            .with_context(|| format!("it has no `{tool}`"))?;
        let output = self
            .ask(json!({"tool": name, "arguments": arguments, "times": times}))
            .await?;
        Ok(serde_json::from_value(output)?)
    }

    pub(crate) fn memory(&self) -> Result<KiB> {
        xtask::process::memory(self.child.id().context("it has ended")?).map(KiB)
    }

    async fn reply(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(
            &self.replies.next_line().await?.context("it has ended")?,
        )?)
    }
}
