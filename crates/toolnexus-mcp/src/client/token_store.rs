//! Where tokens are kept.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use anyhow::Context as _;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use toolnexus_core::async_trait;
use toolnexus_io::private_file;

const LOCK_POLL: Duration = Duration::from_millis(20);
/// An empty file with this extension stands beside a record that expires, and is dated to that time.
const EXPIRY: &str = "expires";

/// Stores the OAuth tokens of remote servers, so that a sign-in can outlast the process.
///
/// Pass a store to [`McpOptions::token_store`](crate::McpOptions::token_store). [`FileTokenStore`]
/// keeps tokens in files. Implement this trait to use a keyring or a database. Each key is 64 hex
/// digits. A server's tokens have one, derived from its name and URL. An entry with a `clientId`
/// has a second, whose value has no secret and records which issuer that client belongs to. With
/// `oauth.perCaller`, each caller's tokens have a key, and so has each sign-in that is under way.
///
/// # Examples
///
/// A store that keeps each value as JSON text, as you would in a database:
///
/// ```
/// use std::collections::HashMap;
/// use tokio::sync::Mutex;
/// use toolnexus_core::async_trait;
/// use toolnexus_mcp::{Credentials, McpOptions, TokenStore};
///
/// #[derive(Default)]
/// struct Table(Mutex<HashMap<String, String>>);
///
/// #[async_trait]
/// impl TokenStore for Table {
///     async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>> {
///         let rows = self.0.lock().await;
///         Ok(rows.get(key).map(|json| serde_json::from_str(json)).transpose()?)
///     }
///
///     async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()> {
///         self.0.lock().await.insert(key.to_owned(), serde_json::to_string(&credentials)?);
///         Ok(())
///     }
///
///     async fn remove(&self, key: &str) -> anyhow::Result<()> {
///         self.0.lock().await.remove(key);
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let store = Table::default();
/// assert!(store.load("unknown").await?.is_none());
/// let options = McpOptions::new().token_store(store);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait TokenStore: Send + Sync {
    /// Returns the credentials that were last saved under `key`, or `None` if there are none.
    async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>>;

    /// Saves `credentials` under `key`, in place of any earlier ones.
    async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()>;

    /// Like [`save`](Self::save), for a value that is of no use after `lifetime`, such as a sign-in
    /// that is under way. By default it calls `save`.
    ///
    /// Implement it so that abandoned values do not pile up. One that is loaded after its time is
    /// ignored in any case.
    async fn save_expiring(
        &self,
        key: &str,
        credentials: Credentials,
        lifetime: Duration,
    ) -> anyhow::Result<()> {
        let _ = lifetime;
        self.save(key, credentials).await
    }

    /// Removes the credentials under `key`. It must succeed if there are none.
    async fn remove(&self, key: &str) -> anyhow::Result<()>;

    /// Keeps other processes from changing these credentials until the returned guard is dropped.
    /// By default it locks nothing. The sources of one process take turns in any case.
    ///
    /// Implement it if several processes share the store, because a refresh token may be valid for
    /// one use only.
    async fn lock(&self, key: &str) -> anyhow::Result<Box<dyn Send>> {
        let _ = key;
        Ok(Box::new(()))
    }
}

/// The OAuth tokens and the client registration for one server.
///
/// A [`TokenStore`] should treat this as opaque, and store its serialized form. That form has a
/// version, and every later release can read it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub(super) version: Version,
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    pub(super) issuer: Option<String>,
    /// The `WWW-Authenticate` header that led to the issuer.
    pub(super) challenge: Option<String>,
    /// The token response of RFC 6749, section 5.1.
    pub(super) token: Value,
    pub(super) scopes: Vec<String>,
    /// Seconds since the Unix epoch.
    pub(super) received_at: Option<u64>,
    /// Which sign-in of a caller the tokens are from. A refresh keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sign_in: Option<String>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub(super) struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self),
            _ => Err(format!("format version {version} needs a newer toolnexus")),
        }
    }
}

/// A [`TokenStore`] that keeps one JSON file for each server in a folder.
///
/// The files are not encrypted, and on Unix only their owner can read them. Several processes can
/// share the folder.
#[derive(Clone, Debug)]
pub struct FileTokenStore {
    folder: PathBuf,
}

