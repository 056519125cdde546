//! Counts each caller's calls in this process.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolnexus_core::{Error, ErrorKind};

use crate::role::Limits;

pub(crate) const WINDOW: Duration = Duration::from_secs(60);

/// One caller under one role, and what that role lets it do.
pub(crate) struct Quota {
    pub(crate) key: String,
    pub(crate) limits: Limits,
}

/// Which limit a call would pass.
pub(crate) enum Exceeded {
    PerMinute { wait: Duration },
    InFlight,
}

#[derive(Default)]
pub(crate) struct Counts(Mutex<HashMap<String, Arc<Mutex<Count>>>>);

#[derive(Default)]
struct Count {
    /// When each call of the last minute began. With these, no span of sixty seconds has more calls
    /// than the limit. A bucket that refills, or a counter for each minute, would let twice as many pass.
    began: VecDeque<Instant>,
    in_flight: u32,
}

/// Counts a call as in flight for as long as it is held.
pub(crate) struct Permit(Arc<Mutex<Count>>);

impl Quota {
    pub(crate) fn new(caller: &str, role: &str, limits: Limits) -> Self {
        // No role's name has a control character.
        let key = [role, "\n", caller].concat();
        Self { key, limits }
    }

    pub(crate) fn refusal(&self, tool: &str, exceeded: Exceeded) -> Error {
        let calls = |limit: Option<u32>| match limit.unwrap_or_default() {
            1 => "1 call".to_owned(),
            limit => format!("{limit} calls"),
        };
        let why = match exceeded {
            Exceeded::PerMinute { wait } => {
                let seconds = wait.as_millis().div_ceil(1000).max(1);
                let limit = calls(self.limits.per_minute);
                format!("{limit} a minute. Try again in {seconds} s.")
            }
            Exceeded::InFlight => {
                let limit = calls(self.limits.in_flight);
                format!("{limit} in flight. Try again in 1 s, or when one has ended.")
            }
        };
        let message = format!("`{tool}` did not run: you are at your limit of {why}");
        Error::new(ErrorKind::RateLimited, message)
    }
}

impl Counts {
    /// Counts a call, unless it would pass a limit. One that is refused does not count.
    pub(crate) fn admit(&self, quota: &Quota) -> Result<Permit, Exceeded> {
        let known = self.0.lock().get(&quota.key).cloned();
        let make = || Arc::clone(self.0.lock().entry(quota.key.clone()).or_default());
        let shared = known.unwrap_or_else(make);
        let (mut count, now) = (shared.lock(), Instant::now());
        count.forget_old(now);
        let Limits {
            per_minute,
            in_flight,
        } = quota.limits;
        // There may be more calls than the limit, if it has just been lowered.
        let excess = per_minute.and_then(|limit| count.began.len().checked_sub(limit as usize));
        if let Some(&blocking) = excess.and_then(|excess| count.began.get(excess)) {
            let wait = blocking + WINDOW - now;
            return Err(Exceeded::PerMinute { wait });
        }
        if in_flight.is_some_and(|limit| count.in_flight >= limit) {
            return Err(Exceeded::InFlight);
        }
        count.began.extend(per_minute.map(|_| now));
        count.in_flight += 1;
        drop(count);
        Ok(Permit(shared))
    }

    pub(crate) fn forget_idle(&self) {
        self.0.lock().retain(|_, shared| {
            let mut count = shared.lock();
            count.forget_old(Instant::now());
            !count.began.is_empty() || Arc::strong_count(shared) > 1
        });
    }
}

impl Count {
    fn forget_old(&mut self, now: Instant) {
        while self.began.front().is_some_and(|&it| it + WINDOW <= now) {
            self.began.pop_front();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.lock().in_flight -= 1;
    }
}
