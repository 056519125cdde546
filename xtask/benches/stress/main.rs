//! Mixed calls of two callers through `toolnexus serve`, while servers die, tools switch and clients leave.
//! Beside that, commands use a shared gateway and start from the cache.
//!
//! After each minute all is put back, and the process must hold what it held before.
#![expect(clippy::print_stdout, reason = "it is a report")]

#[path = "../bare.rs"]
mod bare;
mod callers;
mod calls;
mod commands;
#[path = "../http_client.rs"]
mod http_client;
mod stage;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout};

use self::calls::Tally;
use self::commands::Commands;
use self::stage::Stage;

const STEADY_CLIENTS: usize = 8;
const CALLS_EACH: usize = 4;
/// So many clients leave without a word. Their sessions last for half an hour, by design.
const ABANDONED_SESSIONS: u64 = 100;
/// One server fails at each start, until so many toggles have passed.
const TURNS_DOWN: u64 = 15;
/// Memory may grow by this factor after the first minute, as the allocator's heap fragments.
const SLACK: f64 = 1.25;

#[tokio::main]
async fn main() -> Result<()> {
    let minutes: u32 = std::env::args()
        .nth(1)
        .context("how many minutes?")?
        .parse()?;
    let commands = Commands::prepare().await?;
    let outcome = run(minutes, &commands).await;
    // The shared gateway is no child of ours, and would outlive a failed run.
    outcome.and(commands.stop().await)?;
    println!(
        "Each call got one answer, its own, with no other caller's credential, and nothing leaked."
    );
    Ok(())
}

async fn run(minutes: u32, commands: &Commands) -> Result<()> {
    let (stage, tally, mut first) = (Stage::start().await?, Tally::default(), None);
    for minute in 1..=minutes {
        let end = Instant::now() + Duration::from_secs(60);
        let steady =
            try_join_all((0..STEADY_CLIENTS).map(|index| stay(&stage, &tally, index, end)));
        tokio::try_join!(
            steady,
            come_and_go(&stage, &tally, end),
            disturb(&stage, &tally, end),
            commands.keep_running(&tally, end)
        )?;

        let (held, of_gateway) = tokio::try_join!(stage.at_rest(), commands.at_rest(&tally))?;
        println!("minute {minute}: {held}; {of_gateway} in the shared gateway; {tally}");
        let (first, first_of_gateway) = *first.get_or_insert((held, of_gateway));
        ensure!(held.descriptors <= first.descriptors, "descriptors leak");
        ensure!(
            of_gateway <= first_of_gateway,
            "the gateway's descriptors leak"
        );
        ensure!(
            held.memory as f64 <= first.memory as f64 * SLACK,
            "memory leaks"
        );
    }
    tally.check_that_all_happened()?;
    stage.stop().await
}

async fn stay(stage: &Stage, tally: &Tally, index: usize, end: Instant) -> Result<()> {
    let caller = &stage.callers[index / 2 % 2];
    let client = stage.open(caller, index.is_multiple_of(2)).await?;
    let keep_calling = async |_| {
        while Instant::now() < end {
            calls::make(&client, caller, tally).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..CALLS_EACH).map(keep_calling)).await?;
    client.leave().await
}

/// Each of these clients hangs up with calls in flight.
async fn come_and_go(stage: &Stage, tally: &Tally, end: Instant) -> Result<()> {
    while Instant::now() < end {
        let count = tally.count("clients dropped");
        let caller = &stage.callers[count as usize / 2 % 2];
        let client = stage.open(caller, count.is_multiple_of(2)).await?;
        let slow =
            try_join_all(calls::slow().map(|(tool, arguments)| client.call(0, tool, arguments)));
        timeout(Duration::from_millis(count % 150), slow)
            .await
            .ok()
            .transpose()?;
        if count > 2 * ABANDONED_SESSIONS {
            client.leave().await?;
        }
    }
    Ok(())
}

async fn disturb(stage: &Stage, tally: &Tally, end: Instant) -> Result<()> {
    while Instant::now() < end {
        sleep(Duration::from_millis(700)).await;
        let turn = tally.count("toggles");
        stage.switch_off(["a_echo", "mcp:b", "bash", "skills", "none"][turn as usize % 5])?;
        stage.configure(turn % 8 < 4)?;
        if turn == TURNS_DOWN {
            stage.let_the_late_server_start()?;
        }
        if turn.is_multiple_of(7) {
            stage.touch_access_file()?;
        }
        if turn.is_multiple_of(3) && stage.kill_a_server(turn / 3)? {
            tally.count("kills");
        }
    }
    Ok(())
}
