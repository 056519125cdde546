//! Keeps the tokens of MCP servers in the store that replicas share.

use std::time::Duration;

use toolnexus_access::RedisStore;
use toolnexus_core::async_trait;
use toolnexus_mcp::{Credentials, TokenStore};

/// A [`TokenStore`] in Redis or Valkey, through which replicas share sign-ins and tokens.
///
/// ```no_run
/// use toolnexus::access::RedisStore;
/// use toolnexus::{RedisTokenStore, Toolkit};
///
/// # fn main() -> anyhow::Result<()> {
/// let store = RedisStore::new("redis://127.0.0.1:6379", &std::env::var("STORE_KEY")?)?;
/// let builder = Toolkit::builder().mcp_options(|it| it.token_store(RedisTokenStore::new(store)));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct RedisTokenStore(RedisStore);

impl RedisTokenStore {
    /// Keeps tokens in `store`, which encrypts them.
    pub fn new(store: RedisStore) -> Self {
        Self(store)
    }
}

#[async_trait]
impl TokenStore for RedisTokenStore {
    async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>> {
        let json = self.0.get(key).await?;
        Ok(json.as_deref().map(serde_json::from_slice).transpose()?)
    }

    async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()> {
        let json = serde_json::to_vec(&credentials)?;
        Ok(self.0.set(key, &json, None).await?)
    }

    async fn save_expiring(
        &self,
        key: &str,
        credentials: Credentials,
        lifetime: Duration,
    ) -> anyhow::Result<()> {
        let json = serde_json::to_vec(&credentials)?;
        Ok(self.0.set(key, &json, Some(lifetime)).await?)
    }

    async fn remove(&self, key: &str) -> anyhow::Result<()> {
        Ok(self.0.remove(key).await?)
    }

    async fn lock(&self, key: &str) -> anyhow::Result<Box<dyn Send>> {
        Ok(Box::new(self.0.lock(key).await?))
    }
}
