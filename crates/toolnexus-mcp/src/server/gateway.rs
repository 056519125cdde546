//! What all clients of one server share: the source, the limits, and the stages of a shutdown.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolnexus_core::{Error, ErrorKind, Status, Tool, ToolSource, name};

use super::audit::Audit;
use super::config::Settings;
use super::parked::Parked;

/// A cancelled call has a second to end, and then its reply is sent.
pub(super) const LAST_WORDS: Duration = Duration::from_secs(2);
/// A source need not announce that it has failed to load.
const STARTUP_POLL: Duration = Duration::from_millis(50);

pub(super) struct Gateway {
    pub(super) source: Arc<dyn ToolSource>,
    pub(super) settings: Settings,
    pub(super) audit: Option<Audit>,
    pub(super) parked: Parked,
    /// Counts the changes of the tool list. It also fires for a change of anything else.
    pub(super) changes: watch::Sender<u64>,
    pub(super) sessions: Arc<Semaphore>,
    places: Arc<Semaphore>,
    /// The calls in flight, and the HTTP replies that are on their way.
    pub(super) work: TaskTracker,
    /// The stages of a shutdown, in order.
    pub(super) draining: CancellationToken,
    pub(super) cancelled: CancellationToken,
    pub(super) stopped: CancellationToken,
    started: Instant,
    loaded: OnceCell<()>,
}

/// A call's place among those in flight.
pub(super) struct Admission {
    _place: OwnedSemaphorePermit,
    _work: TaskTrackerToken,
}

impl Gateway {
    pub(super) fn new(source: Arc<dyn ToolSource>, settings: Settings) -> Arc<Self> {
        let limit = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        Arc::new(Self {
            source,
            audit: settings.audit(),
            parked: Parked::default(),
            changes: watch::Sender::new(0),
            sessions: limit(settings.max_sessions),
            places: limit(settings.max_calls),
            settings,
            work: TaskTracker::new(),
            draining: CancellationToken::new(),
            cancelled: CancellationToken::new(),
            stopped: CancellationToken::new(),
            started: Instant::now(),
            loaded: OnceCell::new(),
        })
    }

    pub(super) fn admit(&self) -> Result<Admission, Error> {
        let work = self.work.token();
        if self.work.is_closed() || self.cancelled.is_cancelled() {
            return Err(Error::new(
                ErrorKind::Closed,
                "the server is shutting down, and did not run the call",
            ));
        }
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            let message = format!(
                "{} calls are in flight, which is the limit. Try again later.",
                self.settings.max_calls
            );
            Error::new(ErrorKind::LimitExceeded, message)
        })?;
        Ok(Admission {
            _place: place,
            _work: work,
        })
    }

    /// Takes no more calls, lets those in flight finish, and cancels what is left.
    pub(super) async fn drain(&self) {
        self.draining.cancel();
        self.work.close();
        let _ = timeout(self.settings.drain_timeout, self.work.wait()).await;
        self.cancelled.cancel();
        let _ = timeout(LAST_WORDS, self.work.wait()).await;
    }

    /// Waits for the sources that are still loading, but only just after the start.
    pub(super) async fn loaded(&self) {
        let all_loaded = async {
            let mut changes = self.changes.subscribe();
            drop(self.source.tools().await);
            while self
                .source
                .report()
                .sources()
                .iter()
                .any(|source| *source.status() == Status::Connecting)
            {
                let _ = timeout(STARTUP_POLL, changes.changed()).await;
            }
        };
        let deadline = self
            .started
            .checked_add(self.settings.startup_wait)
            .unwrap_or(self.started);
        let wait = || async {
            _ = timeout_at(deadline, self.draining.run_until_cancelled(all_loaded)).await
        };
        self.loaded.get_or_init(wait).await;
    }

    pub(super) async fn follow_changes(&self) -> Infallible {
        if let Some(mut changes) = self.source.changes() {
            let list = || async { self.source.tools().await.unwrap_or_default() };
            let mut last = list().await;
            while changes.changed().await {
                let tools = list().await;
                let is_same = tools
                    .iter()
                    .map(|tool| tool.spec())
                    .eq(last.iter().map(|tool| tool.spec()));
                self.changes
                    .send_modify(|count| *count += u64::from(!is_same));
                last = tools;
            }
        }
        std::future::pending().await
    }

    /// The name that clients see.
    pub(super) fn exposed(&self, name: &str) -> String {
        name::shorten(name, self.settings.max_name_length)
    }

    /// The tool that a client means by a name.
    pub(super) async fn resolve(&self, exposed: &str) -> Result<Arc<dyn Tool>, Error> {
        if exposed.len() == self.settings.max_name_length {
            let mut tools = self.source.tools().await?.into_iter();
            if let Some(tool) = tools.find(|tool| self.exposed(tool.spec().name()) == exposed) {
                return Ok(tool);
            }
        }
        self.source.resolve(exposed).await
    }
}
