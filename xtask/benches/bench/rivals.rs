//! The same jobs for each toolkit that does them. Among toolkits, the target is to be first.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::measure::interleaved;
use crate::probe::{Probe, Rival};
use crate::skills::generate;
use crate::table::report;

const FIRST: Option<f64> = Some(1.0);

/// The time of one call, from batches of `times`. Its output must hold `expected`.
async fn calls(
    [ours, theirs]: [(&mut Probe, &str); 2],
    arguments: Value,
    expected: &str,
    times: u32,
) -> Result<[Duration; 2]> {
    let batch = async |probe: &mut Probe, tool| {
        let output = probe.call(tool, &arguments, times).await?;
        ensure!(output.contains(expected), "`{tool}` gave {output}");
        Ok(())
    };
    let batches = interleaved(
        21,
        async || batch(ours.0, ours.1).await,
        async || batch(theirs.0, theirs.1).await,
    );
    Ok(batches.await?.map(|time| time / times))
}

pub(crate) async fn server() -> Result<()> {
    let (us, server, text) = (
        Rival::ours()?,
        xtask::target("release/demo-server"),
        "x".repeat(100),
    );
    for (rival, target, call_target) in [
        (Rival::rmcp()?, None, Some(1.05)),
        (Rival::namesake()?, FIRST, FIRST),
        (Rival::fastmcp(), FIRST, FIRST),
    ] {
        let start = async |who: &Rival| who.start(Some(&server)).await;
        let rounds = if rival.name == "FastMCP" { 7 } else { 101 };
        let times = interleaved(
            rounds,
            async || start(&us).await.map(drop),
            async || start(&rival).await.map(drop),
        );
        report(
            "Cold start to the first list",
            rival.name,
            times.await?,
            target,
        );

        let (mut ours, mut theirs) = (start(&us).await?, start(&rival).await?);
        let times = calls(
            [(&mut ours, "echo"), (&mut theirs, "echo")],
            json!({"text": text}),
            &text,
            200,
        );
        report("An MCP call", rival.name, times.await?, call_target);
        report(
            "Memory after those",
            rival.name,
            [ours.memory()?, theirs.memory()?],
            target,
        );
    }
    Ok(())
}

pub(crate) async fn function() -> Result<()> {
    let (us, numbers) = (Rival::ours()?, json!({"a": 20, "b": 22}));
    let mut ours = us.start(None).await?;
    for (rival, name, times, target) in [
        (Rival::namesake()?, "add", 20_000, FIRST),
        (Rival::fastmcp(), "add", 1000, FIRST),
        (
            Rival {
                name: "ours, with no schema",
                ..us
            },
            "unchecked",
            20_000,
            None,
        ),
    ] {
        let mut theirs = rival.start(None).await?;
        let times = calls(
            [(&mut ours, "add"), (&mut theirs, name)],
            numbers.clone(),
            "42",
            times,
        );
        report("A call of a function", rival.name, times.await?, target);
    }
    Ok(())
}

pub(crate) async fn files() -> Result<()> {
    let mut ours = Rival::ours()?.start(None).await?;
    for count in [1000, 10_000] {
        let folder = generate(count)?;
        let load = async |probe: &mut Probe| {
            ensure!(probe.ask(json!({"skills": folder.path()})).await? == count);
            Ok(())
        };
        for (rival, rounds) in [(Rival::namesake()?, 11), (Rival::fastmcp(), 1)] {
            let mut theirs = rival.start(None).await?;
            let times = interleaved(
                rounds,
                async || load(&mut ours).await,
                async || load(&mut theirs).await,
            );
            report(
                &format!("Loading {count} skills"),
                rival.name,
                times.await?,
                FIRST,
            );
        }
    }
    let (folder, rival) = (generate(10_000)?, Rival::namesake()?);
    let (mut theirs, search) = (
        rival.start(None).await?,
        json!({"pattern": "number 7777", "path": folder.path()}),
    );
    let times = calls(
        [(&mut ours, "grep"), (&mut theirs, "grep")],
        search,
        "skill-7777",
        1,
    );
    report(
        "`grep` for one line in 10,000 files",
        rival.name,
        times.await?,
        FIRST,
    );
    Ok(())
}
