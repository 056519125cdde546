use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::table;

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

/// The folder that `--<flag>` names. A benchmark does not run without its data.
pub(crate) fn folder(flag: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(format!("BENCH_{}", flag.to_uppercase()));
    folder.map(PathBuf::from).or_else(|| {
        table::note(&format!("Not run: it needs `--{flag} DIR`"));
        None
    })
}
