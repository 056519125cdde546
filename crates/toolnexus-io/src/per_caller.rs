//! State that is kept for each caller, within a bound.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Past this many callers, the one who was seen longest ago is forgotten.
pub const MAX_CALLERS: usize = 1024;
/// A caller who has not been seen for this long is forgotten.
pub const MAX_IDLE: Duration = Duration::from_secs(30 * 60);
/// The detail in the report of a server that has no connection but those of its callers.
pub const REPORT_DETAIL: (&str, &str) = ("connections", "one for each caller");

/// An extension of a context that only looks on, as a scrape of metrics does. Its caller gets what
/// is kept for it already, and nothing is started for it.
#[derive(Debug)]
pub struct ExistingOnly;

/// One value for each caller's name. A forgotten caller simply gets a new value.
pub struct PerCaller<T>(Mutex<HashMap<Option<String>, (T, Instant)>>);

impl<T: Clone> PerCaller<T> {
    /// The caller's value, if it has one. This does not count as seeing the caller.
    pub fn get(&self, caller: Option<&str>) -> Option<T> {
        let all = self.0.lock();
        Some(all.get(&caller.map(str::to_owned))?.0.clone())
    }

    /// The caller's value, which `make` gives if there is none yet.
    pub fn get_or_insert_with(&self, caller: Option<&str>, make: impl FnOnce() -> T) -> T {
        let (key, now) = (caller.map(str::to_owned), Instant::now());
        if let Some((value, last_seen)) = self.0.lock().get_mut(&key) {
            *last_seen = now;
            return value.clone();
        }
        self.forget_idle();
        let mut all = self.0.lock();
        let oldest = (all.len() >= MAX_CALLERS).then(|| all.iter().min_by_key(|(_, it)| it.1));
        let oldest = oldest.flatten().map(|(key, _)| key.clone());
        let _forgotten = oldest.and_then(|key| all.remove(&key));
        let (value, _) = all.entry(key).or_insert_with(|| (make(), now)).clone();
        // Dropping a value may run a user's code, so the lock is released first.
        drop(all);
        value
    }

    /// Forgets each caller who has not been seen for [`MAX_IDLE`].
    pub fn forget_idle(&self) {
        let is_idle = |_: &_, (_, last_seen): &mut (T, Instant)| last_seen.elapsed() >= MAX_IDLE;
        let forgotten: Vec<_> = self.0.lock().extract_if(is_idle).collect();
        drop(forgotten);
    }

    /// Every caller's value.
    pub fn values(&self) -> Vec<T> {
        self.0.lock().values().map(|it| it.0.clone()).collect()
    }

    /// Forgets every caller.
    pub fn clear(&self) {
        let forgotten = std::mem::take(&mut *self.0.lock());
        drop(forgotten);
    }
}

impl<T> Default for PerCaller<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> fmt::Debug for PerCaller<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerCaller").finish_non_exhaustive()
    }
}
