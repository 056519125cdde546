use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::process::Command;
use xtask::target;

use crate::bare::Bare;
use crate::measure::{interleaved, memory, report};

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
            .arg(config),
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

fn resident(server: &Bare) -> Result<u64> {
    memory(server.child.id().context("the server has ended")?)
}

pub(crate) async fn call() -> Result<()> {
    let (ours, direct, text) = (through_us().await?, direct().await?, "x".repeat(100));
    let times = interleaved(
        20_000,
        async || ours.echo("echo", &text).await,
        async || direct.echo("echo", &text).await,
    );
    report(
        "a 100-byte echo through toolnexus serve",
        "direct",
        times.await?,
        2.3,
    );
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
        "from spawn to the first list",
        "FastMCP",
        times.await?,
        0.02,
    );

    let (ours, theirs, text) = (
        through_us().await?,
        through_fastmcp().await?,
        "x".repeat(100),
    );
    let [our_time, their_time] = interleaved(
        500,
        async || ours.echo("echo", &text).await,
        async || theirs.echo("echo", &text).await,
    )
    .await?;
    println!("  a call: {our_time:.1?}, and {their_time:.1?} through FastMCP");
    let (ours, theirs) = (resident(&ours)?, resident(&theirs)?);
    println!(
        "  memory after those: {ours} KiB, and {theirs} KiB; ratio {:.2}, target 0.2",
        ours as f64 / theirs as f64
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
    let watch = async {
        for _ in 0..4 {
            tokio::time::sleep(Duration::from_secs(15)).await;
            println!(
                "  after {:.0?}: {} calls, {} KiB",
                start.elapsed(),
                calls.load(Ordering::Relaxed),
                resident(&server)?
            );
        }
        Ok(())
    };
    tokio::try_join!(try_join_all((0..256).map(caller)), watch)?;
    println!("  with 256 in flight, none was lost or crossed");
    Ok(())
}
