//! Follows the scope files and the configs. Each source follows the files that it reads itself.
//!
//! Files are polled. Events from the system would miss a file that an editor replaces, a folder
//! that is yet to be made, and whatever is behind a link.

use std::path::PathBuf;
use std::sync::Weak;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolnexus_io::{home, stamp};

use super::Shared;
use super::progress::watch_pause;

/// The watched files, and the state in which they were last seen.
pub(crate) struct Watched {
    scopes: Files,
    configs: Files,
}

struct Files {
    paths: Vec<PathBuf>,
    stamp: u64,
}

impl Files {
    async fn new(paths: Vec<PathBuf>) -> Self {
        let mut files = Self { paths, stamp: 0 };
        files.have_changed().await;
        files
    }

    async fn have_changed(&mut self) -> bool {
        let paths = self.paths.clone().into_iter().map(home::expand);
        let now = tokio::task::spawn_blocking(|| stamp::of(paths)).await;
        now.is_ok_and(|now| std::mem::replace(&mut self.stamp, now) != now)
    }
}

impl Watched {
    /// Records the state of the files. Call it before they are read, so that no change in between
    /// is missed.
    pub(crate) async fn new(scopes: Vec<PathBuf>, configs: Vec<PathBuf>) -> Self {
        Self {
            scopes: Files::new(scopes).await,
            configs: Files::new(configs).await,
        }
    }

    /// Polls the files until the toolkit is closed or dropped. It holds only a weak reference
    /// between polls, so it does not keep the toolkit alive.
    pub(super) async fn follow(mut self, toolkit: Weak<Shared>) {
        let (mut took, mut configs_failed) = (Duration::ZERO, false);
        loop {
            sleep(watch_pause(took)).await;
            let began = Instant::now();
            let scopes_changed = self.scopes.have_changed().await;
            let configs_changed = self.configs.have_changed().await;
            let Some(shared) = toolkit.upgrade().filter(|it| !it.closed.is_cancelled()) else {
                return;
            };
            // A file that could not be read is tried again, since the cause may lie elsewhere, as
            // when descriptors are used up. Each failure is in the report.
            if scopes_changed || !shared.rules.broken.lock().is_empty() {
                shared.rules.read_files().await;
            }
            if configs_changed || configs_failed {
                configs_failed = shared.read_configs().await.is_err();
            }
            took = match scopes_changed || configs_changed {
                true => Duration::ZERO,
                false => began.elapsed(),
            };
        }
    }
}
