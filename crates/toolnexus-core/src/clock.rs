//! Measures a call's time for its timeout. Progress restarts the timeout, and a pause suspends it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// The default limit on a call's total time, however often it reports progress.
pub(crate) const DEFAULT_CEILING: Duration = Duration::from_secs(60 * 60);

#[derive(Debug)]
pub(crate) struct Clock {
    state: Mutex<State>,
    /// The clock of the call that made this one, which sees the same progress and pauses.
    outer: Option<Arc<Clock>>,
}

#[derive(Debug)]
struct State {
    /// When the call began, moved forward by the length of each pause.
    began: Instant,
    last_progress: Instant,
    pauses: usize,
    paused_at: Instant,
}

impl Clock {
    pub(crate) fn start(outer: Option<Arc<Clock>>) -> Arc<Self> {
        let now = Instant::now();
        let state = Mutex::new(State {
            began: now,
            last_progress: now,
            pauses: 0,
            paused_at: now,
        });
        Arc::new(Self { state, outer })
    }

    pub(crate) fn note_progress(&self) {
        self.update(|state, now| state.last_progress = now);
    }

    pub(crate) fn pause(&self) -> Pause<'_> {
        self.update(|state, now| {
            if state.pauses == 0 {
                state.paused_at = now;
            }
            state.pauses += 1;
        });
        Pause(self)
    }

    /// Waits until `timeout` passes without progress, or `ceiling` passes in total. Returns the
    /// limit that was reached.
    pub(crate) async fn expired(&self, timeout: Duration, ceiling: Duration) -> Duration {
        // Progress does not wake this task. It sleeps until the earliest possible deadline, and
        // then checks again.
        loop {
            let (left, limit) = {
                let state = self.state.lock();
                let overall = ceiling.saturating_sub(state.began.elapsed());
                let quiet = timeout.saturating_sub(state.last_progress.elapsed());
                match state.pauses {
                    0 => (quiet, timeout).min((overall, ceiling)),
                    _ => (timeout.max(Duration::from_millis(1)), timeout),
                }
            };
            if left.is_zero() {
                return limit;
            }
            sleep(left).await;
        }
    }

    fn update(&self, change: impl Fn(&mut State, Instant)) {
        let now = Instant::now();
        for clock in std::iter::successors(Some(self), |clock| clock.outer.as_deref()) {
            change(&mut clock.state.lock(), now);
        }
    }
}

pub(crate) struct Pause<'a>(&'a Clock);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.update(|state, now| {
            state.pauses -= 1;
            state.last_progress = now;
            if state.pauses == 0 {
                state.began += now - state.paused_at;
            }
        });
    }
}
