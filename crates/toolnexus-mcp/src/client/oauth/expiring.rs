//! Short-lived values in the user's [`TokenStore`], which every replica can read.

use std::marker::PhantomData;
use std::time::Duration;

use anyhow::Context as _;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::token_endpoint::now;
use crate::client::digest::digest;
use crate::client::token_store::{Credentials, TokenStore, Version};

const STORE_TIMEOUT: Duration = Duration::from_secs(10);

/// The place of one value.
pub(super) struct Expiring<'a, T> {
    store: &'a dyn TokenStore,
    key: String,
    value: PhantomData<fn() -> T>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Dated<T> {
    pub(super) value: T,
    /// Seconds since the Unix epoch.
    pub(super) expires_at: u64,
}

impl<'a, T: Serialize + DeserializeOwned> Expiring<'a, T> {
    pub(super) fn new(store: &'a dyn TokenStore, identity: &Value) -> Self {
        Self {
            store,
            key: digest(identity),
            value: PhantomData,
        }
    }

    /// A store need not remove what has expired, so that is checked here.
    pub(super) async fn load(&self) -> anyhow::Result<Option<Dated<T>>> {
        let Some(stored) = in_time(self.store.load(&self.key)).await? else {
            return Ok(None);
        };
        // One from a release that wrote it in another form is as good as expired.
        let dated = serde_json::from_value::<Dated<T>>(stored.token).ok();
        Ok(dated.filter(|it| it.expires_at > now()))
    }

    pub(super) async fn save(&self, value: &T, expires_at: u64) -> anyhow::Result<()> {
        let record = Credentials {
            version: Version,
            client_id: String::new(),
            client_secret: None,
            issuer: None,
            challenge: None,
            token: serde_json::to_value(Dated { value, expires_at })?,
            scopes: Vec::new(),
            received_at: None,
            sign_in: None,
        };
        let lifetime = Duration::from_secs(expires_at.saturating_sub(now()).max(1));
        in_time(self.store.save_expiring(&self.key, record, lifetime)).await
    }

    pub(super) async fn remove(&self) -> anyhow::Result<()> {
        in_time(self.store.remove(&self.key)).await
    }
}

/// Marks an error as that of the store.
#[derive(Debug)]
pub(in crate::client) struct StoreFailed;

impl std::fmt::Display for StoreFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the token store has failed")
    }
}

/// Awaits one request to the store. A caller's list waits for it, so it must not hang.
pub(super) async fn in_time<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let outcome = tokio::time::timeout(STORE_TIMEOUT, work).await;
    let outcome = outcome.with_context(|| format!("no answer within {STORE_TIMEOUT:?}"));
    outcome.and_then(|outcome| outcome).context(StoreFailed)
}
