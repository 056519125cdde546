use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, io};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::{CONNECTION, CONTENT_TYPE, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::json_only::EVENT_STREAM;
use super::monitoring::{self, METRICS_PATH, READY_PATH, STATUS_PATH};
use super::sessions::{Opened, SESSION_ID, Session, Sessions};
use super::{JsonOnly, LargeReply, auth, direct, sign_in_page};
use crate::server::caller::Identity;
use crate::server::direct::{CallMessage, Ending, MAX_SIZE};
use crate::server::gateway::Gateway;
use crate::server::handler::Handler;
use crate::server::metrics::Reason;
use crate::server::tool_list;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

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
    protocol: StreamableHttpService<Arc<Handler>, LocalSessionManager>,
    sessions: Sessions,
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

        let sessions = Sessions::new(settings.idle_timeout);
        let shared = Arc::clone(gateway);
        let protocol = StreamableHttpService::new(
            move || Ok(Handler::new(&shared)),
            Arc::clone(&sessions.manager),
            config,
        );
        Self(Arc::new(Inner {
            gateway: Arc::clone(gateway),
            protocol,
            sessions,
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
            if let Some(refusal) = self.refuse_host_or_origin(&parts).await {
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
        let session = id.and_then(|id| self.0.sessions.get(id, identity.as_ref()));
        if let Some(identity) = identity {
            if id.is_some() && session.is_none() && !gateway.settings.is_stateless {
                // Another caller's session is answered as one that has ended, so that this caller
                // cannot learn that it exists.
                return (StatusCode::NOT_FOUND, "there is no such session\n").into_response();
            }
            parts.extensions.insert(identity);
        }
        let work = (parts.method == Method::POST).then(|| gateway.work.token());
        let json_only = JsonOnly::detect(&mut parts);
        let response = match self.answer_directly(&mut parts, body, session).await {
            ControlFlow::Break(response) => response,
            ControlFlow::Continue(body) => {
                let request = Request::from_parts(parts, body);
                Box::pin(self.answer_by_rmcp(request, json_only)).await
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

    async fn refuse_host_or_origin(&self, request: &Parts) -> Option<Response> {
        // rmcp checks `Host` and `Origin` before it looks at the method. So it answers a method that
        // it does not serve with 405 exactly if those two pass.
        let mut probe = Request::new(Body::empty());
        (*probe.method_mut(), *probe.uri_mut()) = (Method::OPTIONS, request.uri.clone());
        for name in [HOST, ORIGIN] {
            for value in request.headers.get_all(&name) {
                probe.headers_mut().append(&name, value.clone());
            }
        }
        let verdict = Box::pin(self.0.protocol.handle(probe)).await;
        (verdict.status() != StatusCode::METHOD_NOT_ALLOWED).then(|| verdict.map(Body::new))
    }

    /// Answers a call that needs nothing of rmcp. Otherwise it returns the body, for rmcp to read.
    async fn answer_directly(
        &self,
        parts: &mut Parts,
        body: Body,
        session: Option<Arc<Session>>,
    ) -> ControlFlow<Response, Body> {
        let limit = MAX_SIZE.min(self.gateway().settings.max_message_size);
        let is_small = (body.size_hint().exact()).is_some_and(|size| size <= limit as u64);
        if !is_small || !direct::may_be_call(parts) {
            return ControlFlow::Continue(body);
        }
        if let Some(refusal) = self.refuse_host_or_origin(parts).await {
            return ControlFlow::Break(refusal);
        }
        let Ok(message) = axum::body::to_bytes(body, limit).await else {
            let refusal = (StatusCode::BAD_REQUEST, "the body cannot be read\n");
            return ControlFlow::Break(refusal.into_response());
        };
        let response = |kind, body: Vec<u8>| {
            let kind = [(CONTENT_TYPE, HeaderValue::from_static(kind))];
            ControlFlow::Break((kind, Body::from(body)).into_response())
        };
        // Release 0.1.0 answered with an event in a session, and a client may count on that.
        let as_event = session.is_some() && parts.extensions.get::<JsonOnly>().is_none();
        match self.call_directly(parts, &message, session).await {
            Some(Ending::Reply(reply)) if as_event => {
                return response(EVENT_STREAM, [b"data: ", &reply[..], b"\n\n"].concat());
            }
            Some(Ending::Reply(reply)) => return response("application/json", reply),
            Some(Ending::Withdrawn) => return response(EVENT_STREAM, Vec::new()),
            Some(Ending::HandOver(call)) => drop(parts.extensions.insert(call)),
            None => {}
        }
        ControlFlow::Continue(message.into())
    }

    async fn call_directly(
        &self,
        parts: &Parts,
        message: &[u8],
        session: Option<Arc<Session>>,
    ) -> Option<Ending> {
        let message = CallMessage::parse(message)?;
        let revision = direct::revision(&parts.headers, &message)?;
        let (call, patience) = if revision.has_initialize() && !self.gateway().settings.is_stateless
        {
            let session = session?;
            let patience = self.0.sessions.note_call(&session).await?;
            let call = (session.handler.upgrade()?).direct_call(message, Some(parts), None);
            (call, Some(patience))
        } else {
            let handler = Handler::new(&self.0.gateway);
            (
                handler.direct_call(message, Some(parts), Some(revision)),
                None,
            )
        };
        Some(call?.run(patience).await)
    }

    async fn answer_by_rmcp(
        &self,
        mut request: Request<Body>,
        json_only: Option<JsonOnly>,
    ) -> Response {
        let (large_reply, this) = (LargeReply::watch(&mut request), self.clone());
        let respond = async move {
            let response = this.pass_to_rmcp(request).await;
            match json_only {
                Some(json_only) => json_only.reply(response).await,
                None => response,
            }
        };
        let Some(response) = large_reply.run(respond).await else {
            return leaving();
        };
        let gateway = Arc::clone(&self.0.gateway);
        response.map(|body| match body.is_end_stream() {
            true => body,
            false => {
                let frames = large_reply.stream(body).into_data_stream();
                let pieces = frames.map(move |frame| {
                    let pieces = gateway.held.put_back(tool_list::unwrap_in_frame(frame?))?;
                    Ok::<_, axum::BoxError>(stream::iter(pieces.map(Ok::<_, axum::BoxError>)))
                });
                Body::from_stream(pieces.try_flatten())
            }
        })
    }

    /// Notes a session that the request opens, and ends a caller's event stream if it is revoked.
    async fn pass_to_rmcp(&self, mut request: Request<Body>) -> Response {
        let (identity, opened) = (request.extensions().get().cloned(), Opened::default());
        request.extensions_mut().insert(opened.clone());
        let is_event_stream = request.method() == Method::GET;
        let response = self.0.protocol.handle(request).await;
        if let Some(id) = response.headers().get(SESSION_ID) {
            self.0.sessions.insert(id, &opened, identity.as_ref());
        }
        let Some(Identity(caller)) = identity.filter(|_| is_event_stream) else {
            return response.map(Body::new);
        };
        let revoked = async move { caller.cancelled().await };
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
