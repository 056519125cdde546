use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The median times of two things that take turns, so that a busy machine slows both alike.
pub(crate) async fn interleaved(
    rounds: usize,
    mut ours: impl AsyncFnMut() -> Result<()>,
    mut baseline: impl AsyncFnMut() -> Result<()>,
) -> Result<[Duration; 2]> {
    let (warm_up, mut times) = (rounds.div_ceil(10), [Vec::new(), Vec::new()]);
    for round in 0..warm_up + rounds {
        for turn in [round % 2, 1 - round % 2] {
            let start = Instant::now();
            if turn == 0 {
                ours().await?
            } else {
                baseline().await?
            }
            times[turn].push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| *times[warm_up..].select_nth_unstable(rounds / 2).1))
}

pub(crate) fn report(
    ours: &str,
    baseline: &str,
    [our_time, baseline_time]: [Duration; 2],
    target: f64,
) {
    let ratio = our_time.div_duration_f64(baseline_time);
    let verdict = if ratio <= target { "met" } else { "MISSED" };
    println!("  {ours}: {our_time:.1?}\n  {baseline}: {baseline_time:.1?}");
    println!("  ratio {ratio:.2}, target {target}: {verdict}");
}

/// A process's resident memory in KiB. It needs Linux.
pub(crate) fn memory(pid: u32) -> Result<u64> {
    kibibytes(pid, "VmRSS:")
}

/// The most that [`memory`] has been.
pub(crate) fn peak_memory(pid: u32) -> Result<u64> {
    kibibytes(pid, "VmHWM:")
}

fn kibibytes(pid: u32, field: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(line
        .context("no such field")?
        .trim_end_matches("kB")
        .trim()
        .parse()?)
}

/// A process's open descriptors, and its children, zombies included. It needs Linux.
pub(crate) fn descriptors_and_children(pid: u32) -> Result<(usize, usize)> {
    let mut children = 0;
    for process in std::fs::read_dir("/proc")? {
        let status = std::fs::read_to_string(process?.path().join("status")).unwrap_or_default();
        children += usize::from(status.contains(&format!("\nPPid:\t{pid}\n")));
    }
    Ok((
        std::fs::read_dir(format!("/proc/{pid}/fd"))?.count(),
        children,
    ))
}
