//! What all clients of one server share: the source, the limits, and the stages of a shutdown.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolnexus_core::{
    Context, Error, ErrorKind, Handler, Notice, NoticeKind, Report, ToolSource, ToolSourceExt, name,
};

use super::apps::PageTools;
use super::audit::Audit;
use super::config::Settings;
use super::held::HeldTexts;
use super::list_changes::{KnownLists, ListChanges};
use super::metrics::{Metrics, Reason};
use super::suspended::SuspendedCalls;

/// How long to wait after cancelling calls. Each has a second to end, and then sends its reply.
pub(super) const CANCEL_WAIT: Duration = Duration::from_secs(2);
/// The first and the longest pause between checks of the sources' status during startup. A source
/// need not announce that it has failed, so waiting for a change is not enough.
const STARTUP_POLL: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(50)];

pub(super) struct Gateway {
    pub(super) source: Arc<dyn ToolSource>,
    pub(super) settings: Settings,
    pub(super) audit: Option<Arc<Audit>>,
    /// It is there if the server has the routes for monitoring.
    pub(super) metrics: Option<Arc<Metrics>>,
    /// What had to be repaired in the last list of tools.
    pub(super) repairs: Mutex<Vec<String>>,
    pub(super) suspended: SuspendedCalls,
    pub(super) held: HeldTexts,
    /// Counts the changes of the tool list. Receivers are also woken by any other change of the
    /// source.
    pub(super) changes: watch::Sender<u64>,
    pub(super) known_lists: KnownLists,
    pub(super) sessions: Arc<Semaphore>,
    call_permits: Arc<Semaphore>,
    /// The calls in flight, and the HTTP replies that are on their way.
    pub(super) work: TaskTracker,
    /// The stages of a shutdown, in order.
    pub(super) draining: CancellationToken,
    pub(super) cancelled: CancellationToken,
    pub(super) stopped: CancellationToken,
    started: Instant,
    loaded: OnceCell<()>,
}

/// Counts a call as in flight for as long as it is held.
pub(super) struct CallPermit {
    _permit: OwnedSemaphorePermit,
    _work: TaskTrackerToken,
}

impl Gateway {
    pub(super) fn new(
        source: Arc<dyn ToolSource>,
        settings: Settings,
        audit: Option<Audit>,
    ) -> Arc<Self> {
        let limit = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        let metrics = || Arc::new(Metrics::new(source.id().clone()));
        Arc::new(Self {
            metrics: settings.has_monitoring.then(metrics),
            source,
            audit: audit.map(Arc::new),
            repairs: Mutex::default(),
            suspended: SuspendedCalls::default(),
            held: HeldTexts::default(),
            changes: watch::Sender::new(0),
            known_lists: KnownLists::default(),
            sessions: limit(settings.max_sessions),
            call_permits: limit(settings.max_calls),
            settings,
            work: TaskTracker::new(),
            draining: CancellationToken::new(),
            cancelled: CancellationToken::new(),
            stopped: CancellationToken::new(),
            started: Instant::now(),
            loaded: OnceCell::new(),
        })
    }

    pub(super) fn admit(&self) -> Result<CallPermit, Error> {
        let work = self.work.token();
        if self.work.is_closed() || self.cancelled.is_cancelled() {
            return Err(Error::new(
                ErrorKind::Closed,
                "the server is shutting down, and did not run the call",
            ));
        }
        let permit = Arc::clone(&self.call_permits)
            .try_acquire_owned()
            .map_err(|_| {
                let message = format!(
                    "{} calls are in flight, which is the limit. Try again later.",
                    self.settings.max_calls
                );
                Error::new(ErrorKind::LimitExceeded, message)
            })?;
        Ok(CallPermit {
            _permit: permit,
            _work: work,
        })
    }

    pub(super) fn calls_in_flight(&self) -> usize {
        taken(&self.call_permits, self.settings.max_calls)
    }

    pub(super) fn open_sessions(&self) -> usize {
        taken(&self.sessions, self.settings.max_sessions)
    }

    pub(super) fn count_refusal(&self, reason: Reason) {
        if let Some(metrics) = &self.metrics {
            metrics.count_refusal(reason);
        }
    }

