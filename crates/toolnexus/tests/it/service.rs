//! One service that is an MCP server, an agent, an API and a model, behind a check of each request.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolnexus::mcp::{McpServer, McpServerConfig};
use toolnexus::{Context, FnTool, Toolkit};

/// A request as it arrived.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    /// The client's port, which tells its connections apart.
    pub(crate) port: u16,
}

impl Seen {
    /// The value, or nothing.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

pub(crate) struct Service {
    base: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _mcp: McpServer,
}

impl Service {
    /// A request that fails `accepts` gets a 401 which quotes its headers, as careless servers do.
    pub(crate) async fn start(accepts: impl Fn(&Seen) -> bool + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (base, mcp) = (
            format!("http://{}", listener.local_addr().unwrap()),
            mcp().await,
        );
        let (seen, accepts) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(accepts));
        let (record, origin) = (seen.clone(), base.clone());
        let check =
            move |ConnectInfo(from): ConnectInfo<SocketAddr>, request: Request, next: Next| {
                let (record, accepts, origin) = (record.clone(), accepts.clone(), origin.clone());
                async move {
                    let (parts, body) = request.into_parts();
                    let body = to_bytes(body, usize::MAX).await.unwrap();
                    let seen = Seen {
                        method: parts.method.to_string(),
                        url: format!("{origin}{}", parts.uri),
                        headers: parts.headers.clone(),
                        body: body.to_vec(),
                        port: from.port(),
                    };
                    record.lock().push(seen.clone());
                    match accepts(&seen) {
                        true => next.run(Request::from_parts(parts, Body::from(body))).await,
                        false => (
                            StatusCode::UNAUTHORIZED,
                            format!("refused {:?}", seen.headers),
                        )
                            .into_response(),
                    }
                }
            };
        let app = routes()
            .nest_service("/mcp", mcp.service())
            .layer(from_fn(check));
        let app = app.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, app).into_future());
        Self {
            base,
            seen,
            _mcp: mcp,
        }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// A config with the sources `mcp:crm`, `a2a:agent` and `http:api`.
    pub(crate) fn config(&self, revision: &str) -> Value {
        json!({
            "crm": {"url": self.url("/mcp"), "protocolVersion": revision},
            "agents": {"agent": self.url("")},
            "openapi": {"api": self.url("/openapi.json")},
        })
    }
}

/// Its caller is whoever `x-user` names. Everybody has `whoami`, and Ada and Bob a tool of their own.
async fn mcp() -> McpServer {
    let whoami = |_: Value, cx: Context| cx.caller().unwrap().to_owned();
    let tools = ["whoami", "ada", "bob"].map(|name| FnTool::new(name, "Names the caller.", whoami));
    let toolkit = Toolkit::builder().builtins(false).extra_tools(tools);
    let toolkit = toolkit
        .caller_filter(|cx, tool| [Some("whoami"), cx.caller()].contains(&Some(tool.name())));
    let config = McpServerConfig::mounted().identify(async |request| {
        let user = request
            .headers
            .get("x-user")
            .map(|user| user.to_str())
            .transpose()?;
        Ok(Context::new().with_caller(user.unwrap_or("anybody")))
    });
    McpServer::start(toolkit.build().await.unwrap(), config)
        .await
        .unwrap()
}

fn routes() -> Router {
    let user = |headers: &HeaderMap| {
        headers
            .get("x-user")
            .map_or("anybody", |it| it.to_str().unwrap())
            .to_owned()
    };
    let card = json!({"name": "agent", "url": "/rpc", "skills": [{"id": "whoami"}]});
    let body = json!({"content": {"application/json": {"schema": {"type": "object", "properties": {"task": {}}}}}});
    let document = json!({"openapi": "3.1.0", "paths": {"/whoami": {"post": {"operationId": "whoami", "requestBody": body}}}});
    let agent = async move |headers: HeaderMap| {
        Json(
            json!({"result": {"kind": "message", "parts": [{"kind": "text", "text": user(&headers)}]}}),
        )
    };
    let model = async move |headers: HeaderMap| {
        Json(
            json!({"choices": [{"message": {"content": user(&headers)}, "finish_reason": "stop"}]}),
        )
    };
    let elsewhere = async |request: Request| Redirect::temporary(request.uri().query().unwrap());
    Router::new()
        .route("/.well-known/agent-card.json", get(Json(card)))
        .route("/openapi.json", get(Json(document)))
        .route("/rpc", post(agent))
        .route(
            "/whoami",
            post(async move |headers: HeaderMap| user(&headers)),
        )
        .route("/v1/chat/completions", post(model))
        .route("/redirect", post(elsewhere))
}
