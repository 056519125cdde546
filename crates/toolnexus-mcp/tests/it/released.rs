//! The token file and the cached list that release 0.1.0 wrote are still found, and still used.
//!
//! Their names are digests of a URL with a fixed port, at which no test can count on listening.
//! So one test checks the names without connecting, and the others use a server on a free port.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use axum::response::IntoResponse;
use fixture_servers::{Received, ScriptedHttp, Sent};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus_core::{Answer, Context, ErrorKind, Request, ToolSource, ToolSourceExt, async_trait};
use toolnexus_mcp::{Credentials, FileTokenStore, McpConfig, McpOptions, McpSource, TokenStore};

use crate::mock::Mock;
use crate::{assert_has, names, source_with, tools};

/// Where the server of `mcp.json` listened when the release wrote the files.
const ORIGIN: &str = "http://127.0.0.1:47015";
const TOKEN_KEY: &str = "6fccfa1870a9b26ef96484897f67639c0d9968d27c3860a5c13e01e6006ebef6";
const LIST: &str = "tools-v1-4ac310354a842b72c9ab95cbdd511b30d969429c1e544fa6a85634433b1b7008.json";

fn released(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../fixtures/released/0.1.0")
        .join(path)
}

fn token_file() -> String {
    fs::read_to_string(released(&format!("tokens/{TOKEN_KEY}.json"))).unwrap()
}

fn cached_list() -> String {
    fs::read_to_string(released(&format!("cache/{LIST}"))).unwrap()
}

/// Gives the released token file to a server whose port, and so whose key, is another.
struct ReleasedKey(FileTokenStore);

#[async_trait]
impl TokenStore for ReleasedKey {
    async fn load(&self, _: &str) -> anyhow::Result<Option<Credentials>> {
        self.0.load(TOKEN_KEY).await
    }

    async fn save(&self, _: &str, credentials: Credentials) -> anyhow::Result<()> {
        self.0.save(TOKEN_KEY, credentials).await
    }

    async fn remove(&self, _: &str) -> anyhow::Result<()> {
        self.0.remove(TOKEN_KEY).await
    }
}

/// An MCP server with its authorization server, which only the stored challenge leads to.
fn protected_server(issuer: &'static str) -> ScriptedHttp {
    ScriptedHttp::start(move |request| answer(request, issuer))
}

fn answer(request: &Received, issuer: &str) -> Sent {
    let origin = format!("http://{}", request.headers["host"]);
    let message = request.json();
    let result = |result: Value| json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
    let status = |status| Sent::new(status, "text/plain", "");
    let metadata = format!("/.well-known/oauth-authorization-server/{issuer}");
    let body = match (request.target.as_str(), message["method"].as_str()) {
        ("/resource-metadata", _) => json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [format!("{origin}/{issuer}")],
        }),
        (target, _) if target == metadata => json!({
            "issuer": format!("{origin}/{issuer}"),
            "authorization_endpoint": format!("{origin}/{issuer}/authorize"),
            "token_endpoint": format!("{origin}/{issuer}/token"),
            "registration_endpoint": format!("{origin}/{issuer}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }),
        (target, _) if target.ends_with("/token") => {
            json!({"access_token": "new-access", "token_type": "Bearer"})
        }
        ("/auth/register", _) => {
            json!({"client_id": "new-client", "redirect_uris": message["redirect_uris"]})
        }
        ("/mcp", Some("server/discover")) => return status(400),
        ("/mcp", Some("initialize")) => result(json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        })),
        ("/mcp", Some("tools/list")) => result(json!({"tools": tools(&["find"])})),
        ("/mcp", Some(_)) => return status(202),
        ("/mcp", None) => return status(405),
        _ => return status(404),
    };
    Sent::json(&body)
}

/// A source for `server` that has the released tokens, as if they were `age` seconds old.
async fn with_tokens(server: &ScriptedHttp, age: u64) -> (McpSource, TempDir) {
    let text = token_file().replace(ORIGIN, &server.url(""));
    let mut stored: Value = serde_json::from_str(&text).unwrap();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    *stored.get_mut("received_at").unwrap() = json!(now.as_secs() - age);
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join(format!("{TOKEN_KEY}.json")),
        stored.to_string(),
    )
    .unwrap();

    let options = McpOptions::new().token_store(ReleasedKey(FileTokenStore::new(folder.path())));
    let source = source_with(json!({"url": server.url("/mcp")}), options).await;
    (source, folder)
}

/// Lists the tools of `server` with those tokens, and gives the `Authorization` header that it got.
async fn list_with_tokens(server: &ScriptedHttp, age: u64) -> Option<String> {
    let (source, _folder) = with_tokens(server, age).await;
    assert_eq!(names(&source).await, ["s_find"]);
    let is_listing = |request: &Received| request.json()["method"] == "tools/list";
    let mut listing = server.received().into_iter().find(is_listing).unwrap();
    listing.headers.remove("authorization")
}

/// A lazy source for `server`, whose cache holds the released list.
async fn with_cached_list(server: &Mock) -> (McpSource, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let lazy = || {
        source_with(
            json!({"url": server.url}),
            McpOptions::new().lazy(folder.path()),
        )
    };
    // A first connection shows which file belongs to this port.
    let first = lazy().await;
    assert_eq!(names(&first).await, ["s_echo"]);
    first.close().await.unwrap();
    let file = fs::read_dir(folder.path())
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    fs::write(file.path(), cached_list()).unwrap();
    (lazy().await, folder)
}

