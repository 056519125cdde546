//! Where tokens are kept.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::{fmt, io};

use anyhow::Context as _;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolnexus_core::async_trait;
use toolnexus_io::private_file;

/// Keeps the OAuth credentials of remote servers: in files, a keyring or a database.
///
/// A key is 64 hex digits that stand for a server's name and URL.
#[async_trait]
pub trait TokenStore: Send + Sync {
    /// What was last saved under `key`.
    async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>>;

    /// Replaces what is under `key`.
    async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()>;

    /// Removes what is under `key`, if anything is.
    async fn remove(&self, key: &str) -> anyhow::Result<()>;

    /// Keeps other processes from refreshing these credentials until the value is dropped.
    /// A refresh token may be good for one use only. By default it locks nothing.
    async fn lock(&self, key: &str) -> anyhow::Result<Box<dyn Send>> {
        let _ = key;
        Ok(Box::new(()))
    }
}

/// One server's tokens and client registration. Store it as it serializes: that form has a
/// version, and every later release reads it.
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

/// One JSON file for each server, in a folder. Only their owner can read them.
#[derive(Clone, Debug)]
pub struct FileTokenStore {
    folder: PathBuf,
}

impl FileTokenStore {
    /// A store in this folder, which is created on the first sign-in.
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
            private_file::write(path, &bytes)
        })
        .await
    }

    async fn remove(&self, key: &str) -> anyhow::Result<()> {
        let remove = |path: &PathBuf| unless_missing(std::fs::remove_file(path)).map(drop);
        self.with_file(format!("{key}.json"), remove).await
    }

    async fn lock(&self, key: &str) -> anyhow::Result<Box<dyn Send>> {
        let folder = self.folder.clone();
        self.with_file(format!("{key}.lock"), move |path| {
            private_file::create_folder(&folder)?;
            let file = File::create(path)?;
            file.lock()?;
            Ok(Box::new(file) as _)
        })
        .await
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[derive(Default)]
pub(super) struct MemoryTokenStore(Mutex<HashMap<String, Credentials>>);

#[async_trait]
impl TokenStore for MemoryTokenStore {
    async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>> {
        Ok(self.0.lock().get(key).cloned())
    }

    async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()> {
        self.0.lock().insert(key.to_owned(), credentials);
        Ok(())
    }

    async fn remove(&self, key: &str) -> anyhow::Result<()> {
        self.0.lock().remove(key);
        Ok(())
    }
}
