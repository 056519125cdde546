//! What a source has loaded. It loads on first use, and a failed reload keeps the last good value.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{Error, Status};

/// The value that a source last loaded, and how its last attempt went.
pub struct Loader<T> {
    state: Mutex<State<T>>,
    /// Held during a load, so that those who need the value at the same time share one load.
    loading: tokio::sync::Mutex<()>,
}

struct State<T> {
    value: Option<Arc<T>>,
    failure: Option<String>,
}

impl<T> Loader<T> {
    /// The value, if a load has ever succeeded.
    pub fn get(&self) -> Option<Arc<T>> {
        self.state.lock().value.clone()
    }

    /// The value. It awaits `load` only if there is none yet.
    pub async fn get_or_load(
        &self,
        load: impl Future<Output = Result<T, Error>>,
    ) -> Result<Arc<T>, Error> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let _loading = self.loading.lock().await;
        match self.get() {
            Some(value) => Ok(value),
            None => self.store(load.await),
        }
    }

    /// Replaces the value with what `load` gives. If that fails, the value stays.
    pub async fn reload(&self, load: impl Future<Output = Result<T, Error>>) -> Result<(), Error> {
        let _loading = self.loading.lock().await;
        self.store(load.await).map(drop)
    }

    /// The status for the source's report.
    pub fn status(&self) -> Status {
        let state = self.state.lock();
        match (&state.failure, &state.value) {
            (Some(failure), _) => Status::Failed(failure.clone()),
            (None, Some(_)) => Status::Ready,
            (None, None) => Status::Connecting,
        }
    }

    fn store(&self, loaded: Result<T, Error>) -> Result<Arc<T>, Error> {
        let mut state = self.state.lock();
        state.failure = loaded.as_ref().err().map(Error::to_string);
        Ok(Arc::clone(state.value.insert(Arc::new(loaded?))))
    }
}

impl<T> Default for Loader<T> {
    fn default() -> Self {
        let (value, failure) = (None, None);
        Self {
            state: Mutex::new(State { value, failure }),
            loading: tokio::sync::Mutex::default(),
        }
    }
}

impl<T> fmt::Debug for Loader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Loader").field(&self.status()).finish()
    }
}
