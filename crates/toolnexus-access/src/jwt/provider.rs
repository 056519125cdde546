//! Keeps an identity provider's keys up to date, without letting bad tokens flood it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use toolnexus_core::{Error, ErrorKind};
use toolnexus_io::http::{Http, HttpOptions};

use super::keys::Keys;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// A key that the provider has withdrawn is accepted for at most this long.
const REFRESH_AFTER: Duration = Duration::from_secs(5 * 60);
/// How long keys are trusted while the provider cannot be reached.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// Tokens with unknown keys may cause a few fetches at once, and then one in each interval.
const FETCH_INTERVAL: Duration = Duration::from_secs(5);
const BURST: u32 = 3;
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Provider {
    issuer: String,
    http: Http,
    state: Mutex<State>,
    /// Held during a fetch. It has the time at which a whole burst is allowed again.
    fetching: tokio::sync::Mutex<Instant>,
}

#[derive(Default)]
struct State {
    /// The `Arc` stays the same for as long as the provider lists the same keys.
    keys: Option<(Arc<Keys>, Instant)>,
    /// Why the last fetch failed, and when.
    failure: Option<(Error, Instant)>,
    fetches: u64,
}

impl Provider {
    pub(super) fn new(issuer: String, http: &HttpOptions) -> Self {
        Self {
            issuer,
            http: Http::new(http).within_origin(),
            state: Mutex::default(),
            fetching: tokio::sync::Mutex::new(Instant::now()),
        }
    }

    pub(crate) fn keys(&self) -> Option<Arc<Keys>> {
        let (keys, fetched) = self.state.lock().keys.clone()?;
        (fetched.elapsed() < MAX_AGE).then_some(keys)
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        Some(self.state.lock().failure.clone()?.0)
    }

    /// The provider's latest keys, fetched again unless that has been done too often.
    pub(super) async fn newer_than(&self, known: Option<&Arc<Keys>>) -> Result<Arc<Keys>, Error> {
        let fetches = self.state.lock().fetches;
        let mut rested_at = self.fetching.lock().await;
        let is_due = {
            let state = self.state.lock();
            let current = state.keys.as_ref().map(|(keys, _)| Arc::as_ptr(keys));
            match &state.failure {
                // Another request has fetched them while this one waited.
                _ if state.fetches != fetches => false,
                Some((_, failed)) => failed.elapsed() >= RETRY_AFTER,
                None if known.is_none() => true,
                None if current != known.map(Arc::as_ptr) => false,
                None => *rested_at <= Instant::now() + FETCH_INTERVAL * (BURST - 1),
            }
        };
        if is_due {
            *rested_at = (*rested_at).max(Instant::now()) + FETCH_INTERVAL;
            *rested_at = (*rested_at).min(Instant::now() + FETCH_INTERVAL * BURST);
            self.fetch().await;
        }
        let none = || Error::new(ErrorKind::Unreachable, "the issuer's keys are not known");
        self.failure()
            .map_or_else(|| self.keys().ok_or_else(none), Err)
    }

    /// Fetches the keys if there are none, or if they are old.
    pub(crate) async fn refresh(&self) {
        let _fetching = self.fetching.lock().await;
        let is_due = match &*self.state.lock() {
            State {
                failure: Some((_, failed)),
                ..
            } => failed.elapsed() >= FETCH_INTERVAL,
            State { keys, .. } => keys
                .as_ref()
                .is_none_or(|it| it.1.elapsed() >= REFRESH_AFTER),
        };
        if is_due {
            self.fetch().await;
        }
    }

    async fn fetch(&self) {
        let fetched = timeout(FETCH_TIMEOUT, Keys::fetch(&self.http, &self.issuer)).await;
        let fetched = fetched.unwrap_or_else(|_| Err(anyhow!("it took over {FETCH_TIMEOUT:?}")));
        let mut state = self.state.lock();
        state.fetches += 1;
        match fetched {
            Ok(keys) => {
                let known = state.keys.take().filter(|(it, _)| it.is_same_as(&keys));
                let keys = known.map_or_else(|| Arc::new(keys), |(known, _)| known);
                (state.keys, state.failure) = (Some((keys, Instant::now())), None);
            }
            Err(error) => {
                let message = format!("the keys of {} cannot be fetched: {error:#}", self.issuer);
                if state.failure.is_none() {
                    tracing::warn!("{message}");
                }
                state.failure = Some((Error::new(ErrorKind::Unreachable, message), Instant::now()));
            }
        }
    }
}
