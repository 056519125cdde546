//! One live connection, from after its handshake until it ends.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{ServerPeerInfo, SubscriptionFilter};
use rmcp::service::RunningService;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, sleep, timeout};

use super::failure::{Failure, Phase};
use super::handler::ConnectionHandler;
use super::launch::Launch;
use super::transport::Child;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const RELISTEN_PAUSE: Duration = Duration::from_secs(2);
/// How many requests may wait to be written to a local server. More wait in their callers, where
/// they are freed if the call is given up.
const MAX_UNSENT_REQUESTS: usize = 16;
/// The least time for which a server may leave its stdin unread.
const MIN_STALL: Duration = Duration::from_secs(2);
const MAX_STALL_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    service: Mutex<Option<RunningService<RoleClient, Arc<ConnectionHandler>>>>,
    pub(super) peer: Peer<RoleClient>,
    pub(super) handler: Arc<ConnectionHandler>,
    pub(super) child: Option<Arc<Child>>,
    pub(super) info: Option<Arc<ServerPeerInfo>>,
    /// Set once the supervisor knows that the connection has ended, and why.
    pub(super) ended: SetOnce<Failure>,
    pub(super) unsent: Arc<Semaphore>,
}

impl Connection {
    pub(super) fn new(
        service: RunningService<RoleClient, Arc<ConnectionHandler>>,
        handler: Arc<ConnectionHandler>,
        child: Option<Arc<Child>>,
    ) -> Self {
        Self {
            peer: service.peer().clone(),
            info: service.peer().peer_info(),
            service: Mutex::new(Some(service)),
            handler,
            child,
            ended: SetOnce::new(),
            unsent: Arc::new(Semaphore::new(MAX_UNSENT_REQUESTS)),
        }
    }

    pub(super) fn launch(&self) -> &Arc<Launch> {
        &self.handler.launch
    }

    /// Returns whether the server speaks a revision that has no handshake, which is 2026-07-28 or
    /// later.
    pub(super) fn is_stateless(&self) -> bool {
        self.info
            .as_ref()
            .is_some_and(|info| !info.protocol_version.has_initialize())
    }

    /// Keeps a subscription to list changes open, because a stateless server reports them only
    /// while one is. It never returns.
    pub(super) async fn listen(&self) {
        let mut all = SubscriptionFilter::default();
        (
            all.tools_list_changed,
            all.prompts_list_changed,
            all.resources_list_changed,
        ) = (Some(true), Some(true), Some(true));
        let filter = self
            .info
            .as_ref()
            .map(|info| all.supported_by(&info.capabilities))
            .unwrap_or_default();
        if !self.is_stateless() || filter == SubscriptionFilter::default() {
            return std::future::pending().await;
        }
        loop {
            match self.peer.listen(filter.clone()).await {
                Ok(mut subscription) => {
                    // The list may have changed while nobody listened. Later notifications
                    // reach the handler through the interceptor.
                    self.handler.note_tool_change();
                    while let Ok(Some(_)) = subscription.next().await {}
                }
                Err(ServiceError::McpError(_)) => return std::future::pending().await,
                Err(_) => {}
            }
            sleep(RELISTEN_PAUSE).await;
        }
    }

    /// Waits until the server hangs up or exits.
    pub(super) async fn lost(&self) {
        let Some(child) = &self.child else {
            return self.handler.hung_up.cancelled().await;
        };
        if self
            .handler
            .hung_up
            .run_until_cancelled(child.exited())
            .await
            .is_some()
        {
            // The server's own children may hold its stdout open, so they are killed. Replies that
            // are already in the pipe still arrive.
            child.kill();
            let _ = timeout(CLOSE_TIMEOUT, self.handler.hung_up.cancelled()).await;
        }
    }

    /// Waits until a local server has stopped reading its stdin, and returns that as a failure.
    ///
    /// A server with one thread reads nothing while it works, so it gets as long as a call does,
    /// and longer while it reports progress. One that also sends requests without taking our
    /// replies has a deadlock, and is not waited for.
    pub(super) async fn stalled(&self) -> Failure {
        let Some(child) = &self.child else {
            return std::future::pending().await;
        };
        let patience = self.launch().call_timeout.max(MIN_STALL);
        let (mut last, mut since) = (None, Instant::now());
        loop {
            sleep((patience / 8).min(MAX_STALL_CHECK)).await;
            let progress = self.handler.progress_reports.load(Ordering::Relaxed);
            let now = child
                .stdin
                .position_if_behind()
                .map(|read| (read, progress));
            let limit = if self.handler.replies.is_full() {
                MIN_STALL
            } else {
                patience
            };
            if now.is_none() || now != last {
                (last, since) = (now, Instant::now());
            } else if since.elapsed() >= limit {
                let cause = format!("it has not read its stdin for {limit:?}, and was stopped");
                return Failure::new(Phase::Running, cause);
            }
        }
    }

    /// Why a connection that is [`lost`](Self::lost) ended.
    pub(super) async fn cause_of_loss(&self, phase: Phase) -> Failure {
        match &self.child {
            Some(child) => child.exit_failure(phase).await,
            None => Failure::new(phase, "it closed the connection"),
        }
    }

    pub(super) async fn close(&self) {
        let service = self.service.lock().take();
        let close_service = async {
            if let Some(mut service) = service {
                drop(service.close().await);
            }
        };
        match &self.child {
            Some(child) => child.stop(close_service).await,
            None => drop(timeout(CLOSE_TIMEOUT, close_service).await),
        }
    }
}
