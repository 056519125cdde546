//! One live connection, from after its handshake until it ends.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientRequest, CustomRequest, CustomResult, ErrorData, GetExtensions, ServerPeerInfo,
    ServerResult, SubscriptionFilter,
};
use rmcp::service::{PeerRequestOptions, RequestHandle, RunningService};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::Value;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, sleep, timeout};
use toolnexus_core::Context;

use super::failure::{Failure, Phase};
use super::handler::ConnectionHandler;
use super::in_flight::Registration;
use super::launch::Launch;
use super::transport::{Child, Fault, FaultKind, TOO_LARGE};

/// How long a question may still come from a call that was cancelled.
const LATE_QUESTION_WINDOW: Duration = Duration::from_secs(10);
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
    peer: Peer<RoleClient>,
    pub(super) handler: Arc<ConnectionHandler>,
    pub(super) child: Option<Arc<Child>>,
    pub(super) info: Option<Arc<ServerPeerInfo>>,
    /// Set once the supervisor knows that the connection has ended, and why.
    pub(super) ended: SetOnce<Failure>,
    unsent: Arc<Semaphore>,
}

/// Why a request has no result.
pub(super) enum RequestError {
    /// The server answered with an error.
    Rejected(ErrorData),
    Fault(Fault),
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

    /// Sends one request. Dropping the future cancels it on the server too.
    ///
    /// Progress and questions go to `cx`. With `None`, the request is not linked to any call.
    pub(super) async fn request(
        &self,
        method: &str,
        params: Value,
        cx: Option<&Context>,
    ) -> Result<ServerResult, RequestError> {
        let mut request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let mut options = PeerRequestOptions::no_options();
        let registration = cx.map(|cx| self.handler.in_flight.register(cx));
        if let Some(Registration { call, .. }) = &registration {
            request.extensions_mut().insert(Arc::clone(call));
            options.meta = self
                .is_stateless()
                .then(|| self.handler.request_meta(&call.cx));
            for (name, value) in toolnexus_core::trace::outgoing() {
                let meta = options.meta.get_or_insert_default();
                meta.insert(name.to_owned(), value.into());
            }
        }
        let undelivered = || RequestError::Fault(Fault::new(FaultKind::Undelivered, "it hung up"));
        if self.child.is_some() {
            let permit = tokio::select! {
                biased;
                permit = Arc::clone(&self.unsent).acquire_owned() => permit.ok(),
                _ = self.ended.wait() => None,
            };
            // The interceptor holds it until the request has been written.
            let permit = Arc::new(permit.ok_or_else(undelivered)?);
            request.extensions_mut().insert(permit);
        }
        let sent = self.peer.send_request_with_option(request, options).await;
        let mut pending = PendingRequest {
            handle: None,
            registration,
        };
        let handle = pending.handle.insert(sent.map_err(|_| undelivered())?);
        let reply = tokio::select! {
            biased;
            reply = &mut handle.rx => reply.ok(),
            _ = self.ended.wait() => None,
        };
        pending.handle = None;
        let call = pending.registration.as_ref().map(|it| &it.call);
        let was_sent = call.is_none_or(|call| call.was_sent());
        match reply.unwrap_or(Err(ServiceError::TransportClosed)) {
            Ok(result) => Ok(match call.and_then(|call| call.result.lock().take()) {
                Some(direct) => ServerResult::CustomResult(CustomResult(direct)),
                None => result,
            }),
            Err(ServiceError::McpError(refusal)) if refusal.code == TOO_LARGE => {
                Err(RequestError::Fault(Fault::new(FaultKind::TooLarge, "")))
            }
            Err(ServiceError::McpError(refusal)) => Err(RequestError::Rejected(refusal)),
            Err(ServiceError::TransportClosed)
                if !was_sent && self.handler.hung_up.is_cancelled() =>
            {
                Err(undelivered())
            }
            Err(error) => Err(RequestError::Fault(Fault::of_request(&error))),
        }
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
            let now = child.position_if_behind().map(|read| (read, progress));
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

/// A request that awaits its reply. Dropping it while it still has its handle cancels the request
/// on the server.
struct PendingRequest {
    handle: Option<RequestHandle<RoleClient>>,
    registration: Option<Registration>,
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        let registration = self.registration.take();
        if let Some(registration) = &registration {
            registration.call.finished.cancel();
        }
        if let Some(handle) = self.handle.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                drop(
                    handle
                        .cancel(Some("the caller stopped waiting".to_owned()))
                        .await,
                );
                // Keep the call registered for a while, so that a late question from it is not
                // given to another caller.
                sleep(LATE_QUESTION_WINDOW).await;
                drop(registration);
            });
        }
    }
}
