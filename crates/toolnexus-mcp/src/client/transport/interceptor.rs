use std::sync::Arc;

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, GetMeta,
    JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{RoleClient, ServiceError};
use tokio::sync::oneshot;

use crate::client::handler::ConnectionHandler;
use crate::client::in_flight::InFlightCall;
use crate::client::unanswered::Outcome;

/// After this many requests and notifications from the server, other tasks get a turn.
const MESSAGES_PER_TURN: u32 = 16;

/// Wraps a transport, so that the handler sees each message in order as it passes.
///
/// rmcp handles each notification in a task of its own. Without this wrapper, progress could arrive
/// out of order or after the result, and a flood of log messages would be a flood of tasks.
pub(in crate::client) struct Interceptor<T> {
    transport: T,
    handler: Arc<ConnectionHandler>,
    /// How many notifications were sent since the last reply.
    notifications_sent: u32,
    messages_in_turn: u32,
}

impl<T> Interceptor<T> {
    pub(in crate::client) fn new(transport: T, handler: &Arc<ConnectionHandler>) -> Self {
        Self {
            transport,
            handler: Arc::clone(handler),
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
        self.handler.unanswered.only()
    }

    /// Notes a reply, and returns where it goes unless that is to rmcp.
    fn note_reply(&mut self, id: &RequestId) -> Option<oneshot::Sender<Outcome>> {
        self.notifications_sent = 0;
        self.handler.unanswered.remove(id)
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Interceptor<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let mut waiting = None;
        match &mut message {
            JsonRpcMessage::Request(sent) => {
                let extensions = sent.request.extensions();
                if let Some(call) = extensions.get::<Arc<InFlightCall>>().cloned() {
                    let meta = sent.request.get_meta_mut();
                    meta.set_progress_token(call.progress_token());
                    call.mark_sent(sent.id.clone());
                }
                // Over HTTP an error belongs to the request that it answers.
                if self.handler.launch.is_local()
                    && !matches!(sent.request, ClientRequest::SubscriptionsListenRequest(_))
                {
                    self.handler.unanswered.add_of_rmcp(&sent.id);
                }
            }
            JsonRpcMessage::Notification(sent) => {
                self.notifications_sent = self.notifications_sent.saturating_add(1);
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.handler.unanswered.remove(id);
                }
            }
            _ => waiting = Some(self.handler.replies.add()),
        }
        let send = self.transport.send(message);
        async move {
            let _until_sent = waiting;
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
            let message = self.transport.receive().await?;
            let is_reply = matches!(
                message,
                JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
            );
            self.messages_in_turn += u32::from(!is_reply);
            match message {
                JsonRpcMessage::Response(reply) => match self.note_reply(&reply.id) {
                    Some(caller) => drop(caller.send(Ok(reply.result))),
                    None => return Some(JsonRpcMessage::Response(reply)),
                },
                JsonRpcMessage::Error(mut reply) => {
                    reply.id = reply.id.take().or_else(|| self.only_request());
                    match reply.id.as_ref().map(|id| self.note_reply(id)) {
                        Some(Some(caller)) => {
                            drop(caller.send(Err(ServiceError::McpError(reply.error))));
                        }
                        Some(None) => return Some(JsonRpcMessage::Error(reply)),
                        None => tracing::warn!(
                            server = self.handler.launch.server,
                            "an error does not say which message it is about: {}",
                            reply.error.message
                        ),
                    }
                }
                JsonRpcMessage::Notification(received)
                    if self.handler.on_notification(&received.notification) => {}
                for_rmcp => return Some(for_rmcp),
            }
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
        self.handler.unanswered.close();
        self.handler.hung_up.cancel();
    }
}
