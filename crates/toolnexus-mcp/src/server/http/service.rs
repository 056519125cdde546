use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::{AUTHORIZATION, CONNECTION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use toolnexus_core::{Error, ErrorKind};

use super::{JsonOnly, LargeReply};
use crate::server::caller::{Identify, Identity, SessionOwners};
use crate::server::gateway::Gateway;
use crate::server::handler::Handler;
use crate::server::tool_list;

const SESSION_ID: &str = "mcp-session-id";
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
/// How long a reply is kept for a client whose stream broke. Such a client reconnects after three
/// seconds. rmcp's default of a minute would keep a whole minute's results in memory.
const RESUME_WINDOW: Duration = Duration::from_secs(5);

/// An [`McpServer`](crate::McpServer) as a tower service, which you can mount in an app of your
/// own.
///
/// Get one from [`McpServer::service`](crate::McpServer::service). It answers `/healthz`, and
/// treats any other path as the MCP endpoint. Keep the server for as long as the service is in use,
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
        config.allowed_hosts = match settings.token.is_some() && settings.hosts.is_empty() {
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

    async fn handle(&self, mut request: Request<Body>) -> Response {
        let gateway = self.gateway();
        let leaving = || (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n").into_response();
        if request.uri().path() == "/healthz" {
            return if gateway.draining.is_cancelled() {
                leaving()
            } else {
                "ok\n".into_response()
            };
        }
        if !gateway
            .settings
            .token
            .as_ref()
            .is_none_or(|token| has_token(request.headers(), token))
        {
            return (
                StatusCode::UNAUTHORIZED,
                [(WWW_AUTHENTICATE, "Bearer")],
                "a bearer token is needed\n",
            )
                .into_response();
        }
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

    async fn respond(self, mut request: Request<Body>) -> Response {
        let json_only = JsonOnly::detect(&mut request);
        let response = match &self.gateway().settings.identify {
            Some(identify) => Box::pin(self.handle_identified(identify, request)).await,
            None => self.0.protocol.handle(request).await.map(Body::new),
        };
        match json_only {
            Some(json_only) => json_only.reply(response).await,
            None => response,
        }
    }

    /// Finds out who sends a request, and keeps that caller out of other callers' sessions.
    async fn handle_identified(&self, identify: &Identify, request: Request<Body>) -> Response {
        let (mut parts, body) = request.into_parts();
        let identity = match identify(parts.clone()).await {
            Ok(context) => Identity(Arc::new(context)),
            Err(error) => return refusal(&error),
        };
        let session = parts.headers.get(SESSION_ID).cloned();
        let is_stateless = self.gateway().settings.is_stateless;
        let is_foreign = |id: &HeaderValue| !self.0.owners.is_owner(id.as_bytes(), &identity);
        if !is_stateless && session.as_ref().is_some_and(is_foreign) {
            // Answer as for a session that has ended, so that the caller cannot learn that this one
            // exists.
            return (StatusCode::NOT_FOUND, "there is no such session\n").into_response();
        }
        parts.extensions.insert(identity.clone());
        let response = self
            .0
            .protocol
            .handle(Request::from_parts(parts, body))
            .await;
        if let (None, Some(opened)) = (session, response.headers().get(SESSION_ID)) {
            self.0.owners.insert(opened.as_bytes(), &identity);
        }
        response.map(Body::new)
    }
}

fn refusal(error: &anyhow::Error) -> Response {
    tracing::info!("a request was refused: {error:#}");
    if error.downcast_ref().map(Error::kind) == Some(ErrorKind::Denied) {
        return (StatusCode::FORBIDDEN, "this caller is not allowed\n").into_response();
    }
    let challenge = [(WWW_AUTHENTICATE, "Bearer")];
    (
        StatusCode::UNAUTHORIZED,
        challenge,
        "the caller is not known\n",
    )
        .into_response()
}

/// Returns whether the request carries the bearer token. It compares digests in constant time, so
/// that timing reveals nothing about the token, not even its length.
fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let shown = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    shown.is_some_and(|(scheme, shown)| {
        scheme.eq_ignore_ascii_case("bearer")
            && bool::from(Sha256::digest(shown.trim()).ct_eq(&Sha256::digest(token)))
    })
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