impl FileTokenStore {
    /// Creates a store in `folder`, which may start with `~`. The folder is created on the first
    /// sign-in.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = toolnexus_io::home::expand(folder.into());
        Self { folder }
    }

    async fn with_file<T: Send + 'static>(
        &self,
        name: String,
        work: impl FnOnce(&PathBuf) -> io::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let path = self.folder.join(name);
        let work = move || work(&path).with_context(|| format!("cannot use {}", path.display()));
        tokio::task::spawn_blocking(work).await?
    }
}

#[async_trait]
impl TokenStore for FileTokenStore {
    async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>> {
        self.with_file(format!("{key}.json"), |path| {
            let text = unless_missing(toolnexus_io::text::read_exact(path, 1 << 20))?;
            Ok(text.as_deref().map(serde_json::from_str).transpose()?)
        })
        .await
    }

    async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()> {
        let bytes = serde_json::to_vec_pretty(&credentials)?;
        self.with_file(format!("{key}.json"), move |path| {
            unless_missing(std::fs::remove_file(path.with_extension(EXPIRY)))?;
            private_file::write(path, &bytes)
        })
        .await
    }

    async fn save_expiring(
        &self,
        key: &str,
        credentials: Credentials,
        lifetime: Duration,
    ) -> anyhow::Result<()> {
        let (bytes, folder) = (
            serde_json::to_vec_pretty(&credentials)?,
            self.folder.clone(),
        );
        let end = SystemTime::now().checked_add(lifetime);
        let end = end.context("the lifetime is too long")?;
        self.with_file(format!("{key}.json"), move |path| {
            private_file::create_folder(&folder)?;
            remove_expired(&folder);
            // It gets its name once it has its date, or another process could take it for expired.
            let unfinished = path.with_extension("dating");
            File::create(&unfinished)?.set_modified(end)?;
            std::fs::rename(unfinished, path.with_extension(EXPIRY))?;
            private_file::write(path, &bytes)
        })
        .await
    }

    async fn remove(&self, key: &str) -> anyhow::Result<()> {
        let remove = |path: &PathBuf| remove_record(path);
        self.with_file(format!("{key}.json"), remove).await
    }

    async fn lock(&self, key: &str) -> anyhow::Result<Box<dyn Send>> {
        let folder = self.folder.clone();
        let open = move |path: &PathBuf| {
            private_file::create_folder(&folder)?;
            File::create(path)
        };
        let file = self.with_file(format!("{key}.lock"), open).await?;
        // A thread that waited for the lock could not be cancelled, and would keep the runtime from
        // ending.
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::WouldBlock => tokio::time::sleep(LOCK_POLL).await,
                TryLockError::Error(error) => {
                    return Err(error).with_context(|| {
                        format!("cannot lock a file in {}", self.folder.display())
                    });
                }
            }
        }
        let clean = |path: &PathBuf| {
            private_file::remove_leftovers(path);
            path.parent().into_iter().for_each(remove_expired);
            Ok(())
        };
        self.with_file(format!("{key}.json"), clean).await?;
        Ok(Box::new(file))
    }
}

fn remove_record(path: &Path) -> io::Result<()> {
    for extension in ["json", EXPIRY] {
        unless_missing(std::fs::remove_file(path.with_extension(extension)))?;
    }
    Ok(())
}

fn remove_expired(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, end) = (entry.path(), || entry.metadata()?.modified());
        if path.extension().is_some_and(|it| it == EXPIRY)
            && end().is_ok_and(|end| end <= SystemTime::now())
        {
            drop(remove_record(&path));
        }
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[derive(Default)]
pub(super) struct MemoryTokenStore(Mutex<HashMap<String, (Credentials, Option<Instant>)>>);

#[async_trait]
impl TokenStore for MemoryTokenStore {
    async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>> {
        Ok(self.0.lock().get(key).map(|(it, _)| it.clone()))
    }

    async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()> {
        self.0.lock().insert(key.to_owned(), (credentials, None));
        Ok(())
    }

    async fn save_expiring(
        &self,
        key: &str,
        credentials: Credentials,
        lifetime: Duration,
    ) -> anyhow::Result<()> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        all.retain(|_, (_, end)| end.is_none_or(|end| end > now));
        all.insert(key.to_owned(), (credentials, now.checked_add(lifetime)));
        Ok(())
    }

    async fn remove(&self, key: &str) -> anyhow::Result<()> {
        self.0.lock().remove(key);
        Ok(())
    }
}
