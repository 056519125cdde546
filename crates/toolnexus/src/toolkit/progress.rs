//! Counters that tell whether a list is up to date.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::Instant;
use toolnexus_core::ChangeNotifier;

/// How many of a source's announced changes and requested reloads its last list reflects.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// Whether the first load has ended, in success or failure.
    pub(super) is_loaded: bool,
    pub(super) changes: u64,
    pub(super) reloads: u64,
    /// When the load that is running now began.
    pub(super) loading_since: Option<Instant>,
}

impl Progress {
    /// The progress of a source that has been removed. It satisfies every wait.
    pub(super) const FINAL: Self = Self {
        is_loaded: true,
        changes: u64::MAX,
        reloads: u64::MAX,
        loading_since: None,
    };
}

/// Counts the changes to some sources and their lists, so that a merged list can tell that it is old.
#[derive(Default)]
pub(super) struct Version {
    number: AtomicU64,
    /// Notifies of each new version, and also of a change of the switches, which needs no new
    /// merge.
    pub(super) changes: ChangeNotifier,
}

impl Version {
    pub(super) fn number(&self) -> u64 {
        self.number.load(Ordering::Acquire)
    }

    pub(super) fn advance(&self) {
        self.advance_quietly();
        self.changes.notify();
    }

    pub(super) fn advance_quietly(&self) {
        self.number.fetch_add(1, Ordering::Release);
    }
}

/// The pause before files are checked again, given how long the last check took.
///
/// It is half a second, or longer if checking would otherwise take over a fiftieth of the time.
pub(super) fn watch_pause(last_check: Duration) -> Duration {
    Duration::from_millis(500).max(last_check * 50)
}
