use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolnexus_core::ErrorKind;
use toolnexus_mcp::{McpServer, McpServerConfig};

use super::{Stage, Wire, call, http, initialize, messages, post, request, session, text};
use crate::assert_has;

async fn start(config: McpServerConfig) -> (McpServer, String) {
    let server = McpServer::start(Stage::new().source(), config)
        .await
        .unwrap();
    let url = server.url().unwrap();
    (server, url)
}

async fn status(url: &str, header: &str, value: &str) -> u16 {
    post(url, &initialize())
        .header(header, value)
        .send()
        .await
        .unwrap()
        .status()
        .as_u16()
}

fn nested(depth: usize) -> String {
    let deep = "[".repeat(depth) + &"]".repeat(depth);
    format!(
        r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"echo","arguments":{{"a":{deep}}}}},"id":9}}"#
    )
}

#[tokio::test]
async fn host_and_origin_must_be_loopback_or_allowed() {
    let (_server, url) = start(
        http()
            .allow_host("tools.example")
            .allow_origin("https://app.example"),
    )
    .await;
    for (header, value, expected) in [
        ("host", "localhost:1", 200),
        ("host", "tools.example", 200),
        ("host", "rebound.example", 403),
        ("origin", "http://localhost:6274", 200),
        ("origin", "https://app.example", 200),
        ("origin", "https://app.example:8443", 403),
        ("origin", "https://other.example", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(
            status(&url, header, value).await,
            expected,
            "{header}: {value}"
        );
    }
}

#[tokio::test]
async fn the_token_is_needed_everywhere_but_at_healthz() {
    let (_server, url) = start(http().bearer_token("hunter2")).await;
    for (value, expected) in [
        ("Bearer hunter2", 200),
        ("bearer hunter2", 200),
        ("Bearer hunter", 401),
        ("Bearer hunter22", 401),
        ("Basic hunter2", 401),
        ("", 401),
    ] {
        assert_eq!(
            status(&url, "authorization", value).await,
            expected,
            "{value}"
        );
    }
    assert_eq!(reqwest::get(&url).await.unwrap().status(), 401);
    assert_eq!(
        reqwest::get(url.replace("/mcp", "/healthz"))
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        "ok\n"
    );
}

#[tokio::test]
async fn a_config_that_is_unsafe_or_cannot_work_is_refused_before_anything_listens() {
    let (_server, taken) = start(http()).await;
    let taken: std::net::SocketAddr = taken
        .trim_start_matches("http://")
        .trim_end_matches("/mcp")
        .parse()
        .unwrap();
    for (config, why) in [
        (
            McpServerConfig::http(([192, 0, 2, 1], 0)),
            "needs a bearer token",
        ),
        (http().bearer_token(""), "visible ASCII"),
        (http().allow_origin("app.example"), "is not an origin"),
        (http().max_name_length(5), "from 16 to 64"),
        (
            http().audit_file("/no/such/folder/audit"),
            "cannot write the audit file",
        ),
        (McpServerConfig::http(taken), "cannot listen on"),
    ] {
        let error = McpServer::start(Stage::new().source(), config)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert_has(error, why);
    }
}

#[tokio::test]
async fn a_body_that_is_too_large_or_too_deep_is_refused_on_http() {
    let (_server, url) = start(http().stateless(true).max_message_size(300_000)).await;
    let large = post(&url, &call(1, "echo", json!({"a": "x".repeat(300_000)})));
    assert_eq!(large.send().await.unwrap().status(), 413);
    for (depth, is_taken) in [(100, true), (129, false), (100_000, false)] {
        let status = post(&url, &Value::Null)
            .body(nested(depth))
            .send()
            .await
            .unwrap()
            .status();
        assert_eq!(
            (status.is_success(), status.is_client_error()),
            (is_taken, !is_taken)
        );
    }
}

#[tokio::test]
async fn a_line_that_is_too_large_or_too_deep_is_refused_on_stdio_and_the_session_lives_on() {
    let (_server, mut wire) = Wire::open(Stage::new().source(), |config| {
        config.max_message_size(300_000)
    })
    .await;
    let large = wire.call("echo", json!({"a": "x".repeat(1_000_000)})).await;
    assert_eq!(
        (&large["id"], &large["error"]["code"]),
        (&json!(1), &json!(-32600))
    );
    for depth in [125, 100_000] {
        wire.send(nested(depth)).await;
        let deep = wire.receive().await;
        assert_eq!(
            (&deep["id"], &deep["error"]["message"]),
            (
                &json!(9),
                &json!("the message cannot be read: it nests deeper than 128 levels")
            )
        );
    }
    wire.send("{bad").await;
    assert!(wire.receive().await["error"].is_object());
    wire.send(
        call(1, "echo", json!({"s": "HALF"}))
            .to_string()
            .replace("HALF", r"\ud83d"),
    )
    .await;
    assert_eq!(text(&wire.receive().await), "{\"s\":\"\u{FFFD}\"}");
    wire.send(nested(120)).await;
    assert_has(text(&wire.receive().await), "[[]]");
}

#[tokio::test]
async fn a_call_past_the_limit_is_refused_while_the_others_run_on() {
    let stage = Stage::new();
    let (_server, mut wire) = Wire::open(stage.source(), |config| config.max_calls(2)).await;
    for id in [10, 11] {
        wire.send(call(id, "hold", json!({}))).await;
    }
    stage.reaches((2, 0)).await;
    assert_has(
        text(&wire.call("echo", json!({})).await),
        "2 calls are in flight, which is the limit",
    );

    stage.release();
    for _ in 0..2 {
        assert_eq!(text(&wire.receive().await), "{}");
    }
    assert_eq!(text(&wire.call("echo", json!({})).await), "{}");
}

#[tokio::test]
async fn a_session_past_the_limit_is_refused_until_an_idle_one_expires() {
    let (_server, url) = start(http().max_sessions(1).idle_timeout(Duration::from_secs(1))).await;
    let first = session(&url).await;
    let begin = async || {
        messages(post(&url, &initialize()).send().await.unwrap())
            .await
            .remove(0)
    };
    assert_has(
        &begin().await["error"],
        "1 sessions are open, which is the limit",
    );

    while begin().await.get("error").is_some() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let expired = post(&url, &request(1, "ping", json!({}))).header("mcp-session-id", first);
    assert_eq!(expired.send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn without_state_there_is_no_session() {
    let (_server, url) = start(http().stateless(true)).await;
    let response = post(&url, &initialize()).send().await.unwrap();
    assert!(!response.headers().contains_key("mcp-session-id"));
    assert_eq!(
        messages(response).await[0]["result"]["capabilities"]["tools"],
        json!({})
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(300) })]

    #[test]
    fn a_session_outlives_any_damaged_line(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, r#"(\\|\\u|\\ud83d|"|[{}\[\],:é]|null|1e999)?"#), 1..4),
    ) {
        let mut line = Vec::from_iter(call(1, "echo", json!({"a": ["é", 1]})).to_string().chars());
        for (at, length, piece) in edits {
            let start = at.index(line.len());
            line.splice(start..line.len().min(start + length), piece.chars());
        }
        let answered = async {
            let (_server, mut wire) = Wire::open(Stage::new().source(), |config| config).await;
            wire.send(String::from_iter(line)).await;
            wire.send(request(777, "ping", json!({}))).await;
            while wire.receive().await["id"] != 777 {}
        };
        let in_time = async { tokio::time::timeout(Duration::from_secs(30), answered).await };
        prop_assert!(tokio::runtime::Runtime::new().unwrap().block_on(in_time).is_ok());
    }
}