#[tokio::test]
async fn the_same_entry_has_the_same_file_names() {
    let folder = tempfile::tempdir().unwrap();
    let (tokens, list) = (
        folder.path().join(format!("{TOKEN_KEY}.json")),
        folder.path().join(LIST),
    );
    fs::write(&tokens, token_file()).unwrap();
    fs::write(&list, cached_list()).unwrap();
    let options = McpOptions::new()
        .token_store(FileTokenStore::new(folder.path()))
        .lazy(folder.path());
    let config = McpConfig::load(&released("mcp.json")).await.unwrap();

    // Signing out looks for both files, and sends no request.
    assert!(config.sources(&options)[0].logout().await.unwrap());
    assert_eq!((tokens.exists(), list.exists()), (false, false));
}

#[tokio::test]
async fn the_token_file_opens_whole() {
    let loaded = FileTokenStore::new(released("tokens"))
        .load(TOKEN_KEY)
        .await;
    let loaded = json!(loaded.unwrap().unwrap());
    let stored: Value = serde_json::from_str(&token_file()).unwrap();
    for (field, value) in stored.as_object().unwrap() {
        assert_eq!(&loaded[field], value, "{field}");
    }
}

#[tokio::test]
async fn the_stored_token_is_sent_while_it_is_fresh() {
    let sent = list_with_tokens(&protected_server("auth"), 0).await;
    assert_eq!(sent.as_deref(), Some("Bearer released-access"));
}

#[tokio::test]
async fn the_stored_client_refreshes_the_token_once_it_has_expired() {
    let server = protected_server("auth");
    let sent = list_with_tokens(&server, 7200).await;
    assert_eq!(sent.as_deref(), Some("Bearer new-access"));

    let received = server.received();
    let refresh = received
        .iter()
        .find(|request| request.target == "/auth/token")
        .unwrap();
    // This is `released-client:released-secret` in Base64.
    assert_eq!(
        refresh.headers["authorization"],
        "Basic cmVsZWFzZWQtY2xpZW50OnJlbGVhc2VkLXNlY3JldA=="
    );
    let form = String::from_utf8_lossy(&refresh.body);
    assert_has(form, "refresh_token=released-refresh");
}

#[tokio::test]
async fn a_new_sign_in_asks_for_the_stored_scopes_again() {
    let server = ScriptedHttp::start(|request| match request.target.as_str() {
        "/mcp" => {
            let metadata = format!("http://{}/resource-metadata", request.headers["host"]);
            let challenge = format!(
                r#"Bearer error="insufficient_scope", scope="notes:admin", resource_metadata="{metadata}""#
            );
            Sent::new(403, "text/plain", "").header("www-authenticate", &challenge)
        }
        _ => answer(request, "auth"),
    });
    let (source, _folder) = with_tokens(&server, 0).await;
    let (asked, links) = std::sync::mpsc::channel();
    let cx = Context::new().with_wait_for(move |request: Request| {
        asked.send(request.url().unwrap().to_owned()).unwrap();
        std::future::ready(Answer::cancel(request.id(), "only the link matters"))
    });
    let error = source.login(&cx).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unauthorized);
    assert_has(
        links.try_recv().unwrap(),
        "scope=notes%3Aadmin+notes%3Aread+notes%3Awrite",
    );
}

#[tokio::test]
async fn the_stored_tokens_are_not_used_with_another_issuer() {
    assert_eq!(list_with_tokens(&protected_server("other"), 0).await, None);
}

#[tokio::test]
async fn the_cached_list_opens_whole_and_the_server_is_not_asked_for_it() {
    let server = Mock::start(|_| None).await;
    let (source, _folder) = with_cached_list(&server).await;
    let listed = source.tools().await.unwrap();
    let mut stored: Value = serde_json::from_str(&cached_list()).unwrap();
    stored["tools"][0]["name"] = json!("s_find");
    assert_eq!(names(&source).await, ["s_find", "s_clear"]);
    assert_eq!(json!(listed[0].spec()), stored["tools"][0]);
    assert_has(source.instructions().unwrap(), "Find before you clear.");
    let refusal = source.execute("s_find", json!({})).await.unwrap_err();
    assert_has(refusal, "query");
    assert_eq!(server.count("tools/list"), 1);
}

#[tokio::test]
async fn the_cached_list_says_that_the_server_has_prompts_and_resources() {
    let server = Mock::start(|message| {
        let result = match message["method"].as_str()? {
            "prompts/list" => json!({"prompts": [{"name": "review"}]}),
            "resources/list" => json!({"resources": [{"uri": "notes://a", "name": "a"}]}),
            _ => return None,
        };
        let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        Some(axum::Json(reply).into_response())
    })
    .await;
    let (source, _folder) = with_cached_list(&server).await;
    source.tools().await.unwrap();
    let library = source.library().unwrap();
    assert_eq!(library.prompts().await.unwrap().len(), 1);
    assert_eq!(library.resources().await.unwrap().len(), 1);
}
