//! What replicas share through Redis or Valkey: encrypted values, locks and the counts of calls.

mod cipher;
mod connection;
mod lease;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::cmd;
use toolnexus_core::{Error, ErrorKind};

use self::cipher::Cipher;
use self::connection::Connection;
use self::lease::Lease;
use crate::limits::{Exceeded, Quota};
use crate::token::TokenHash;

const LOCK_POLL: Duration = Duration::from_millis(25);
const MAX_VALUE: usize = 1 << 20;

/// A Redis or Valkey server that the replicas of a gateway share. It is cheap to clone.
///
/// Give it to [`AccessConfig::store`](crate::AccessConfig::store) for limits, and to the
/// `RedisTokenStore` of the `toolnexus` crate for sign-ins and tokens. It connects on first use, and again after
/// each failure. While it is down, each method fails with [`Unreachable`](ErrorKind::Unreachable).
///
/// Values are encrypted with AES-256-GCM, and each is bound to its name. Whoever can write to the
/// server can delete one, but cannot read it or move it to another caller.
///
/// ```no_run
/// use toolnexus_access::{Access, AccessConfig, RedisStore};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let store = RedisStore::new("redis://127.0.0.1:6379", &std::env::var("STORE_KEY")?)?;
/// let access = Access::open(AccessConfig::new("access.toml").store(store)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore {
    connection: Arc<Connection>,
    cipher: Arc<Cipher>,
}

/// Keeps every other holder of one [lock](RedisStore::lock) out until it is dropped.
pub struct RedisLock {
    _lease: Lease,
}

impl RedisStore {
    /// Creates a store for a `redis://` or `rediss://` URL, which may have a user, a password and a
    /// database number. `key` is a random secret of at least 32 characters, the same in each replica.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig) if the URL is not valid or the key is too short.
    pub fn new(url: &str, key: &str) -> Result<Self, Error> {
        Ok(Self {
            connection: Arc::new(Connection::new(url)?),
            cipher: Arc::new(Cipher::new(key)?),
        })
    }

    /// Checks that the server can be reached, and that no replica has used it with another key.
    ///
    /// # Errors
    ///
    /// [`Unreachable`](ErrorKind::Unreachable), or [`InvalidConfig`](ErrorKind::InvalidConfig) for
    /// another key.
    pub async fn check(&self) -> Result<(), Error> {
        const NAME: &str = "key-check";
        let mut set = cmd("SET");
        set.arg(key("value", NAME))
            .arg(self.cipher.encrypt(NAME, b"")?);
        self.connection.run::<()>(set.arg("NX")).await?;
        self.get(NAME).await.map(drop)
    }

    /// Returns the value of this name. One that another key has encrypted is an error, and never
    /// counts as missing.
    pub async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let mut get = cmd("GET");
        let stored: Option<Vec<u8>> = self.connection.run(get.arg(key("value", name))).await?;
        let decrypt = |stored| self.cipher.decrypt(name, stored);
        stored.map(decrypt).transpose()
    }

    /// Stores a value of at most 1 MiB, for good or until its `lifetime` has passed.
    pub async fn set(
        &self,
        name: &str,
        value: &[u8],
        lifetime: Option<Duration>,
    ) -> Result<(), Error> {
        if value.len() > MAX_VALUE {
            let message = format!("a value for the store is over {} MiB", MAX_VALUE >> 20);
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let mut set = cmd("SET");
        set.arg(key("value", name))
            .arg(self.cipher.encrypt(name, value)?);
        if let Some(lifetime) = lifetime {
            set.arg("PX")
                .arg(lifetime.as_millis().clamp(1, 1 << 50) as u64);
        }
        self.connection.run(&set).await
    }

    /// Removes a value, if there is one.
    pub async fn remove(&self, name: &str) -> Result<(), Error> {
        let mut delete = cmd("DEL");
        self.connection.run(delete.arg(key("value", name))).await
    }

    /// Waits until nobody else holds the lock of this name, and takes it. If its holder dies, it is
    /// free again after 15 seconds.
    pub async fn lock(&self, name: &str) -> Result<RedisLock, Error> {
        let limits = crate::role::Limits {
            per_minute: None,
            in_flight: Some(1),
        };
        loop {
            match Lease::take(&self.connection, key("lock", name), limits).await? {
                Ok(lease) => return Ok(RedisLock { _lease: lease }),
                Err(_) => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }

    /// Counts a call. A store that is down refuses none.
    pub(crate) async fn admit(&self, quota: &Quota) -> Result<Option<Lease>, Exceeded> {
        if self.failure().is_some() {
            return Ok(None);
        }
        let key = key("calls", &TokenHash::of(&quota.key).to_hex());
        let taken = Lease::take(&self.connection, key, quota.limits).await;
        taken.ok().transpose()
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.connection.failure()
    }
}

fn key(kind: &str, name: &str) -> String {
    format!("toolnexus:{kind}:{name}")
}

fn failed(what: &str) -> Error {
    Error::new(ErrorKind::Other, format!("the store cannot {what}"))
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = &self.connection.address;
        f.debug_tuple("RedisStore").field(address).finish()
    }
}

impl fmt::Debug for RedisLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisLock").finish_non_exhaustive()
    }
}
