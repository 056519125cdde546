//! The task that loads a source, and loads it again whenever there is a reason to.

use std::future::pending;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};
use toolnexus_core::{CancellationToken, Changes, Error, ErrorKind, Guards, ToolSource};
use toolnexus_io::backoff;

use super::Shared;
use super::managed::{ManagedSource, NewSource};
use super::progress::{Progress, Version, watch_pause};
use super::task::OwnedTask;

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// How long a new server waits for the calls of an old one. After that both run side by side. If the
/// old one holds a port or a lock, the new one fails and is tried again.
const MAX_HANDOVER_WAIT: Duration = Duration::from_secs(1);
/// The pause between checks of one caller's own server. There may be a thousand of those, and each
/// list of that caller checks it anyway.
const CALLER_SERVER_PAUSE: Duration = Duration::from_secs(5);

/// What a source's task needs from the toolkit, and from the change that starts it.
#[derive(Clone)]
pub(super) struct Start {
    pub(super) toolkit: Weak<Shared>,
    pub(super) guards: Guards,
    pub(super) version: Arc<Version>,
    pub(super) runtime: Handle,
    pub(super) watches: bool,
    /// Cancelling it gives up the first load.
    pub(super) cancel_signal: CancellationToken,
    /// The sources that must have closed before a server may start.
    pub(super) closing: Vec<Arc<ManagedSource>>,
}

/// A source together with its task. Dropping it drops both, which kills any child process.
pub(crate) struct RunningSource {
    source: Arc<ManagedSource>,
    _task: OwnedTask,
}

impl Deref for RunningSource {
    type Target = Arc<ManagedSource>;

    fn deref(&self) -> &Self::Target {
        &self.source
    }
}

impl RunningSource {
    pub(super) fn start(
        new: NewSource,
        predecessor: Option<Arc<ManagedSource>>,
        start: Start,
    ) -> Arc<Self> {
        Self::spawn(
            ManagedSource::new(new, predecessor, &start.guards, &start.toolkit),
            start,
        )
    }

    /// Starts `own`, which is what one caller sees of this source.
    pub(super) fn start_for_caller(&self, own: Arc<dyn ToolSource>, mut start: Start) -> Arc<Self> {
        // A caller's own server is checked when that caller lists, so that an idle one costs nothing.
        start.watches &= !self.policy.is_server();
        Self::spawn(self.for_caller(own), start)
    }

    fn spawn(source: ManagedSource, start: Start) -> Arc<Self> {
        let source = Arc::new(source);
        let runtime = Handle::try_current().unwrap_or_else(|_| start.runtime.clone());
        let followed = Arc::clone(&source);
        let task = OwnedTask::spawn(&runtime, async move {
            let follow = follow(&followed, start);
            followed.until_removed(follow).await;
            // Whoever removed it may have stopped waiting, so the closing is seen through here.
            followed.calls.wait().await;
            drop(followed.close().await);
        });
        Arc::new(Self {
            source,
            _task: task,
        })
    }
}

/// The reasons are a change that the source announces, a reload, a failure that may pass, and a
/// change to its files.
async fn follow(source: &ManagedSource, mut start: Start) {
    let closing = std::mem::take(&mut start.closing);
    if source.policy.is_server() {
        let close_if_idle = async |old: &Arc<ManagedSource>| {
            if timeout(MAX_HANDOVER_WAIT, old.calls.wait()).await.is_ok() {
                drop(old.close().await);
            }
        };
        join_all(closing.iter().map(close_if_idle)).await;
    }
    drop(closing);
    let (mut changes, mut reloads) = (source.changes.clone(), source.reloads.subscribe());
    let (mut reloads_done, mut must_reload, mut failures) = (0, false, 0);
    loop {
        let progress = Progress {
            is_loaded: true,
            changes: source.change_count(),
            reloads: *reloads.borrow_and_update(),
            loading_since: None,
        };
        must_reload |= std::mem::replace(&mut reloads_done, progress.reloads) < reloads_done;
        source.note_load_start();
        let cancel_signal = std::mem::take(&mut start.cancel_signal);
        let load = cancel_signal.run_until_cancelled(source.load(must_reload));
        let Some(listed) = load.await else {
            let cancelled = Error::new(ErrorKind::Cancelled, "its loading was cancelled");
            return source.keep(Err(cancelled), progress, &start.version);
        };
        let is_final =
            |error: &Error| matches!(error.kind(), ErrorKind::InvalidConfig | ErrorKind::Closed);
        let may_pass = listed.as_ref().is_err_and(|error| !is_final(error));
        // A watched file that could not be read for lack of descriptors looks like a wrong one, and
        // would otherwise not be read again until it changes.
        let is_wrong = |error: &Error| error.kind() == ErrorKind::InvalidConfig;
        let is_unread = start.watches && must_reload && listed.as_ref().is_err_and(is_wrong);
        let retries = may_pass || is_unread && !source.policy.is_server();
        failures = if retries { failures + 1 } else { 0 };
        must_reload &= retries;
        source.keep(listed, progress, &start.version);

        tokio::select! {
            () = changed(&mut changes, progress.changes) => {}
            _ = reloads.changed() => {}
            () = sleep(backoff::pause(FIRST_RETRY, failures)), if retries => {}
            () = outdated(source), if start.watches && !may_pass => must_reload = true,
        }
    }
}

/// Waits until the source says that its files have changed.
async fn outdated(source: &ManagedSource) {
    // One slow check says little: a source may read all its files only when their times have changed.
    let mut took = [Duration::ZERO; 2];
    let least = match source.is_for_caller && source.policy.is_server() {
        true => CALLER_SERVER_PAUSE,
        false => Duration::ZERO,
    };
    loop {
        sleep(watch_pause(took[0].min(took[1])).max(least)).await;
        let began = Instant::now();
        if source.is_outdated().await {
            return;
        }
        took = [took[1], began.elapsed()];
    }
}

/// Waits until a source has announced more than `seen` changes.
async fn changed(changes: &mut Option<Changes>, seen: u64) {
    let Some(changes) = changes else {
        return pending().await;
    };
    while changes.count() <= seen {
        if !changes.changed().await {
            pending::<()>().await;
        }
    }
}
