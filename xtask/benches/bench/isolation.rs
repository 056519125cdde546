//! What one server, or one bad call, costs the others.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fixture_servers::Listening;
use serde_json::{Value, json};
use tokio::runtime::Builder;
use xtask::{process, target};

use crate::http_client::Client;
use crate::measure::interleaved;
use crate::table::{KiB, report};

const SPAN: Duration = Duration::from_secs(6);
/// The echoes are spread out, so that each moment of a neighbour's work can meet one.
const PAUSE: Duration = Duration::from_millis(2);
const MAX_RATIO: f64 = 5.0;
/// A 99th percentile under this passes whatever its ratio is.
const UNNOTICED: Duration = Duration::from_millis(20);
const LARGE: usize = 10_000_000;

/// `toolnexus serve` on HTTP, with the demo server and a fault server that has this script.
fn serve(folder: &Path, script: Value) -> Result<Listening> {
    let other = json!([target("release/fault-server"), script.to_string()]);
    let servers =
        json!({"demo": {"command": target("release/demo-server")}, "other": {"command": other}});
    std::fs::write(folder.join("mcp.json"), servers.to_string())?;
    Ok(Listening::start(
        std::process::Command::new("sh")
            .args(["-c", r#"exec "$@" 2>&1"#, "sh"])
            .arg(target("release/toolnexus"))
            .args([
                "serve",
                "--http",
                "0",
                "--config",
                "mcp.json",
                "--log-dir",
                "logs",
            ])
            .current_dir(folder)
            .env("XDG_CACHE_HOME", folder)
            .env_remove("TOOLNEXUS_TOKEN"),
    ))
}

/// The 99th percentile of the time of an echo.
async fn echoes(client: &Client) -> Result<Duration> {
    let (began, text, mut times) = (Instant::now(), "x".repeat(100), Vec::new());
    while began.elapsed() < SPAN {
        let start = Instant::now();
        let result = client.call(0, "demo_echo", json!({"text": text})).await?;
        times.push(start.elapsed());
        ensure!(result["content"][0]["text"] == text);
        tokio::time::sleep(PAUSE).await;
    }
    times.sort();
    Ok(times[times.len() * 99 / 100])
}

/// Starts the `endless` flood, or without one asks for large results for as long as the echoes last.
async fn disturb(url: &str, endless: Option<&str>) -> Result<()> {
    let (client, began) = (Client::open(None, url, true).await?, Instant::now());
    client
        .call(1, "other_echo", json!({"endless": endless}))
        .await?;
    while endless.is_none() && began.elapsed() < SPAN {
        let result = client
            .call(1, "other_flood", json!({"stdout": LARGE}))
            .await?;
        ensure!(result["content"][0]["text"].as_str().map(str::len) == Some(LARGE));
    }
    client.leave().await
}

pub(crate) async fn neighbours() -> Result<()> {
    for (what, endless) in [
        (
            "The 99th percentile of an echo, while another server floods stderr",
            Some("stderr"),
        ),
        ("While it floods notifications", Some("notifications")),
        (
            "While it returns 10 MB of text to another client, again and again",
            None,
        ),
    ] {
        let folder = tempfile::tempdir()?;
        let server = serve(folder.path(), json!({}))?;
        let url = server.url("/mcp");
        let client = Client::open(None, &url, true).await?;
        client.call(0, "other_echo", json!({})).await?;
        let quiet = echoes(&client).await?;

        // On a runtime of its own, so that reading the large replies does not hold up the echoes.
        let neighbour = tokio::task::spawn_blocking(move || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(disturb(&url, endless))
        });
        let busy = echoes(&client).await?;
        neighbour.await??;
        let has_flooded = std::fs::read_dir(folder.path().join("logs"))?.any(|log| {
            log.and_then(|it| it.metadata())
                .is_ok_and(|it| it.len() > 1 << 20)
        });
        ensure!(has_flooded == endless.is_some());
        let most = MAX_RATIO.max(UNNOTICED.div_duration_f64(quiet).floor());
        report(what, "when it is quiet", [busy, quiet], most);
    }
    Ok(())
}

pub(crate) async fn refusal() -> Result<()> {
    let inner = json!({"$ref": "#/$defs/E"});
    let branch = |op| json!({"type": "object", "properties": {"left": inner, "op": {"const": op}, "right": inner}, "required": ["left", "op", "right"]});
    let branches = [json!({"type": "number"})]
        .into_iter()
        .chain(["+", "-", "*", "/"].map(branch));
    let schema = json!({"type": "object", "properties": {"e": inner}, "$defs": {"E": {"anyOf": Value::from_iter(branches)}}});
    let value = |leaf| json!({"e": (0..20).fold(leaf, |left, _| json!({"left": left, "op": "/", "right": 1}))});

    let folder = tempfile::tempdir()?;
    let server = serve(
        folder.path(),
        json!({"tools": [{"name": "compute", "inputSchema": schema}]}),
    )?;
    let client = Client::open(None, &server.url("/mcp"), true).await?;
    client.call(0, "demo_echo", json!({"text": ""})).await?;
    let before = process::memory(server.pid())?;
    let call = async |leaf| client.call(0, "other_compute", value(leaf)).await;
    let refused = call(json!(true)).await?;
    ensure!(refused["isError"] == true && refused.to_string().contains(&"/left".repeat(20)));
    let added = KiB(process::peak_memory(server.pid())?.saturating_sub(before));
    report(
        "Memory added by refusing a recursive value twenty deep",
        "the limit",
        [added, KiB(10 << 10)],
        1.0,
    );

    let times = interleaved(
        201,
        async || call(json!(true)).await.map(drop),
        async || call(json!(1)).await.map(drop),
    );
    report(
        "The time of that refusal",
        "a call with a valid value",
        times.await?,
        None,
    );
    Ok(())
}
