use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;
use toolnexus::{Status, Toolkit};
use xtask::{process, target};

use crate::bare::Bare;
use crate::measure::interleaved;
use crate::table::{KiB, report};

async fn toolkit(servers: Value) -> Result<Toolkit> {
    let toolkit = Toolkit::builder()
        .mcp_config(servers)
        .builtins(false)
        .build()
        .await?;
    ensure!(
        toolkit
            .mcp_status()
            .values()
            .all(|status| *status == Status::Connected)
    );
    Ok(toolkit)
}

fn copies(count: usize, entry: &Value) -> Value {
    (0..count)
        .map(|n| (format!("s{n}"), entry.clone()))
        .collect()
}

pub(crate) async fn call() -> Result<()> {
    let (server, text) = (target("release/demo-server"), "x".repeat(100));
    let toolkit = toolkit(json!({"s": {"command": server}})).await?;
    let bare = Bare::start(&mut Command::new(server)).await?;
    let ours = async || {
        let result = toolkit.execute("s_echo", json!({"text": text})).await?;
        ensure!(result.content()[0].as_text() == Some(text.as_str()));
        Ok(())
    };
    let times = interleaved(20_000, ours, async || bare.echo("echo", &text).await).await?;
    report("A 100-byte echo", "bare rmcp", times, 1.1);
    Ok(())
}

pub(crate) async fn start() -> Result<()> {
    let slow = json!({"command": [target("release/fault-server"), r#"{"startDelay": 1000}"#]});
    let start = async |count| toolkit(copies(count, &slow)).await.map(drop);
    let times = interleaved(3, async || start(20).await, async || start(1).await).await?;
    report("Starting 20 servers that sleep a second", "one", times, 1.3);
    Ok(())
}

pub(crate) async fn lazy() -> Result<()> {
    let home = tempfile::tempdir()?;
    let entry = |n| {
        (
            format!("s{n}"),
            json!({"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": home.path().join(format!("{n}.jsonl"))}}),
        )
    };
    std::fs::write(
        home.path().join("ten.json"),
        Value::from_iter((0..10).map(entry)).to_string(),
    )?;
    std::fs::write(home.path().join("none.json"), "{}")?;
    let tools = async |config, has_servers| {
        let mut command = Command::new(target("release/toolnexus"));
        command
            .args(["tools", "--lazy", "--config", config])
            .current_dir(home.path());
        let output = command.env("XDG_CACHE_HOME", home.path()).output().await?;
        ensure!(
            output.status.success()
                && String::from_utf8(output.stdout)?.contains("s9_read_graph") == has_servers
        );
        Ok(())
    };
    let times = interleaved(
        101,
        async || tools("ten.json", true).await,
        async || tools("none.json", false).await,
    )
    .await?;
    report(
        "`toolnexus tools` over ten cached Node servers",
        "over none",
        times,
        2.0,
    );
    Ok(())
}

pub(crate) async fn reconnect() -> Result<()> {
    let toolkit = toolkit(json!({"s": {"command": target("release/fault-server")}})).await?;
    let (us, mut held) = (std::process::id(), Vec::new());
    for cycle in 1..=1100 {
        let server: Value =
            serde_json::from_str(&toolkit.execute("s_self", json!({})).await?.output())?;
        if cycle == 100 || cycle == 1100 {
            held.push((
                process::descriptors(us)? + process::children(us)?.len(),
                KiB(process::memory(us)?),
            ));
        }
        ensure!(
            Command::new("kill")
                .args(["-9", &server["pid"].to_string()])
                .status()
                .await?
                .success()
        );
        while toolkit.mcp_status()["s"] == Status::Connected {
            tokio::task::yield_now().await;
        }
    }
    report(
        "Descriptors and children after 1,100 kills",
        "after 100",
        [held[1].0, held[0].0],
        1.0,
    );
    report("Memory", "after 100", [held[1].1, held[0].1], 1.05);
    Ok(())
}
