use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, GetMeta, JsonRpcMessage, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;

use crate::client::handler::ConnectionHandler;
use crate::client::in_flight::InFlightCall;

/// Wraps a transport, so that the handler sees each message in order as it passes.
///
/// rmcp handles each notification in a task of its own. Without this wrapper, progress could arrive
/// out of order or after the result.
pub(in crate::client) struct Interceptor<T> {
    pub(in crate::client) transport: T,
    pub(in crate::client) handler: Arc<ConnectionHandler>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Interceptor<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &mut message
            && let Some(call) = sent
                .request
                .extensions()
                .get::<Arc<InFlightCall>>()
                .cloned()
        {
            sent.request
                .get_meta_mut()
                .set_progress_token(call.progress_token());
            call.mark_sent(sent.id.clone());
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.transport.receive().await;
        if let Some(JsonRpcMessage::Notification(received)) = &message {
            self.handler.on_notification(&received.notification);
        }
        message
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
