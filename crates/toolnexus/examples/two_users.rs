//! An axum app with two users and one toolkit. Each user has other tools, and each one's own token
//! reaches a remote MCP server and an OpenAPI service.
#![expect(clippy::print_stdout, reason = "an example shows what it does")]

use anyhow::{Context as _, Result};
use axum::Router;
use axum::http::HeaderMap;
use axum::routing::get;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use toolnexus::http::OpenApiConfig;
use toolnexus::mcp::{McpServer, McpServerConfig};
use toolnexus::{CallerToken, Context, FnTool, ToolList, Toolkit};

/// What the app knows of a user.
struct User {
    name: &'static str,
    token: &'static str,
    is_admin: bool,
}

/// The app's own sign-in. A real one would look the session up in a database.
fn sign_in(headers: &HeaderMap) -> Option<User> {
    let (name, token, is_admin) = match headers.get("x-session")?.as_bytes() {
        b"session-1" => ("ada", "token-of-ada", true),
        b"session-2" => ("bob", "token-of-bob", false),
        _ => return None,
    };
    Some(User {
        name,
        token,
        is_admin,
    })
}

/// All that concerns toolnexus. The server must be kept for as long as the app runs.
async fn app(crm: &str, billing: &str) -> Result<(Router, McpServer)> {
    let token = CallerToken::new(|cx| Some(cx.extension::<User>()?.token.to_owned()));
    let is_admin = |cx: &Context| cx.extension::<User>().is_some_and(|user| user.is_admin);
    let toolkit = Toolkit::builder()
        .builtins(false)
        .mcp_config(json!({"crm": {"url": crm}}))
        .credentials("mcp:crm", token.clone())
        .openapi(
            OpenApiConfig::new(billing)
                .name("billing")
                .credentials(token),
        )
        .caller_filter(move |cx, tool| tool.name() != "billing_refund" || is_admin(cx))
        .build()
        .await?;
    let config = McpServerConfig::mounted().identify(|request| async move {
        let user = sign_in(&request.headers).context("no such session")?;
        Ok(Context::new().with_caller(user.name).with_extension(user))
    });
    let server = McpServer::start(toolkit, config).await?;
    Ok((Router::new().nest_service("/mcp", server.service()), server))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (crm, billing) = (start_crm().await?, start_billing().await?);
    let (router, _server) = app(&crm.url().context("it listens")?, &billing).await?;
    let url = listen(router).await? + "/mcp";

    for (session, token, count) in [
        ("session-1", "token-of-ada", 3),
        ("session-2", "token-of-bob", 2),
    ] {
        // Any MCP client would do. This one is a toolkit too.
        let entry = json!({"url": url, "headers": {"x-session": session}, "prefix": ""});
        let client = Toolkit::builder()
            .builtins(false)
            .mcp_config(json!({"app": entry}));
        let client = client.build().await?;
        println!("{session} has {:?}", client.tools());
        assert_eq!(client.tools().len(), count);

        for tool in ["crm_whoami", "billing_whoami"] {
            let seen = client.execute(tool, json!({})).await?.output();
            println!("  {tool} got {seen}");
            assert_eq!(seen, token);
        }
    }
    Ok(())
}

fn bearer_token(headers: &HeaderMap) -> Option<String> {
    let value = headers.get("authorization")?.to_str().ok()?;
    Some(value.strip_prefix("Bearer ")?.to_owned())
}

/// Stands for somebody else's MCP server. Its one tool tells which token it got.
async fn start_crm() -> Result<McpServer> {
    let whoami = |_: Value, cx: Context| cx.caller().unwrap_or_default().to_owned();
    let tools = ToolList::new("crm", [FnTool::new("whoami", "Tells the token.", whoami)]);
    let config = McpServerConfig::http(([127, 0, 0, 1], 0)).identify(|request| async move {
        Ok(Context::new().with_caller(bearer_token(&request.headers).context("no token")?))
    });
    Ok(McpServer::start(tools, config).await?)
}

/// Stands for somebody else's API. It returns the URL of its document.
async fn start_billing() -> Result<String> {
    let document = json!({"openapi": "3.1.0", "paths": {"/account": {
        "get": {"operationId": "whoami"},
        "post": {"operationId": "refund"},
    }}});
    let whoami = async |headers: HeaderMap| bearer_token(&headers).unwrap_or_default();
    let router = Router::new()
        .route("/openapi.json", get(axum::Json(document)))
        .route("/account", get(whoami).post("refunded"));
    Ok(listen(router).await? + "/openapi.json")
}

async fn listen(router: Router) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}
