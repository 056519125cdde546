use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, GetMeta, JsonRpcMessage, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;

use crate::client::calls::Call;
use crate::client::host::Host;

/// Shows the host each message as it passes.
///
/// rmcp hands notifications to tasks of their own, so progress would arrive out of order, or after
/// the result.
pub(in crate::client) struct Tap<T> {
    pub(in crate::client) wire: T,
    pub(in crate::client) host: Arc<Host>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tap<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &mut message
            && let Some(call) = sent.request.extensions_mut().remove::<Arc<Call>>()
        {
            sent.request
                .get_meta_mut()
                .set_progress_token(call.progress_token());
            call.mark_sent(sent.id.clone());
        }
        self.wire.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.wire.receive().await;
        if let Some(JsonRpcMessage::Notification(received)) = &message {
            self.host.notice(&received.notification);
        }
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.wire.close().await
    }
}

/// rmcp drops the transport once it has failed every request that was waiting.
impl<T> Drop for Tap<T> {
    fn drop(&mut self) {
        self.host.hung_up.cancel();
    }
}
