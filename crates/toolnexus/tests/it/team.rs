//! An access file in front of a server with sessions.

use std::sync::Arc;

use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Notify;
use toolnexus::access::{Access, add_token};
use toolnexus::mcp::{McpServer, McpServerConfig};
use toolnexus::{Context, FnTool, ServeAccess};

use crate::{builder, says};

struct Gateway {
    server: McpServer,
    folder: TempDir,
    /// Told when a call of `wait` has begun.
    waiting: Arc<Notify>,
}

#[derive(Clone)]
struct Session {
    url: String,
    token: String,
    id: String,
}

impl Gateway {
    /// It gives the tokens of Ada and Bob too.
    async fn start(more: &str) -> (Self, [String; 2]) {
        let (folder, waiting) = (TempDir::new().unwrap(), Arc::new(Notify::new()));
        let file = folder.path().join("access.toml");
        std::fs::write(
            &file,
            format!("version = 1\n[roles.ops]\ntools = ['*']\n{more}"),
        )
        .unwrap();
        let token = async |name| {
            add_token(&file, name, ["ops"])
                .await
                .unwrap()
                .secret()
                .to_owned()
        };
        let tokens = [token("ada").await, token("bob").await];

        let (access, begun) = (Access::open(&file).await.unwrap(), Arc::clone(&waiting));
        let wait = FnTool::new("wait", "Never ends.", move |_: Value, _: Context| {
            begun.notify_one();
            std::future::pending::<anyhow::Result<String>>()
        });
        let toolkit = builder()
            .extra_tools([says("deploy", "done"), wait])
            .access(&access);
        let config = McpServerConfig::http(([127, 0, 0, 1], 0)).access(&access);
        let server = McpServer::start(toolkit.build().await.unwrap(), config)
            .await
            .unwrap();
        (
            Self {
                server,
                folder,
                waiting,
            },
            tokens,
        )
    }

    fn edit(&self, from: &str, to: &str) {
        let (file, next) = (
            self.folder.path().join("access.toml"),
            self.folder.path().join("next"),
        );
        std::fs::write(
            &next,
            std::fs::read_to_string(&file)
                .unwrap()
                .replacen(from, to, 1),
        )
        .unwrap();
        std::fs::rename(next, file).unwrap();
    }

    async fn open(&self, token: &str) -> Session {
        let (url, token) = (self.server.url().unwrap(), token.to_owned());
        let mut session = Session {
            url,
            token,
            id: String::new(),
        };
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let opened = session.send("initialize", hello).await;
        session.id = opened.headers()["mcp-session-id"]
            .to_str()
            .unwrap()
            .to_owned();
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        session
            .request(Method::POST)
            .json(&ready)
            .send()
            .await
            .unwrap();
        session
    }
}

impl Session {
    fn request(&self, method: Method) -> RequestBuilder {
        let request = reqwest::Client::new()
            .request(method, &self.url)
            .bearer_auth(&self.token);
        let request = request.header("accept", "application/json, text/event-stream");
        let request = request.timeout(std::time::Duration::from_secs(30));
        match self.id.is_empty() {
            true => request,
            false => request.header("mcp-session-id", &self.id),
        }
    }

    async fn send(&self, method: &str, params: Value) -> Response {
        let message = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        self.request(Method::POST)
            .json(&message)
            .send()
            .await
            .unwrap()
    }

    async fn call(&self, tool: &str) -> String {
        self.send("tools/call", json!({"name": tool}))
            .await
            .text()
            .await
            .unwrap()
    }

    async fn events(&self) -> Response {
        let events = self.request(Method::GET).send().await.unwrap();
        events.error_for_status().unwrap()
    }
}

async fn until_told(events: &mut Response) {
    let is_told = |chunk: &[u8]| String::from_utf8_lossy(chunk).contains("tools/list_changed");
    while !is_told(&events.chunk().await.unwrap().unwrap()) {}
}

#[tokio::test]
async fn a_revoked_token_loses_its_running_call_its_stream_and_its_session() {
    let (gateway, [ada, bob]) = Gateway::start("").await;
    let (ada, bob) = (gateway.open(&ada).await, gateway.open(&bob).await);
    let (events, revoke) = (ada.events().await, async {
        gateway.waiting.notified().await;
        gateway.edit("token_sha256", "# token_sha256");
    });
    let (answer, ()) = tokio::join!(ada.call("wait"), revoke);
    assert!(answer.contains("cancelled"), "{answer}");
    events.text().await.unwrap();
    assert_eq!(ada.send("tools/list", json!({})).await.status(), 401);

    assert!(bob.call("deploy").await.contains("done"));
    let in_hers = Session { id: ada.id, ..bob };
    assert_eq!(in_hers.send("tools/list", json!({})).await.status(), 404);
}

#[tokio::test]
async fn an_open_session_is_told_of_a_changed_role_even_after_its_variables_have_changed() {
    let (gateway, [ada, _]) = Gateway::start("[callers.ada]\nvariables.KEY = 'first'").await;
    let ada = gateway.open(&ada).await;
    let mut events = ada.events().await;
    gateway.edit("['*']", "['*', '-deploy']");
    until_told(&mut events).await;
    assert!(ada.call("deploy").await.contains("unknown tool"));

    gateway.edit("first", "second");
    events.text().await.unwrap();
    ada.send("tools/list", json!({}))
        .await
        .text()
        .await
        .unwrap();
    let mut events = ada.events().await;
    gateway.edit(", '-deploy'", "");
    while !ada.call("deploy").await.contains("done") {
        tokio::task::yield_now().await;
    }
    until_told(&mut events).await;
}

#[tokio::test]
async fn a_refusal_names_the_metadata_and_a_provider_that_is_down_gives_no_401() {
    let down = fixture_servers::ScriptedHttp::queue([]);
    let jwt = format!(
        "[jwt]\nissuer = '{}'\naudience = 'https://tools.example.com/mcp'\nscopes = 'a b'",
        down.url("")
    );
    let (gateway, _) = Gateway::start(&jwt).await;
    let (url, client) = (gateway.server.url().unwrap(), reqwest::Client::new());
    let refused = client.post(&url).send().await.unwrap();
    let path = "/.well-known/oauth-protected-resource";
    assert_eq!(
        refused.headers()["www-authenticate"],
        format!(r#"Bearer resource_metadata="https://tools.example.com{path}/mcp", scope="a b""#)
    );
    for path in [path.to_owned(), format!("{path}/mcp")] {
        let metadata = client.get(url.replace("/mcp", &path)).send().await.unwrap();
        let metadata: Value = metadata.json().await.unwrap();
        assert_eq!(metadata["authorization_servers"], json!([down.url("")]));
    }
    // Its header is `{"alg":"RS256"}`.
    let unchecked = client
        .post(&url)
        .bearer_auth("eyJhbGciOiJSUzI1NiJ9.e30.e30");
    assert_eq!(unchecked.send().await.unwrap().status(), 503);
}
