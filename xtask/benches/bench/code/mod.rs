//! Scripts: what they save a model, and what they cost their host.

mod tasks;
mod world;

use anyhow::{Result, ensure};
use serde_json::json;
use toolnexus::code::CodeConfig;
use toolnexus::{Preset, Toolkit};
use xtask::target;

pub(crate) use self::tasks::tasks;
use crate::measure::interleaved;
use crate::table::report;

const CALLS: u32 = 500;

pub(crate) async fn speed() -> Result<()> {
    let in_process = CodeConfig::new().process(target("release/toolnexus"));
    for (place, config) in [
        ("on a thread", CodeConfig::new()),
        ("in a process", in_process),
    ] {
        let toolkit = Toolkit::builder()
            .builtins(false)
            .mcp_config(json!({"s": {"command": target("release/demo-server")}}))
            .preset(Preset::Code)
            .scope(toolnexus::Scope::Runtime, "s_echo".parse()?)
            .code(config)
            .build()
            .await?;
        let run = async |code: &str| {
            let result = toolkit.execute("run_code", json!({"code": code})).await?;
            ensure!(result.output() == "1", "{result:?}");
            Ok(())
        };
        let [start, _] = interleaved(301, async || run("return 1").await, async || Ok(())).await?;
        let limit = std::time::Duration::from_millis(10);
        report(
            &format!("A script that only returns, {place}"),
            "the limit",
            [start, limit],
            1.0,
        );

        let text = "x".repeat(100);
        let code = format!(
            "const text = '{text}'; for (let n = 0; n < {CALLS}; n++) if (await tools.s_echo({{text}}) != text) return 0; return 1"
        );
        let direct = async || {
            for _ in 0..CALLS {
                let result = toolkit.execute("s_echo", json!({"text": text})).await?;
                ensure!(result.content()[0].as_text() == Some(text.as_str()));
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
    }
    Ok(())
}
