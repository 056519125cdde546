//! One server's record in the user's [`TokenStore`], and the lock that each change of it holds.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context as _;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::client::launch::Launch;
use crate::client::token_refreshes::Unsaved;
use crate::client::token_store::{Credentials, TokenStore};

/// Longer than the two requests of a slow refresh take.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(75);

/// The lock of each key in this process. A store need not lock anything, and two sources may
/// share its data without sharing the store.
static LOCKS: Mutex<BTreeMap<String, Weak<AsyncMutex<()>>>> = Mutex::new(BTreeMap::new());

pub(super) struct Record {
    pub(super) launch: Arc<Launch>,
    pub(super) key: String,
}

/// Keeps other tasks and processes from changing the record.
pub(super) struct RecordLock {
    _in_store: Box<dyn Send>,
    _in_process: OwnedMutexGuard<()>,
}

/// The newest tokens that this process knows of.
pub(super) struct Loaded {
    pub(super) credentials: Credentials,
    /// The token response in the store, if that is an older one because a save has failed.
    pub(super) outdated: Option<Value>,
}

impl Record {
    fn store(&self) -> &dyn TokenStore {
        &*self.launch.options.token_store
    }

    pub(super) async fn load(&self) -> anyhow::Result<Option<Loaded>> {
        let stored = self.store().load(&self.key).await;
        let Some(stored) = stored.context("the stored sign-in cannot be read")? else {
            return Ok(None);
        };
        let loaded = match self.launch.refreshes.unsaved.lock().get(&self.key) {
            Some(unsaved) if unsaved.replaces == stored.token => Loaded {
                credentials: unsaved.credentials.clone(),
                outdated: Some(stored.token),
            },
            _ => Loaded {
                credentials: stored,
                outdated: None,
            },
        };
        Ok(Some(loaded))
    }

    pub(super) async fn lock(&self) -> anyhow::Result<RecordLock> {
        let in_process = {
            let mut locks = LOCKS.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks
                .get(&self.key)
                .and_then(Weak::upgrade)
                .unwrap_or_default();
            locks.insert(self.key.clone(), Arc::downgrade(&lock));
            lock
        };
        let lock = async {
            let _in_process = in_process.lock_owned().await;
            let _in_store = self.store().lock(&self.key).await?;
            Ok(RecordLock {
                _in_store,
                _in_process,
            })
        };
        let locked = tokio::time::timeout(MAX_LOCK_WAIT, lock).await;
        locked.context("another process keeps the stored sign-in locked")?
    }

    pub(super) async fn save(
        &self,
        _: &mut RecordLock,
        credentials: Credentials,
    ) -> anyhow::Result<()> {
        self.store().save(&self.key, credentials).await?;
        self.launch.refreshes.unsaved.lock().remove(&self.key);
        Ok(())
    }

    /// Saves refreshed tokens. If the store fails they are kept in memory, because the refresh
    /// token in the store may be used up.
    pub(super) async fn replace(
        &self,
        lock: &mut RecordLock,
        old: Loaded,
        credentials: Credentials,
    ) {
        let Err(error) = self.save(lock, credentials.clone()).await else {
            return;
        };
        if old.outdated.is_none() {
            let cause = self.launch.secrets.hide(format!("{error:#}"));
            let server = &self.launch.server;
            tracing::warn!(server, "the refreshed tokens are only in memory: {cause}");
        }
        let replaces = old.outdated.unwrap_or(old.credentials.token);
        let unsaved = Unsaved {
            replaces,
            credentials,
        };
        let mut all = self.launch.refreshes.unsaved.lock();
        all.insert(self.key.clone(), unsaved);
    }

    pub(super) async fn remove(&self, _: &mut RecordLock) -> anyhow::Result<()> {
        self.store().remove(&self.key).await?;
        self.launch.refreshes.unsaved.lock().remove(&self.key);
        Ok(())
    }
}