    /// Whether clients are no longer held for the first load.
    pub(super) fn is_loaded(&self) -> bool {
        self.loaded.initialized()
    }

    /// Takes no more calls, lets those in flight finish, and cancels what is left.
    pub(super) async fn drain(&self) {
        self.draining.cancel();
        self.work.close();
        let _ = timeout(self.settings.drain_timeout, self.work.wait()).await;
        self.cancelled.cancel();
        let _ = timeout(CANCEL_WAIT, self.work.wait()).await;
    }

    /// Waits for the sources that are still loading, until `startup_wait` has passed since the
    /// start.
    pub(super) async fn loaded(&self) {
        let all_loaded = async {
            let mut changes = self.changes.subscribe();
            drop(self.source.tools().await);
            let [mut pause, longest] = STARTUP_POLL;
            while self
                .source
                .report()
                .sources()
                .iter()
                .any(Report::is_awaited)
            {
                if timeout(pause, changes.changed()).await.is_err() {
                    pause = longest.min(pause * 2);
                }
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

    /// The source as this caller sees it.
    pub(super) fn source_for(&self, caller: &Context) -> Arc<dyn ToolSource> {
        let own = self.source.for_caller(caller);
        own.unwrap_or_else(|| Arc::clone(&self.source))
    }

    /// The changes from now on, of the source as this caller sees it.
    pub(super) fn list_changes(&self, caller: &Context) -> ListChanges {
        match self.source.for_caller(caller) {
            Some(own) => ListChanges::for_caller(own, self.known_lists.clone()),
            None => ListChanges::for_shared(Arc::clone(&self.source), &self.changes),
        }
    }

    /// The name that clients see.
    pub(super) fn exposed(&self, name: &str) -> String {
        name::shorten(name, self.settings.max_name_length)
    }

    pub(super) fn notices(&self) -> Vec<Notice> {
        [self.repair_notices(), self.audit_notices()].concat()
    }

    pub(super) fn repair_notices(&self) -> Vec<Notice> {
        let warning = |repair| Notice::new(NoticeKind::Warning, repair);
        self.repairs.lock().iter().map(warning).collect()
    }

    pub(super) fn audit_notices(&self) -> Vec<Notice> {
        Vec::from_iter(self.audit.iter().flat_map(|audit| audit.file.notices()))
    }

    /// Prepares a call to the tool that a client means by a name. If the client `has_pages`, the call
    /// may come from the page of an app.
    pub(super) async fn handler(
        &self,
        exposed: &str,
        has_pages: bool,
        cx: Context,
    ) -> Result<Handler, Error> {
        let of_page = has_pages.then(|| cx.clone());
        let refusal = match self.handler_for_model(exposed, cx).await {
            Err(error) if matches!(error.kind(), ErrorKind::UnknownTool | ErrorKind::Disabled) => {
                error
            }
            outcome => return outcome,
        };
        let Some(cx) = of_page else {
            return Err(refusal);
        };
        let pages = Box::pin(PageTools::of(self.source_for(&cx))).await?;
        let name = pages
            .find(exposed, |name| self.exposed(name))?
            .ok_or(refusal)?;
        Box::pin(pages.source.handler_with(name, cx)).await
    }

    /// The name may be a shortened one.
    async fn handler_for_model(&self, exposed: &str, cx: Context) -> Result<Handler, Error> {
        let tools = match exposed.len() == self.settings.max_name_length {
            true => self.source_for(&cx).tools().await?,
            false => Vec::new(),
        };
        let mut names = tools.iter().map(|tool| tool.spec().name());
        let name = names.find(|name| self.exposed(name) == exposed);
        let handler = self
            .source
            .handler_with(name.unwrap_or(exposed), cx)
            .await?;
        match handler.spec().is_none_or(|spec| spec.is_for_models()) {
            true => Ok(handler),
            false => Err(Error::new(
                ErrorKind::Disabled,
                format!("the tool `{exposed}` is only for the page of its app"),
            )),
        }
    }
}

/// How many permits are held, of a semaphore that was made for `limit`.
fn taken(permits: &Semaphore, limit: usize) -> usize {
    limit.min(Semaphore::MAX_PERMITS) - permits.available_permits()
}
