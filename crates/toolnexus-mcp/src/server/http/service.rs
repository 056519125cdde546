use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::CONNECTION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::monitoring::{self, METRICS_PATH, READY_PATH, STATUS_PATH};
use super::{JsonOnly, LargeReply, auth, sign_in_page};
use crate::server::caller::{Identity, SessionOwners};
use crate::server::gateway::Gateway;
use crate::server::handler::Handler;
use crate::server::metrics::{Metrics, Reason};
use crate::server::tool_list;

const SESSION_ID: &str = "mcp-session-id";
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
/// How long a reply is kept for a client whose stream broke. Such a client reconnects after three
/// seconds. rmcp's default of a minute would keep a whole minute's results in memory.
const RESUME_WINDOW: Duration = Duration::from_secs(5);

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
pub struct McpService(Arc<Inner>);

struct Inner {
    gateway: Arc<Gateway>,
    protocol: StreamableHttpService<Handler, LocalSessionManager>,
    owners: SessionOwners,
}

impl McpService {
    pub(in crate::server) fn new(
        gateway: &Arc<Gateway>,
        address: Option<std::net::SocketAddr>,
    ) -> Self {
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

        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(settings.idle_timeout);
        sessions.session_config.completed_cache_ttl = RESUME_WINDOW;
        let shared = Arc::clone(gateway);
        let protocol = StreamableHttpService::new(
            move || Ok(Handler::new(&shared)),
            Arc::new(sessions),
            config,
        );
        Self(Arc::new(Inner {
            gateway: Arc::clone(gateway),
            protocol,
            owners: SessionOwners::default(),
        }))
    }

    pub(super) fn gateway(&self) -> &Gateway {
        &self.0.gateway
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
        let request = Request::from_parts(parts, body);
        let response = self.handle_protected(request).await;
        if let Some(reason) = Reason::of(response.status()) {
            gateway.count_refusal(reason);
        }
        response
    }

    async fn handle_protected(&self, request: Request<Body>) -> Response {
        let gateway = self.gateway();
        let (mut parts, body) = request.into_parts();
        let identity = match auth::authenticate(&gateway.settings, &parts).await {
            Ok(identity) => identity,
            Err(refusal) => return refusal.into_response(),
        };
        if let Some(metrics) = &gateway.metrics
            && [METRICS_PATH, STATUS_PATH].contains(&parts.uri.path())
        {
            return Box::pin(self.monitor(metrics, parts, identity)).await;
        }
        if let Some(identity) = identity {
            parts.extensions.insert(identity);
        }
        let mut request = Request::from_parts(parts, body);
        // A request within a session is accepted while calls drain, because it may carry the answer
        // that one of them is waiting for.
        let is_in_session = request.headers().contains_key(SESSION_ID);
        if gateway.stopped.is_cancelled() || gateway.work.is_closed() && !is_in_session {
            return leaving();
        }
        let work = (request.method() == Method::POST).then(|| gateway.work.token());
        let large_reply = LargeReply::watch(&mut request);
        let Some(response) = large_reply.run(self.clone().respond(request)).await else {
            return leaving();
        };
        response.map(|body| {
            Body::new(large_reply.stream(body).map_frame(move |frame| {
                // The body holds this guard, so that a shutdown waits until the reply has been sent.
                let _work = &work;
                frame.map_data(tool_list::unwrap_in_frame)
            }))
        })
    }

    async fn monitor(&self, metrics: &Metrics, parts: Parts, caller: Option<Identity>) -> Response {
        // rmcp checks `Host` and `Origin` before it looks at the method. So it answers a method that
        // it does not serve with 405 exactly if those two pass.
        let mut probe = Request::from_parts(parts.clone(), Body::empty());
        *probe.method_mut() = Method::OPTIONS;
        let verdict = self.0.protocol.handle(probe).await;
        if verdict.status() != StatusCode::METHOD_NOT_ALLOWED {
            return verdict.map(Body::new);
        }
        let route = (&parts.method, parts.uri.path());
        monitoring::respond((self.gateway(), metrics), route, caller.as_ref()).await
    }

    async fn respond(self, mut request: Request<Body>) -> Response {
        let json_only = JsonOnly::detect(&mut request);
        let response = match request.extensions().get::<Identity>().cloned() {
            Some(identity) => Box::pin(self.handle_identified(identity, request)).await,
            None => self.0.protocol.handle(request).await.map(Body::new),
        };
        match json_only {
            Some(json_only) => json_only.reply(response).await,
            None => response,
        }
    }

    /// Keeps a caller out of other callers' sessions, and ends its event stream if it is revoked.
    async fn handle_identified(&self, identity: Identity, request: Request<Body>) -> Response {
        let session = request.headers().get(SESSION_ID).cloned();
        let is_stateless = self.gateway().settings.is_stateless;
        let is_foreign = |id: &HeaderValue| !self.0.owners.is_owner(id.as_bytes(), &identity);
        if !is_stateless && session.as_ref().is_some_and(is_foreign) {
            // Answer as for a session that has ended, so that the caller cannot learn that this one
            // exists.
            return (StatusCode::NOT_FOUND, "there is no such session\n").into_response();
        }
        let is_event_stream = request.method() == Method::GET;
        let response = self.0.protocol.handle(request).await;
        if let (None, Some(opened)) = (session, response.headers().get(SESSION_ID)) {
            self.0.owners.insert(opened.as_bytes(), &identity);
        }
        if !is_event_stream {
            return response.map(Body::new);
        }
        let revoked = async move { identity.0.cancelled().await };
        response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked)))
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
