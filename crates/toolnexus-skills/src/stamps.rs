//! Tells that skill folders are unchanged from the times of their files, so that a check need not
//! read every skill again.

use std::collections::HashSet;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::discovery::{Visited, is_skill_file};

/// How many of the skills' own files and folders one check looks at. That takes about 5 ms.
const PER_CHECK: usize = 2500;
/// How far a file's time may lag behind the clock, and how far if it has only whole seconds.
const TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

/// The state of what one scan has visited. All of its methods block.
#[derive(Debug)]
pub(crate) struct Stamps {
    /// The folders that belong to no skill. A new skill changes one of them, so each check has all.
    outer: Vec<Stamp>,
    /// Everything else, of which each check has the next part.
    inner: Vec<Stamp>,
    next: usize,
}

#[derive(Debug)]
struct Stamp {
    path: PathBuf,
    /// It is `None` if the scan may have missed a change, so that the next check scans again.
    state: Option<u64>,
}

impl Stamps {
    /// Takes the stamps after a scan that `began` at this time.
    pub(crate) fn take(visited: Visited, began: SystemTime) -> Self {
        let skills = visited.others.iter().filter(|path| is_skill_file(path));
        let skills: HashSet<&Path> = skills.filter_map(|file| file.parent()).collect();
        let is_outer = |folder: &PathBuf| !folder.ancestors().any(|it| skills.contains(it));
        let (outer, inner): (Vec<_>, Vec<_>) = visited.folders.into_iter().partition(is_outer);
        let stamp = |path: PathBuf| {
            let metadata = path.metadata().ok();
            let is_settled = !metadata.as_ref().is_some_and(|it| is_recent(it, began));
            let state = is_settled.then(|| state(metadata));
            Stamp { path, state }
        };
        let (outer, inner) = (outer.into_iter(), inner.into_iter());
        Self {
            outer: outer.chain(visited.roots).map(stamp).collect(),
            inner: inner.chain(visited.others).map(stamp).collect(),
            next: 0,
        }
    }

    /// Returns whether anything that this check looks at may have changed.
    pub(crate) fn check(&mut self) -> bool {
        let (start, count) = (self.next, self.inner.len().min(PER_CHECK));
        self.next = (start + count).checked_rem(self.inner.len()).unwrap_or(0);
        let turn = self.inner[start..].iter().chain(&self.inner).take(count);
        (self.outer.iter().chain(turn)).any(|it| it.state != Some(state(it.path.metadata().ok())))
    }
}

/// Whether a file changed so close to the scan that a further change could leave its time the same.
fn is_recent(metadata: &Metadata, began: SystemTime) -> bool {
    let Some(changed) = changed(metadata) else {
        return true;
    };
    let tick = match changed.subsec_nanos() {
        0 => COARSE_TICK,
        _ => TICK,
    };
    let since_epoch = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).ok();
    let (began, now) = (since_epoch(began), since_epoch(SystemTime::now()));
    began <= Some(changed.saturating_add(tick)) && Some(changed.saturating_sub(tick)) <= now
}

/// When a file last changed. On Unix this counts its permissions too, and a copy cannot set it back.
fn changed(metadata: &Metadata) -> Option<Duration> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let seconds = Duration::from_secs(metadata.ctime().try_into().ok()?);
        seconds.checked_add(Duration::from_nanos(metadata.ctime_nsec().try_into().ok()?))
    }
    #[cfg(not(unix))]
    (metadata
        .modified()
        .ok()?
        .duration_since(SystemTime::UNIX_EPOCH))
    .ok()
}

fn state(metadata: Option<Metadata>) -> u64 {
    let mut hasher = DefaultHasher::new();
    let state = metadata.map(|it| (it.len(), changed(&it), it.created().ok()));
    state.hash(&mut hasher);
    hasher.finish()
}
