//! Scripts: what they save a model, and what they cost their host.

mod tasks;
mod world;

use std::time::Duration;

use anyhow::{Result, ensure};
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};
use tokio::process::Command;
use toolnexus::code::CodeConfig;
use toolnexus::{Preset, Toolkit};
use xtask::target;

pub(crate) use self::tasks::tasks;
use crate::bare::Bare;
use crate::measure::interleaved;
use crate::table::report;

const CALLS: u32 = 500;

pub(crate) async fn speed() -> Result<()> {
    let (servers, folder) = (
        json!({"s": {"command": target("release/demo-server")}}),
        tempfile::tempdir()?,
    );
    std::fs::write(folder.path().join("mcp.json"), servers.to_string())?;
    let mut serve = Command::new(target("release/toolnexus"));
    serve.args([
        "serve", "--config", "mcp.json", "--preset", "code", "--tools", "s_echo",
    ]);
    let served = Bare::start(
        serve
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", folder.path()),
    )
    .await?;
    measure("through `serve`", async |tool, args| {
        let call = CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(args)?);
        let result = served.client.call_tool(call).await?;
        Ok(result.content[0]
            .as_text()
            .map(|it| it.text.clone())
            .unwrap_or_default())
    })
    .await?;

    let in_process = CodeConfig::new().process(target("release/toolnexus"));
    for (place, config) in [
        ("in the library, on a thread", CodeConfig::new()),
        ("in the library, in a process", in_process),
    ] {
        let builder = Toolkit::builder()
            .builtins(false)
            .mcp_config(servers.clone());
        let builder = builder
            .preset(Preset::Code)
            .scope(toolnexus::Scope::Runtime, "s_echo".parse()?);
        let toolkit = builder.code(config).build().await?;
        measure(place, async |tool, args| {
            Ok(toolkit.execute(tool, args).await?.output())
        })
        .await?;
    }
    Ok(())
}

async fn measure(
    place: &str,
    call: impl AsyncFn(&'static str, Value) -> Result<String>,
) -> Result<()> {
    let run = async |code: &str| {
        let output = call("run_code", json!({"code": code})).await?;
        ensure!(output == "1", "{output}");
        Ok(())
    };
    let [start, _] = interleaved(301, async || run("return 1").await, async || Ok(())).await?;
    let times = [start, Duration::from_millis(10)];
    report(
        &format!("A script that only returns, {place}"),
        "the limit",
        times,
        1.0,
    );

    let text = "x".repeat(100);
    let code = format!(
        "const text = '{text}'; for (let n = 0; n < {CALLS}; n++) if (await tools.s_echo({{text}}) != text) return 0; return 1"
    );
    let direct = async || {
        for _ in 0..CALLS {
            ensure!(call("s_echo", json!({"text": text})).await? == text);
        }
        Ok(())
    };
    let [inner, direct] = interleaved(31, async || run(&code).await, direct).await?;
    let each = [inner.saturating_sub(start) / CALLS, direct / CALLS];
    report(
        "An inner call of a 100-byte MCP echo",
        "a direct one",
        each,
        1.5,
    );
    Ok(())
}
