use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fixture_servers::Listening;
use serde_json::json;
use toolnexus::ToolSourceExt;
use toolnexus::a2a::AgentSource;

use crate::table::report;

const TASKS: u32 = 20;

/// From 50 ms to 5 s, both included, and spread evenly by ratio: the short ones are the hard ones.
fn lengths() -> impl Iterator<Item = Duration> {
    let golden = (5.0_f64.sqrt() - 1.0) / 2.0;
    let shares = (0..TASKS - 1).map(move |n| (f64::from(n) * golden).fract());
    shares
        .chain([1.0])
        .map(|share| Duration::from_millis(50).mul_f64(100.0_f64.powf(share)))
}

pub(crate) async fn tasks() -> Result<()> {
    for (mode, how, target) in [("stream", "streamed", 1.1), ("poll", "polled", 1.5)] {
        let server = Listening::start(&mut xtask::agent("1.0", mode));
        let agent = AgentSource::new(server.url(""));
        let work = async |length: Duration| {
            let (task, start) = (format!("work {}", length.as_secs_f64()), Instant::now());
            let result = agent
                .execute("Test_Agent_do", json!({"task": task}))
                .await?;
            ensure!(result.output().starts_with("done"), "{result:?}");
            Ok([start.elapsed(), length])
        };
        work(Duration::from_millis(50)).await?;
        let mut times = Vec::new();
        for length in lengths() {
            times.push(work(length).await?);
        }
        times.sort_by(|a, b| {
            a[0].div_duration_f64(a[1])
                .total_cmp(&b[0].div_duration_f64(b[1]))
        });
        report(
            &format!("A {how} result: the median of {TASKS} tasks"),
            "its task",
            times[times.len() / 2],
            target,
        );
        report(
            "The worst",
            "its task",
            *times.last().context("no task ran")?,
            target,
        );
    }
    Ok(())
}
