use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, io};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::CONNECTION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;

use super::monitoring::{self, METRICS_PATH, READY_PATH, STATUS_PATH};
use super::protocol::Protocol;
use super::sessions::SESSION_ID;
use super::{JsonOnly, auth, direct, sign_in_page};
use crate::client::CALLBACK_PATH;
use crate::server::gateway::Gateway;
use crate::server::metrics::Reason;

/// An [`McpServer`](crate::McpServer) as a tower service, which you can mount in an app of your
/// own.
///
/// Get one from [`McpServer::service`](crate::McpServer::service). It answers `/healthz`, and the
/// paths of [monitoring](crate::McpServerConfig::monitoring) if that is on. It treats any other
/// path as the MCP endpoint. Keep the server for as long as the service is in use,
/// because dropping the server stops it.
///
/// It checks `Host`, `Origin` and the bearer token as the server's config says. It cannot know
/// where your app listens, so it does not require a token unless you set one.
///
/// # Examples
///
/// ```
/// use axum::body::Body;
/// use axum::http::Request;
/// use serde_json::Value;
/// use toolnexus_core::{FnTool, ToolList};
/// use toolnexus_mcp::{McpServer, McpServerConfig};
/// use tower_service::Service;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let tools = ToolList::new("demo", [FnTool::new("ping", "Answers.", |_: Value| "pong")]);
/// let config = McpServerConfig::mounted().bearer_token("a-long-random-token");
/// let server = McpServer::start(tools, config).await?;
/// let mut app: axum::Router = axum::Router::new().nest_service("/mcp", server.service());
///
/// let without_token = Request::post("/mcp").body(Body::empty())?;
/// assert_eq!(app.call(without_token).await?.status(), 401);
/// server.shutdown().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct McpService {
    protocol: Arc<Protocol>,
    /// Whether it is alone on a port, where a path that is none of ours is not found.
    has_own_port: bool,
}

impl McpService {
    pub(in crate::server) fn new(
        gateway: &Arc<Gateway>,
        address: Option<std::net::SocketAddr>,
    ) -> Self {
        Self {
            protocol: Arc::new(Protocol::new(gateway, address)),
            has_own_port: false,
        }
    }

    pub(super) fn on_own_port(mut self) -> Self {
        self.has_own_port = true;
        self
    }

    pub(super) fn gateway(&self) -> &Gateway {
        &self.protocol.gateway
    }

    fn is_known(&self, path: &str) -> bool {
        let gateway = self.gateway();
        let is_metadata = |rest: &str| rest.is_empty() || rest.starts_with('/');
        ["/mcp", "/mcp/", "/healthz"].contains(&path)
            || (path.strip_prefix(auth::METADATA_PATH)).is_some_and(is_metadata)
            || gateway.metrics.is_some() && [READY_PATH, METRICS_PATH, STATUS_PATH].contains(&path)
            || gateway.settings.sign_ins.is_some()
                && path.strip_prefix("/mcp").unwrap_or(path) == CALLBACK_PATH
    }

    /// Waits for a shutdown to begin, drains the calls, and marks the server as stopped.
    pub(in crate::server) async fn drained(&self) -> io::Result<()> {
        self.gateway().draining.cancelled().await;
        self.gateway().drain().await;
        self.gateway().stopped.cancel();
        Ok(())
    }

    async fn handle(&self, request: Request<Body>) -> Response {
        let gateway = self.gateway();
        let path = request.uri().path();
        if self.has_own_port && !self.is_known(path) {
            return (StatusCode::NOT_FOUND, "the MCP endpoint is /mcp\n").into_response();
        }
        let asks_if_ready = gateway.metrics.is_some() && path == READY_PATH;
        if asks_if_ready || path == "/healthz" {
            return if gateway.draining.is_cancelled() {
                leaving()
            } else if asks_if_ready && !gateway.is_loaded() {
                (StatusCode::SERVICE_UNAVAILABLE, "starting\n").into_response()
            } else {
                "ok\n".into_response()
            };
        }
        if let Some(metadata) = auth::resource_metadata(&gateway.settings, path) {
            return metadata;
        }
        let (parts, body) = request.into_parts();
        if let Some(page) = sign_in_page::answer(&gateway.settings, &parts).await {
            return page;
        }
        let response = self.handle_protected(parts, body).await;
        if let Some(reason) = Reason::of(response.status()) {
            gateway.count_refusal(reason);
        }
        response
    }

    /// The futures of the rarer requests are boxed, since they would make that of each call larger.
    async fn handle_protected(&self, mut parts: Parts, body: Body) -> Response {
        let gateway = self.gateway();
        let identity = match auth::authenticate(&gateway.settings, &parts).await {
            Ok(identity) => identity,
            Err(refusal) => return refusal.into_response(),
        };
        if let Some(metrics) = &gateway.metrics
            && [METRICS_PATH, STATUS_PATH].contains(&parts.uri.path())
        {
            if let Some(refusal) = self.protocol.refuse_host_or_origin(&parts).await {
                return refusal;
            }
            let route = (&parts.method, parts.uri.path());
            let page = monitoring::respond((gateway, metrics), route, identity.as_ref());
            return Box::pin(page).await;
        }
        // A request within a session is accepted while calls drain, because it may carry the answer
        // that one of them is waiting for.
        let id = parts.headers.get(SESSION_ID);
        if gateway.stopped.is_cancelled() || gateway.work.is_closed() && id.is_none() {
            return leaving();
        }
        let session = id.and_then(|id| self.protocol.sessions.get(id, identity.as_ref()));
        let is_unknown = id.is_some() && session.is_none() && !gateway.settings.is_stateless;
        if is_unknown && identity.is_some() {
            // Another caller's session is answered as one that has ended, so that this caller
            // cannot learn that it exists.
            return (StatusCode::NOT_FOUND, "there is no such session\n").into_response();
        }
        let work = (parts.method == Method::POST).then(|| gateway.work.token());
        let json_only = JsonOnly::detect(&mut parts);
        let sender = (session, identity.as_ref());
        let response = match direct::answer(&self.protocol, &mut parts, body, sender).await {
            ControlFlow::Break(response) => response,
            ControlFlow::Continue(body) => {
                if let Some(identity) = identity {
                    parts.extensions.insert(identity);
                }
                let request = Request::from_parts(parts, body);
                let response = Box::pin(self.protocol.answer(request, json_only));
                response.await.unwrap_or_else(leaving)
            }
        };
        response.map(|body| {
            // The body holds this guard, so that a shutdown waits until the reply has been sent.
            Body::new(body.map_err(move |error| {
                let _work = &work;
                error
            }))
        })
    }
}

fn leaving() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n").into_response()
}

impl<B> tower_service::Service<Request<B>> for McpService
where
    B: HttpBody<Data = Bytes, Error: Into<axum::BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (service, request) = (self.clone(), request.map(Body::new));
        Box::pin(async move {
            let mut response = service.handle(request).await;
            if service.gateway().draining.is_cancelled() {
                response
                    .headers_mut()
                    .insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response)
        })
    }
}

impl fmt::Debug for McpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpService").finish_non_exhaustive()
    }
}
