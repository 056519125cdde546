use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::process::Command;
use xtask::process::memory;
use xtask::target;

use crate::bare::Bare;
use crate::measure::interleaved;
use crate::table::{KiB, report};

async fn direct() -> Result<Bare> {
    Bare::start(&mut Command::new(target("release/demo-server"))).await
}

async fn through_us() -> Result<Bare> {
    let config = target("serve-bench.json");
    std::fs::write(
        &config,
        json!({"s": {"command": target("release/demo-server"), "prefix": ""}}).to_string(),
    )?;
    Bare::start(
        Command::new(target("release/toolnexus"))
            .args(["serve", "--config"])
            .arg(config)
            .env("XDG_CACHE_HOME", target("serve-bench-cache")),
    )
    .await
}

async fn through_fastmcp() -> Result<Bare> {
    let script = xtask::root().join("xtask/peers/python/fastmcp_proxy.py");
    let mut python = Command::new("python");
    Bare::start(
        python
            .arg(script)
            .arg(target("release/demo-server"))
            .env("FASTMCP_CHECK_FOR_UPDATES", "off"),
    )
    .await
}

fn resident(server: &Bare) -> Result<KiB> {
    memory(server.child.id().context("the server has ended")?).map(KiB)
}

pub(crate) async fn call() -> Result<()> {
    let (ours, direct, text) = (through_us().await?, direct().await?, "x".repeat(100));
    let times = interleaved(
        20_000,
        async || ours.echo("echo", &text).await,
        async || direct.echo("echo", &text).await,
    );
    report("The echo through `serve`", "direct", times.await?, 1.7);
    Ok(())
}

pub(crate) async fn beside_fastmcp() -> Result<()> {
    let listed = async |server: Result<Bare>| {
        ensure!(server?.client.list_all_tools().await?.len() == 2);
        Ok(())
    };
    let times = interleaved(
        7,
        async || listed(through_us().await).await,
        async || listed(through_fastmcp().await).await,
    );
    report(
        "From spawn to the first list",
        "FastMCP",
        times.await?,
        0.02,
    );

    let (ours, theirs, text) = (
        through_us().await?,
        through_fastmcp().await?,
        "x".repeat(100),
    );
    let times = interleaved(
        500,
        async || ours.echo("echo", &text).await,
        async || theirs.echo("echo", &text).await,
    )
    .await?;
    report("A call", "FastMCP", times, None);
    report(
        "Memory after those",
        "FastMCP",
        [resident(&ours)?, resident(&theirs)?],
        0.2,
    );
    Ok(())
}

pub(crate) async fn load() -> Result<()> {
    let (server, calls, start) = (through_us().await?, AtomicU64::new(0), Instant::now());
    let caller = async |_| {
        while start.elapsed() < Duration::from_secs(60) {
            // Each text is unique, and `echo` checks that it gets its own back.
            let text = format!("{:0100}", calls.fetch_add(1, Ordering::Relaxed));
            tokio::time::timeout(Duration::from_secs(10), server.echo("echo", &text)).await??;
        }
        anyhow::Ok(())
    };
    let early = async {
        tokio::time::sleep(Duration::from_secs(15)).await;
        resident(&server)
    };
    let (_, early) = tokio::try_join!(try_join_all((0..256).map(caller)), early)?;
    let what = format!(
        "Memory after a minute with 256 calls in flight, {} in all, none lost",
        calls.into_inner()
    );
    report(&what, "after 15 s", [resident(&server)?, early], 1.05);
    Ok(())
}
