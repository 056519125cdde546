//! Limits how many callers have a connection to one server at a time.

use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::session::Session;

/// How often somebody who waits for a slot looks again for an idle connection.
const RECHECK: Duration = Duration::from_millis(25);

pub(super) struct Pool {
    pub(super) limit: usize,
    permits: Arc<Semaphore>,
    slots: Mutex<Vec<Weak<Slot>>>,
    waiting: TaskTracker,
}

/// The right to one connection. It is held until that connection's process is gone.
pub(super) struct Slot {
    _permit: OwnedSemaphorePermit,
    pub(super) session: OnceLock<Weak<Session>>,
    /// Cancelled when another caller needs the slot.
    pub(super) wanted: CancellationToken,
}

#[derive(PartialEq)]
enum Usage {
    Starting,
    Busy,
    Idle(Duration),
    Stopping,
}

impl Pool {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            permits: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))),
            slots: Mutex::default(),
            waiting: TaskTracker::new(),
        }
    }

    /// Takes a slot, if need be from the connection that has been idle for longest. It returns
    /// `None` if each is in the middle of a call.
    pub(super) async fn acquire(&self) -> Option<Arc<Slot>> {
        let _waiting = self.waiting.token();
        let mut acquire = pin!(Arc::clone(&self.permits).acquire_owned());
        let permit = loop {
            if let Some(permit) = acquire.as_mut().now_or_never() {
                break permit;
            }
            if !self.make_room() {
                return None;
            }
            if let Ok(permit) = timeout(RECHECK, acquire.as_mut()).await {
                break permit;
            }
        };
        let slot = Arc::new(Slot {
            _permit: permit.ok()?,
            session: OnceLock::new(),
            wanted: CancellationToken::new(),
        });
        let mut slots = self.slots.lock();
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(&slot));
        Some(slot)
    }

    /// Stops an idle connection, unless enough are stopping. Returns whether waiting can help.
    fn make_room(&self) -> bool {
        let slots = self.slots.lock();
        let usages = slots.iter().filter_map(Weak::upgrade);
        let usages = Vec::from_iter(usages.map(|slot| (slot.usage(), slot)));
        let count = |wanted| usages.iter().filter(|(it, _)| *it == wanted).count();
        let changing_hands = self.limit.saturating_sub(usages.len());
        if changing_hands + count(Usage::Stopping) < self.waiting.len() {
            let idle = usages.iter().filter_map(|(usage, slot)| match usage {
                Usage::Idle(time) => Some((time, slot)),
                _ => None,
            });
            if let Some((_, slot)) = idle.max_by_key(|(time, _)| **time) {
                slot.wanted.cancel();
            }
        }
        count(Usage::Busy) < self.limit
    }
}

impl Slot {
    fn usage(&self) -> Usage {
        let Some(session) = self.session.get() else {
            return Usage::Starting;
        };
        match session.upgrade() {
            Some(it) if !it.leases.is_empty() => Usage::Busy,
            Some(it)
                if !self.wanted.is_cancelled()
                    && !it.leases.is_closed()
                    && !it.connection.ended.initialized() =>
            {
                Usage::Idle(it.idle_time())
            }
            _ => Usage::Stopping,
        }
    }
}
