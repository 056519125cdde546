//! Caches what servers list, so that they need not run just to be listed. Every function here blocks.
//!
//! A list is in a file named by the launch's fingerprint. Each entry also has a record, which says
//! how its last start went: it holds the fingerprint of its last list, or one of the words below.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use toolnexus_io::private_file;

use super::catalog::{Catalog, Lists};
use super::launch::Launch;
use super::options::Start;

/// How long a lazy start uses a list. Without a limit, a server that is never called would keep an
/// old list forever.
const MAX_LAZY_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// A file that has not been written for this long is removed.
const MAX_AGE: Duration = Duration::from_secs(90 * 24 * 60 * 60);
const MAX_FILE_SIZE: u64 = 256 << 20;
/// Processes that begin within this time of each other all count as an entry's first start.
const SAME_START: Duration = Duration::from_secs(2);

const LIST_PREFIX: &str = "tools-v1-";
const RECORD_PREFIX: &str = "entry-v1-";
/// The server has been waited for, and has not given a list yet.
const STARTED: &str = "started";
/// Its list quotes a token that is good for one run only.
const UNCACHED: &str = "uncached";

/// What a file holds besides the catalog.
#[derive(Serialize)]
struct Rest {
    lists: Lists,
}

/// Whether clients should be held for a server that has no cached list.
pub(super) struct FirstStart {
    pub(super) is_awaited: bool,
    /// Tells other processes that this start is still going on.
    _lock: Option<File>,
}

/// Reads the cached lists. A file that is missing, too old or broken gives `None`, and the next
/// connection replaces it.
pub(super) fn load(launch: &Launch) -> Option<(Catalog, Lists)> {
    let (folder, options) = (folder(launch)?, &launch.options);
    let is_warm = matches!(options.start, Start::Warm | Start::Cached);
    // Offering elicitation changes few lists, and little, so that of another command will do.
    let exact = [options.elicitation, !options.elicitation].map(|it| launch.fingerprint(it));
    // A warm start soon corrects its list, so the last one of this entry is better than none.
    let last = std::iter::once_with(|| read(&record_path(&folder, launch)).filter(|_| is_warm));
    let last = last
        .flatten()
        .filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
    exact.into_iter().chain(last).find_map(|fingerprint| {
        let path = list_path(&folder, &fingerprint);
        let text = (is_warm || age(&path)? < MAX_LAZY_AGE).then(|| read(&path))??;
        let mut catalog: Catalog = serde_json::from_str(&launch.secrets.restore(text)).ok()?;
        let lists = std::mem::take(&mut catalog.lists);
        Some((catalog, lists))
    })
}

/// Records that a server without a cached list is being waited for.
pub(super) fn begin_first_start(launch: &Launch) -> FirstStart {
    let outcome = |is_awaited, _lock| FirstStart { is_awaited, _lock };
    let Some(folder) = folder(launch) else {
        return outcome(true, None);
    };
    let path = record_path(&folder, launch);
    let is_going_on = || {
        let is_locked = File::open(&path).is_ok_and(|file| file.try_lock_shared().is_err());
        is_locked && age(&path).is_some_and(|age| age < SAME_START)
    };
    let begin = || {
        private_file::create_folder(&folder).ok()?;
        let mut file = File::create(&path).ok()?;
        file.try_lock().ok()?;
        file.write_all(STARTED.as_bytes()).ok().map(|()| file)
    };
    match read(&path).as_deref() {
        Some(STARTED) => outcome(is_going_on(), None),
        Some(UNCACHED) => outcome(true, None),
        _ if path.exists() && !path.is_file() => outcome(true, None),
        _ => outcome(true, begin()),
    }
}

/// Writes the lists to the cache, with a mark in place of each secret. A list may hold one by mere
/// chance: the value of `${LOG_LEVEL}` is a part of the word `information`.
pub(super) fn save(launch: &Launch, catalog: &Catalog, mut lists: Lists) -> io::Result<()> {
    let Some(folder) = folder(launch) else {
        return Ok(());
    };
    let redact = |json: &str| launch.secrets.redact(json);
    let record = |state: &str| match launch.entry.is_some() || launch.options.start == Start::Warm {
        true => private_file::write_unsynced(&record_path(&folder, launch), state.as_bytes()),
        false => Ok(()),
    };
    let catalog = serde_json::to_string(catalog)?;
    lists.retain(|_, items| serde_json::to_string(items).is_ok_and(|it| redact(&it).is_some()));
    let rest = serde_json::to_string(&Rest { lists })?;
    let both = format!("{},{}", &catalog[..catalog.len() - 1], &rest[1..]);
    let Some(both) = redact(&both) else {
        forget(launch);
        record(UNCACHED)?;
        return Err(io::Error::other("it quotes an access token"));
    };

    let fingerprint = launch.fingerprint(launch.options.elicitation);
    let path = list_path(&folder, &fingerprint);
    if !path.exists() {
        remove_old_files(&folder);
    }
    // If the list cannot be written, the entry must be waited for again.
    private_file::write_unsynced(&path, both.as_bytes()).inspect_err(|_| forget(launch))?;
    record(&fingerprint)
}

/// Removes what is cached for a server.
pub(super) fn forget(launch: &Launch) {
    if let Some(folder) = folder(launch) {
        let lists = [false, true].map(|it| list_path(&folder, &launch.fingerprint(it)));
        for path in lists.into_iter().chain([record_path(&folder, launch)]) {
            drop(fs::remove_file(path));
        }
    }
}

fn remove_old_files(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_ours = |prefix: &&str| name.to_string_lossy().starts_with(prefix);
        if [LIST_PREFIX, RECORD_PREFIX].iter().any(is_ours)
            && age(&entry.path()).is_some_and(|age| age > MAX_AGE)
        {
            drop(fs::remove_file(entry.path()));
        }
    }
}

fn read(path: &Path) -> Option<String> {
    // Opening a pipe might never end.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    io::read_to_string(file.take(MAX_FILE_SIZE)).ok()
}

fn age(path: &Path) -> Option<Duration> {
    let modified = path.metadata().ok()?.modified().ok()?;
    Some(modified.elapsed().unwrap_or_default())
}

fn list_path(folder: &Path, fingerprint: &str) -> PathBuf {
    folder.join(format!("{LIST_PREFIX}{fingerprint}.json"))
}

fn record_path(folder: &Path, launch: &Launch) -> PathBuf {
    folder.join(format!("{RECORD_PREFIX}{}", launch.entry_digest()))
}

fn folder(launch: &Launch) -> Option<PathBuf> {
    // With a `Credentials` provider nothing is cached. The list may depend on the credentials, and
    // they cannot be made a part of the file's name.
    let folder = launch.options.cache_dir.as_ref();
    let folder = folder.filter(|_| launch.http.credentials.is_none())?;
    Some(toolnexus_io::home::expand(folder))
}
