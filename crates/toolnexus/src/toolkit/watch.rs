//! Follows the files that a toolkit was built from.
//!
//! It looks at them twice a second. Events from the system would miss a file that an editor
//! replaces, a folder that is yet to be made, and whatever is behind a link.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Weak;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Owner;
use crate::wiring::Wiring;

const INTERVAL: Duration = Duration::from_millis(500);
/// With many skills, looking takes a while. It gets at most this share of the time: a fiftieth.
const REST_PER_LOOK: u32 = 50;

/// Numbers that change when the files do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamps {
    scopes: u64,
    sources: (u64, u64),
}

impl Stamps {
    pub(crate) async fn take(wiring: &Wiring, scope_files: impl Iterator<Item = &PathBuf>) -> Self {
        Self {
            scopes: stamp(scope_files.cloned().collect()).await,
            sources: (stamp(wiring.files()).await, wiring.skills_stamp().await),
        }
    }
}

async fn stamp(files: Vec<PathBuf>) -> u64 {
    let look = move || {
        let mut hasher = DefaultHasher::new();
        for file in files {
            // A pipe is touched when it is written, and cannot be read again.
            let found = toolnexus_io::home::expand(file)
                .metadata()
                .ok()
                .filter(|found| found.is_file());
            found
                .map(|found| (found.len(), found.modified().ok(), found.created().ok()))
                .hash(&mut hasher);
        }
        hasher.finish()
    };
    tokio::task::spawn_blocking(look).await.unwrap_or_default()
}

pub(super) async fn run(owner: Weak<Owner>, mut last: Stamps) {
    let mut rest = INTERVAL;
    loop {
        sleep(rest).await;
        // It holds no more than it must, or the last clone's drop would not end the children.
        let parts = owner.upgrade().map(|owner| {
            (
                owner.wiring.clone(),
                owner.shared.board.files.clone(),
                owner.shared.roster.closed.is_cancelled(),
            )
        });
        let Some((wiring, files, false)) = parts else {
            return;
        };
        let began = Instant::now();
        let now = Stamps::take(&wiring, files.values()).await;
        rest = INTERVAL.max(began.elapsed() * REST_PER_LOOK);
        let Some(owner) = owner.upgrade() else { return };
        if now.scopes != last.scopes {
            owner.shared.board.read_files().await;
        }
        if now.sources != last.sources {
            // A failure is in the report.
            drop(owner.rewire().await);
        }
        last = now;
    }
}
