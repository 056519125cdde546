//! Short-lived processes: the clients of a shared gateway, and `serve` started from the cache.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fixture_servers::wait_until_gone;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};
use xtask::{process, target};

use crate::bare::Bare;
use crate::calls::Tally;
use crate::stage::signal;

const AT_ONCE: usize = 3;
const SHARED: [&str; 3] = ["--shared", "--config", "shared.json"];
/// The gateway is killed once in so many rounds.
const ROUNDS_PER_KILL: u64 = 40;

pub(crate) struct Commands {
    folder: TempDir,
}

impl Commands {
    pub(crate) async fn prepare() -> Result<Self> {
        let this = Self {
            folder: TempDir::new()?,
        };
        let (demo, fault) = (
            target("release/demo-server"),
            target("release/fault-server"),
        );
        let shared = json!({"a": {"command": demo}, "b": {"command": fault}});
        // This server does not start until its gate exists.
        let gated = json!({"g": {"command": [fault, json!({"waitFor": "gate"}).to_string()]}});
        std::fs::write(this.folder.path().join("shared.json"), shared.to_string())?;
        std::fs::write(this.folder.path().join("gated.json"), gated.to_string())?;
        std::fs::write(this.folder.path().join("gate"), "")?;
        this.run(&["status", "--config", "gated.json"]).await?;
        Ok(this)
    }

    pub(crate) async fn keep_running(&self, tally: &Tally, end: Instant) -> Result<()> {
        while Instant::now() < end {
            self.start_from_the_cache(tally).await?;
            try_join_all((0..AT_ONCE).map(|_| self.call_shared(tally))).await?;
            self.serve_shared(tally).await?;
            if tally
                .count("rounds of commands")
                .is_multiple_of(ROUNDS_PER_KILL)
            {
                // The next round's clients then race to start another.
                let gateway = self.gateway().await?;
                let servers = process::children(gateway)?;
                ensure!(signal("-KILL", gateway)?, "the gateway had ended");
                for (pid, _) in servers {
                    wait_until_gone(pid).await;
                }
                tally.count("gateways killed");
            }
            sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    /// Returns the descriptors of the gateway, which must have its two servers and no other child.
    pub(crate) async fn at_rest(&self, tally: &Tally) -> Result<usize> {
        self.call_shared(tally).await?;
        let gateway = self.gateway().await?;
        sleep(Duration::from_secs(1)).await;
        let children = process::children(gateway)?;
        ensure!(
            children.len() == 2,
            "the gateway's children are {children:?}"
        );
        process::descriptors(gateway)
    }

    pub(crate) async fn stop(&self) -> Result<()> {
        let gateway = self.gateway().await?;
        let servers = process::children(gateway)?;
        self.run(&["stop"]).await?;
        for pid in servers.iter().map(|(pid, _)| *pid).chain([gateway]) {
            wait_until_gone(pid).await;
        }
        Ok(())
    }

    /// Several processes share one cache. Each must list while its server cannot have started.
    async fn start_from_the_cache(&self, tally: &Tally) -> Result<()> {
        let gate = self.folder.path().join("gate");
        std::fs::remove_file(&gate)?;
        let start = async |_| {
            let serve =
                Bare::start(&mut self.command(&["serve", "--config", "gated.json"])).await?;
            let tools = serve.client.list_all_tools().await?;
            let has_echo = tools.iter().any(|tool| tool.name == "g_echo");
            ensure!(has_echo, "a cached start listed {tools:?}");
            Ok(serve)
        };
        let started = try_join_all((0..AT_ONCE).map(start)).await?;
        std::fs::write(&gate, "")?;
        for mut serve in started {
            let mark = format!("start-{}.", tally.count("cached starts"));
            let text = call(&serve, "g_echo", json!({"text": mark})).await?;
            ensure!(text.contains(&mark), "{mark} gave {text}");
            serve.client.cancel().await?;
            ensure!(serve.child.wait().await?.success(), "{mark} ended badly");
        }
        Ok(())
    }

    async fn call_shared(&self, tally: &Tally) -> Result<()> {
        let mark = format!("shared-{}.", tally.count("shared calls"));
        let text = format!("text={mark}");
        let said = self
            .run(&[&["call", "a_echo", &text], &SHARED[..]].concat())
            .await?;
        ensure!(said.trim() == mark, "{mark} gave {said}");
        Ok(())
    }

    /// Attaches a client, and kills it with a call in flight.
    async fn serve_shared(&self, tally: &Tally) -> Result<()> {
        let serve = Bare::start(&mut self.command(&[&["serve"], &SHARED[..]].concat())).await?;
        let mark = format!("attached-{}.", tally.count("shared clients killed"));
        serve.echo("a_echo", &mark).await?;
        let slow = call(&serve, "b_progress", json!({"steps": 10, "pause": 30}));
        timeout(Duration::from_millis(50), slow)
            .await
            .ok()
            .transpose()?;
        Ok(())
    }

    async fn gateway(&self) -> Result<u32> {
        let server = self
            .run(&[&["call", "b_self"], &SHARED[..]].concat())
            .await?;
        let pid = serde_json::from_str::<Value>(&server)?["pid"].take();
        process::parent(serde_json::from_value(pid)?)
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(arguments).output().await?;
        let error = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{arguments:?} failed: {error}");
        Ok(String::from_utf8(output.stdout)?)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(target("release/toolnexus"));
        let folders = ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"];
        command.args(arguments).current_dir(&self.folder);
        command.envs(folders.map(|name| (name, self.folder.path())));
        command
    }
}

async fn call(serve: &Bare, tool: &str, arguments: Value) -> Result<String> {
    let call = serde_json::from_value(json!({"name": tool, "arguments": arguments}))?;
    let result = serve.client.call_tool(call).await?;
    let text = result.content.first().and_then(|part| part.as_text());
    Ok(text.context("the result has no text")?.text.clone())
}
