//! Each file under `fixtures/configs` says the same thing in one client's words.

use std::path::Path;
use std::time::Duration;

use fixture_servers::fault_server;
use serde_json::json;
use toolnexus_core::ToolSource;
use toolnexus_mcp::{McpConfig, McpOptions, McpSource};

use crate::mock::Mock;
use crate::{call, names};

async fn check(file: &str) -> (McpSource, Mock) {
    let mock = Mock::start(|_| None).await;
    let options = McpOptions::new()
        .variable("SERVER", fault_server().to_str().unwrap())
        .variable("URL", &mock.url)
        .variable("GREETING", "hello there");
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../fixtures/configs")
        .join(file);
    let config = McpConfig::load(path).await.unwrap();
    assert_eq!(Vec::from_iter(config.names()), ["local", "remote"]);
    let [local, remote] = config.sources(&options).try_into().unwrap();

    let process = call(&local, "local_self", json!({})).await;
    assert_eq!(process["args"], json!(["one"]));
    assert_eq!(process["env"]["WORD"], "hello there");
    assert_eq!(names(&remote).await, ["remote_echo"]);
    assert_eq!(mock.seen.lock().unwrap()[0].0["x-word"], "hello there");
    (local, mock)
}

async fn timeout(source: &McpSource) -> Option<Duration> {
    source.tools().await.unwrap()[0].spec().timeout()
}

#[tokio::test]
async fn claude() {
    let (local, _) = check("claude.json").await;
    assert_eq!(timeout(&local).await, Some(Duration::from_secs(30)));
}

#[tokio::test]
async fn cursor() {
    let (local, _) = check("cursor.json").await;
    let cwd = call(&local, "local_self", json!({})).await["cwd"].clone();
    assert!(Path::new(cwd.as_str().unwrap()).ends_with("fixtures/configs"));
}

#[tokio::test]
async fn vs_code() {
    check("vscode.json").await;
    check("vscode-settings.json").await;
}

#[tokio::test]
async fn windsurf() {
    let names = names(&check("windsurf.json").await.0).await;
    assert!(names.contains(&"local_echo".into()) && !names.contains(&"local_crash".into()));
}

#[tokio::test]
async fn zed_and_cline() {
    for file in ["zed.json", "cline.json"] {
        assert_eq!(
            timeout(&check(file).await.0).await,
            Some(Duration::from_secs(60))
        );
    }
}

#[tokio::test]
async fn gemini_cli() {
    assert_eq!(names(&check("gemini.json").await.0).await, ["local_self"]);
}

#[tokio::test]
async fn codex() {
    let (local, mock) = check("codex.toml").await;
    assert_eq!(names(&local).await, ["local_self"]);
    assert_eq!(timeout(&local).await, Some(Duration::from_millis(45_500)));
    assert_eq!(
        call(&local, "local_self", json!({})).await["env"]["GREETING"],
        "hello there"
    );
    let headers = mock.seen.lock().unwrap()[0].0.clone();
    assert_eq!(headers["authorization"], "Bearer hello there");
    assert_eq!(headers["x-other"], "1");
    assert!(!headers.contains_key("x-absent"));
}

#[tokio::test]
async fn opencode() {
    check("opencode.json").await;
}

#[tokio::test]
async fn a_bare_map_beside_the_reserved_keys() {
    assert_eq!(names(&check("bare.json").await.0).await, ["local_self"]);
}
