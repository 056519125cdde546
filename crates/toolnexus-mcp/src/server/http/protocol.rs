//! rmcp's HTTP service, which answers every request of MCP that is not a [direct](super::direct) call.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::Response;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::sessions::{Opened, SESSION_ID, Sessions};
use super::{JsonOnly, LargeReply};
use crate::server::caller::Identity;
use crate::server::gateway::Gateway;
use crate::server::handler::Handler;
use crate::server::tool_list;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub(super) struct Protocol {
    pub(super) gateway: Arc<Gateway>,
    pub(super) sessions: Sessions,
    service: StreamableHttpService<Arc<Handler>, LocalSessionManager>,
    /// The last `Host` that rmcp has allowed. Nearly every request has the same one.
    allowed_host: Mutex<Option<HeaderValue>>,
}

impl Protocol {
    pub(super) fn new(gateway: &Arc<Gateway>, address: Option<SocketAddr>) -> Self {
        let settings = &gateway.settings;
        let mut config = StreamableHttpServerConfig::default();
        config.legacy_session_mode = !settings.is_stateless;
        config.json_response = true;
        config.max_request_body_bytes = settings.max_message_size;
        config.cancellation_token = gateway.stopped.clone();
        // Checking `Host` guards against DNS rebinding by web pages. A token does that too, so with
        // a token and no listed hosts, any host is allowed.
        let takes_tokens = settings.token.is_some() || settings.resource_metadata.is_some();
        config.allowed_hosts = match takes_tokens && settings.hosts.is_empty() {
            true => Vec::new(),
            false => LOOPBACK
                .map(str::to_owned)
                .into_iter()
                .chain(address.map(|it| it.to_string()))
                .chain(settings.hosts.clone())
                .collect(),
        };
        let local = LOOPBACK
            .iter()
            .flat_map(|host| ["http", "https"].map(|scheme| format!("{scheme}://{host}:*")));
        config.allowed_origins = local
            .chain(
                settings
                    .origins
                    .iter()
                    .filter_map(|origin| super::with_port(origin)),
            )
            .collect();

        let (shared, sessions) = (Arc::clone(gateway), Sessions::new(settings.idle_timeout));
        let handler = move || Ok(Handler::new(&shared));
        Self {
            gateway: Arc::clone(gateway),
            service: StreamableHttpService::new(handler, Arc::clone(&sessions.manager), config),
            sessions,
            allowed_host: Mutex::default(),
        }
    }

    /// Returns rmcp's refusal of a request's `Host` or `Origin`, for a request that it will not see.
    pub(super) async fn refuse_host_or_origin(&self, request: &Parts) -> Option<Response> {
        let (headers, host) = (&request.headers, request.headers.get(HOST));
        let is_allowed = |host| self.allowed_host.lock().as_ref() == Some(host);
        if !headers.contains_key(ORIGIN) && host.is_some_and(is_allowed) {
            return None;
        }
        // rmcp checks both before it looks at the method. So it answers a method that it does not
        // serve with 405 exactly if they pass.
        let mut probe = Request::from_parts(request.clone(), Body::empty());
        *probe.method_mut() = Method::OPTIONS;
        let verdict = Box::pin(self.service.handle(probe)).await;
        if verdict.status() != StatusCode::METHOD_NOT_ALLOWED {
            return Some(verdict.map(Body::new));
        }
        // The value is copied, since a clone would keep the connection's whole buffer.
        *self.allowed_host.lock() = host.and_then(|it| HeaderValue::from_bytes(it.as_bytes()).ok());
        None
    }

    /// Returns `None` if the runtime is shutting down.
    pub(super) async fn answer(
        self: &Arc<Self>,
        mut request: Request<Body>,
        json_only: Option<JsonOnly>,
    ) -> Option<Response> {
        let (large_reply, this) = (LargeReply::watch(&mut request), Arc::clone(self));
        let respond = async move {
            let response = this.handle(request).await;
            match json_only {
                Some(json_only) => json_only.reply(response).await,
                None => response,
            }
        };
        let (response, gateway) = (large_reply.run(respond).await?, Arc::clone(&self.gateway));
        if response.body().is_end_stream() {
            return Some(response);
        }
        Some(response.map(|body| {
            let frames = large_reply.stream(body).into_data_stream();
            let pieces = frames.map(move |frame| {
                let pieces = gateway.held.put_back(tool_list::unwrap_in_frame(frame?))?;
                Ok::<_, BoxError>(stream::iter(pieces.map(Ok::<_, BoxError>)))
            });
            Body::from_stream(pieces.try_flatten())
        }))
    }

    /// Notes a session that the request opens or closes, and ends a caller's event stream if it is revoked.
    async fn handle(&self, mut request: Request<Body>) -> Response {
        let (identity, opened) = (request.extensions().get().cloned(), Opened::default());
        request.extensions_mut().insert(opened.clone());
        let is_event_stream = request.method() == Method::GET;
        let closes = (request.headers().get(SESSION_ID))
            .filter(|_| request.method() == Method::DELETE)
            .and_then(|id| self.sessions.get(id, identity.as_ref())?.handler.upgrade());
        let response = self.service.handle(request).await;
        if let Some(closed) = closes.filter(|_| response.status().is_success()) {
            closed.cancel_direct_calls();
        }
        if let Some(id) = response.headers().get(SESSION_ID) {
            self.sessions.insert(id, &opened, identity.as_ref());
        }
        let Some(Identity(caller)) = identity.filter(|_| is_event_stream) else {
            return response.map(Body::new);
        };
        let revoked = async move { caller.cancelled().await };
        response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked)))
    }
}
