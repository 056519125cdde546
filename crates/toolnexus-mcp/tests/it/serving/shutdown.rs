use std::sync::Arc;
use std::time::Duration;

use fixture_servers::{FaultServer, wait_until};
use serde_json::json;
use toolnexus_core::{Status, ToolSource, ToolSourceExt};
use toolnexus_mcp::McpServer;

use super::{NEW, OLD, Stage, Wire, call, client, http, text};
use crate::source;

#[tokio::test]
async fn a_shutdown_closes_the_port_and_lets_a_call_finish() {
    for revision in [OLD, NEW] {
        let stage = Stage::new();
        let server = McpServer::start(stage.source(), http()).await.unwrap();
        let (health, client) = (
            server.url().unwrap().replace("/mcp", "/healthz"),
            client(&server, revision).await,
        );
        let (held, ()) = tokio::join!(client.execute("hold", json!({"n": 1})), async {
            stage.reaches((1, 0)).await;
            let (stopped, ()) = tokio::join!(server.shutdown(), async {
                while reqwest::get(&health).await.is_ok() {}
                stage.release();
            });
            stopped.unwrap();
        });
        assert_eq!(held.unwrap().output(), r#"{"n":1}"#);
        stage.reaches((1, 0)).await;
    }
}

#[tokio::test]
async fn a_call_that_outlasts_the_drain_is_cancelled_and_still_answered() {
    let stage = Stage::new();
    let (server, mut wire) = Wire::open(stage.source(), |config| {
        config.drain_timeout(Duration::from_millis(50))
    })
    .await;
    wire.send(call(1, "hold", json!({}))).await;
    stage.reaches((1, 0)).await;
    server.shutdown().await.unwrap();
    stage.reaches((1, 1)).await;
    assert_eq!(text(&wire.receive().await), "{}");
}

#[tokio::test]
async fn the_end_of_the_input_cancels_a_call_upstream_and_leaves_the_source_open() {
    let upstream = FaultServer::new(json!({}));
    let shared = Arc::new(source(upstream.entry()).await);
    let (server, mut wire) = Wire::open(shared.clone(), |config| config).await;
    wire.send(call(1, "s_hang", json!({}))).await;
    upstream.wait_for("tools/call", 1).await;

    drop(wire);
    server.finished().await;
    upstream.wait_for("notifications/cancelled", 1).await;
    server.shutdown().await.unwrap();
    assert_eq!(shared.report().status(), &Status::Connected);
    wait_until("the server lets go of the source", || {
        Arc::strong_count(&shared) == 1
    })
    .await;
}

#[tokio::test]
async fn dropping_the_server_cancels_its_calls_and_frees_its_port() {
    let stage = Stage::new();
    let server = McpServer::start(stage.source(), http()).await.unwrap();
    let (url, client) = (server.url().unwrap(), client(&server, OLD).await);
    let (_, ()) = tokio::join!(client.execute("hold", json!({})), async {
        stage.reaches((1, 0)).await;
        drop(server);
        stage.reaches((1, 1)).await;
    });
    assert!(reqwest::get(url).await.unwrap_err().is_connect());
}
