//! A connection that takes calls, and the leases that keep it open.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::connection::Connection;

pub(super) struct Session {
    pub(super) connection: Connection,
    pub(super) leases: TaskTracker,
    last_used: Mutex<Instant>,
    /// How many changes the server had announced when its tools were last listed. It is locked
    /// during a listing, so that an older list cannot overtake a newer one.
    pub(super) listed: tokio::sync::Mutex<u64>,
    /// How long the last list of tools is good for, if the server announces no changes.
    pub(super) list_lifetime: Mutex<Option<Duration>>,
    /// Whether the prompts and resources are still to be fetched for the cache.
    pub(super) must_fill_cache: AtomicBool,
}

/// Keeps a session from being stopped for idleness, or closed after it is replaced.
pub(super) struct Lease {
    session: Arc<Session>,
    _token: TaskTrackerToken,
}

impl Session {
    pub(super) fn new(connection: Connection) -> Arc<Self> {
        Arc::new(Self {
            connection,
            leases: TaskTracker::new(),
            last_used: Mutex::new(Instant::now()),
            listed: tokio::sync::Mutex::default(),
            list_lifetime: Mutex::default(),
            must_fill_cache: AtomicBool::new(false),
        })
    }

    pub(super) fn lease(self: &Arc<Self>) -> Lease {
        Lease {
            session: Arc::clone(self),
            _token: self.leases.token(),
        }
    }

    /// The time since the last lease ended.
    pub(super) fn idle_time(&self) -> Duration {
        self.last_used.lock().elapsed()
    }
}

impl Deref for Lease {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *self.session.last_used.lock() = Instant::now();
    }
}
