//! Caches catalogs on disk, so that a server need not run just to be listed. Every function here
//! blocks.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use toolnexus_io::private_file;

use super::catalog::Catalog;
use super::launch::Launch;

/// How long a cached list is used. Without a limit, a server that is never called would keep an old
/// list forever.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// Reads the cached catalog. A file that is missing, too old or broken gives `None`, and the next
/// connection replaces it.
pub(super) fn load(launch: &Launch) -> Option<Catalog> {
    let path = path(launch)?;
    let age = path
        .metadata()
        .ok()?
        .modified()
        .ok()?
        .elapsed()
        .unwrap_or_default();
    let bytes = (age < MAX_AGE).then(|| std::fs::read(path).ok())??;
    serde_json::from_slice(&bytes).ok()
}

/// Writes the catalog to the cache, unless it contains a secret.
pub(super) fn save(launch: &Launch, catalog: &Catalog) -> io::Result<()> {
    let Some(path) = path(launch) else {
        return Ok(());
    };
    let text = serde_json::to_string(catalog)?;
    if launch.secrets.hide(text.as_str()) != text {
        return Err(io::Error::other("it quotes a secret"));
    }
    private_file::write(&path, text.as_bytes())
}

/// Removes the cached catalog, if there is one.
pub(super) fn forget(launch: &Launch) {
    drop(path(launch).map(std::fs::remove_file));
}

fn path(launch: &Launch) -> Option<PathBuf> {
    // With a `Credentials` provider nothing is cached. The list may depend on the credentials, and
    // they cannot be made a part of the file's name.
    if launch.http.credentials.is_some() {
        return None;
    }
    let folder = toolnexus_io::home::expand(launch.options.cache_dir.as_ref()?);
    Some(folder.join(format!("tools-v1-{}.json", launch.fingerprint())))
}
