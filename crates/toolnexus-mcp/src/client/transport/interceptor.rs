use std::collections::HashSet;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, GetMeta,
    JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use tokio::sync::OwnedSemaphorePermit;

use crate::client::handler::ConnectionHandler;
use crate::client::in_flight::InFlightCall;

/// After this many requests and notifications from the server, other tasks get a turn.
const MESSAGES_PER_TURN: u32 = 16;

/// Wraps a transport, so that the handler sees each message in order as it passes.
///
/// rmcp handles each notification in a task of its own. Without this wrapper, progress could arrive
/// out of order or after the result, and a flood of log messages would be a flood of tasks.
pub(in crate::client) struct Interceptor<T> {
    transport: T,
    handler: Arc<ConnectionHandler>,
    /// The requests that await a reply, apart from a subscription.
    unanswered: HashSet<RequestId>,
    /// How many notifications were sent since the last reply.
    notifications_sent: u32,
    messages_in_turn: u32,
}

impl<T> Interceptor<T> {
    pub(in crate::client) fn new(transport: T, handler: &Arc<ConnectionHandler>) -> Self {
        Self {
            transport,
            handler: Arc::clone(handler),
            unanswered: HashSet::new(),
            notifications_sent: 0,
            messages_in_turn: 0,
        }
    }

    /// The request that an error without an id is about, if it can only be one. Some servers answer
    /// a notification with such an error, and after a cancellation it may be about the cancelled call.
    /// Neither must fail another call.
    fn only_request(&mut self) -> Option<RequestId> {
        if let Some(fewer) = self.notifications_sent.checked_sub(1) {
            self.notifications_sent = fewer;
            return None;
        }
        let first = self.unanswered.iter().next();
        first.filter(|_| self.unanswered.len() == 1).cloned()
    }

    fn note_reply(&mut self, id: &RequestId) {
        self.unanswered.remove(id);
        self.notifications_sent = 0;
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Interceptor<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let (mut permit, mut waiting) = (None, None);
        match &mut message {
            JsonRpcMessage::Request(sent) => {
                let extensions = sent.request.extensions_mut();
                permit = extensions.remove::<Arc<OwnedSemaphorePermit>>();
                if let Some(call) = extensions.get::<Arc<InFlightCall>>().cloned() {
                    let meta = sent.request.get_meta_mut();
                    meta.set_progress_token(call.progress_token());
                    call.mark_sent(sent.id.clone());
                }
                // Over HTTP an error belongs to the request that it answers.
                if self.handler.launch.is_local()
                    && !matches!(sent.request, ClientRequest::SubscriptionsListenRequest(_))
                {
                    self.unanswered.insert(sent.id.clone());
                }
            }
            JsonRpcMessage::Notification(sent) => {
                self.notifications_sent = self.notifications_sent.saturating_add(1);
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.unanswered.remove(id);
                }
            }
            _ => waiting = Some(self.handler.replies.add()),
        }
        let send = self.transport.send(message);
        async move {
            let _until_sent = (permit, waiting);
            send.await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            self.handler.replies.until_not_full().await;
            if self.messages_in_turn == MESSAGES_PER_TURN {
                self.messages_in_turn = 0;
                tokio::task::yield_now().await;
            }
            let mut message = self.transport.receive().await?;
            match &mut message {
                JsonRpcMessage::Response(reply) => self.note_reply(&reply.id),
                JsonRpcMessage::Error(reply) => {
                    reply.id = reply.id.take().or_else(|| self.only_request());
                    match &reply.id {
                        Some(id) => self.note_reply(id),
                        None => tracing::warn!(
                            server = self.handler.launch.server,
                            "an error does not say which message it is about: {}",
                            reply.error.message
                        ),
                    }
                }
                JsonRpcMessage::Request(_) => self.messages_in_turn += 1,
                JsonRpcMessage::Notification(received) => {
                    self.messages_in_turn += 1;
                    if self.handler.on_notification(&received.notification) {
                        continue;
                    }
                }
            }
            return Some(message);
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}

/// Signals that the connection has ended. rmcp drops the transport only after it has failed every
/// request that was waiting.
impl<T> Drop for Interceptor<T> {
    fn drop(&mut self) {
        self.handler.hung_up.cancel();
    }
}
