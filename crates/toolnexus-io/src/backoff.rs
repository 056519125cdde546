//! Pauses between the attempts at something that keeps failing.

use std::time::Duration;

const MAX_PAUSE: Duration = Duration::from_secs(30);

/// The pause after `failures` failures in a row. It starts at `first`, and doubles up to 30 seconds.
pub fn pause(first: Duration, failures: u32) -> Duration {
    let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
    first.saturating_mul(factor).min(MAX_PAUSE)
}
