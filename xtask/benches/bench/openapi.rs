use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::process::Command;
use toolnexus::ToolSource;
use toolnexus::http::OpenApiSource;
use xtask::process::peak_memory;

use crate::bare::Bare;
use crate::measure::{folder, interleaved};
use crate::probe::Rival;
use crate::table::{KiB, report};

pub(crate) async fn load() -> Result<()> {
    let Some(file) = folder("openapi").map(|folder| folder.join("stripe.yaml")) else {
        return Ok(());
    };
    let count = OpenApiSource::new(&file).tools().await?.len();
    let ours = async || Ok(OpenApiSource::new(&file).tools().await.map(drop)?);
    let parse = async || xtask::parse_document(&std::fs::read_to_string(&file)?).map(drop);
    report(
        &format!("Stripe's document, {count} operations"),
        "parsing it",
        interleaved(9, ours, parse).await?,
        3.0,
    );

    let mut fastmcp = Rival::fastmcp().start(None).await?;
    let theirs = async || {
        ensure!(fastmcp.ask(json!({"openapi": file})).await? == count);
        Ok(())
    };
    report(
        "The same",
        "FastMCP",
        interleaved(1, ours, theirs).await?,
        None,
    );

    let mut serve = Command::new(xtask::target("release/toolnexus"));
    let server = Bare::start(serve.args(["serve", "--openapi"]).arg(&file)).await?;
    ensure!(server.client.list_all_tools().await?.len() == count);
    let peak = peak_memory(server.child.id().context("it has ended")?)?;
    report(
        "Peak memory of `serve`, to load and list it",
        "200 MB",
        [KiB(peak), KiB(200_000_000 / 1024)],
        1.0,
    );
    Ok(())
}
