//! The HTTP+SSE transport of revision 2024-11-05, which rmcp does not have.
//!
//! One GET carries all of the server's messages. Its first event says where to POST ours.

use std::sync::Arc;

use futures_util::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::StreamableHttpClient;

use super::events::Events;
use super::http::Headers;
use super::response::HttpError;
use crate::client::launch::Address;

pub(in crate::client) struct SseTransport<C> {
    client: C,
    endpoint: Arc<str>,
    headers: Headers,
    events: Events,
}

impl<C: StreamableHttpClient<Error = reqwest::Error>> SseTransport<C> {
    pub(in crate::client) async fn open(client: C, address: &Address) -> Result<Self, HttpError> {
        let (url, headers) = (address.url.as_str().into(), address.headers.clone());
        let mut events = client
            .get_stream(url, None, None, None, headers.clone())
            .await?;
        let endpoint = loop {
            let event = events
                .next()
                .await
                .ok_or(HttpError::UnexpectedEndOfStream)??;
            if event.event.as_deref() == Some("endpoint") {
                break address.url.join(event.data.unwrap_or_default().trim()).ok();
            }
        };
        let Some(endpoint) = endpoint.filter(|url| url.origin() == address.url.origin()) else {
            let refusal = "it asks for messages at another origin, which would see the credentials";
            return Err(HttpError::UnexpectedServerResponse(refusal.into()));
        };
        let endpoint = endpoint.as_str().into();
        Ok(Self {
            client,
            endpoint,
            headers,
            events,
        })
    }
}

impl<C: StreamableHttpClient<Error = reqwest::Error>> Transport<RoleClient> for SseTransport<C> {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (client, endpoint, headers) = (
            self.client.clone(),
            self.endpoint.clone(),
            self.headers.clone(),
        );
        async move {
            match client
                .post_message(endpoint, message, None, None, headers)
                .await
            {
                // Some servers say "Accepted" in plain text, with status 200.
                Ok(_) | Err(HttpError::UnexpectedContentType(_)) => Ok(()),
                Err(error) => Err(error),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?;
            let event = event
                .inspect_err(|error| tracing::warn!("the event stream broke: {error}"))
                .ok()?;
            if let (None | Some("message"), Some(data)) = (event.event.as_deref(), &event.data) {
                match serde_json::from_str(data) {
                    Ok(message) => return Some(message),
                    Err(_) => tracing::debug!("skipped an event that is not a message"),
                }
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
