use std::sync::{Arc, Mutex};

use fixture_servers::{FaultServer, wait_until};
use futures_util::future::join_all;
use serde_json::json;
use toolnexus_core::{
    CancellationToken, Context, ErrorKind, Guards, Status, ToolSource, ToolSourceExt,
};
use toolnexus_mcp::McpOptions;

use crate::{assert_has, call, source, source_with};

#[tokio::test]
async fn every_kind_of_content_arrives_whole() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    for result in [
        json!({
            "content": [
                {"type": "text", "text": "a", "annotations": {"audience": ["user"], "priority": 0.7}, "_meta": {"k": 1}},
                {"type": "image", "data": "AAAA", "mimeType": "image/png"},
                {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
                {"type": "resource", "resource": {"uri": "a://t", "mimeType": "text/plain", "text": "t"}},
                {"type": "resource", "resource": {"uri": "a://b", "blob": "AAAA"}},
                {"type": "resource_link", "uri": "a://l", "name": "l", "description": "d", "size": 3},
            ],
            "structuredContent": {"n": 9007199254740993_u64, "f": 0.1},
            "isError": true,
            "_meta": {"trace": "t"},
        }),
        json!({"content": [{"type": "hologram", "frames": 3}, {"type": "text", "text": "kept"}]}),
        json!({"content": [], "structuredContent": {"only": true}}),
    ] {
        assert_eq!(
            json!(source.execute("s_reply", result.clone()).await.unwrap()),
            result
        );
    }
    assert_eq!(
        source.execute("s_reply", json!({})).await.unwrap().output(),
        ""
    );
}

#[tokio::test]
async fn a_protocol_error_carries_the_server_s_words_and_the_connection_lives_on() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    let refuse = |code| {
        source.execute(
            "s_refuse",
            json!({"error": {"code": code, "message": "not today", "data": {"why": 1}}}),
        )
    };
    assert_eq!(
        refuse(-32602).await.unwrap_err().kind(),
        ErrorKind::InvalidArguments
    );
    let failed = refuse(-32603).await.unwrap();
    assert!(failed.is_error() && failed.output().ends_with(r#"not today {"why":1}"#));
    let malformed = source
        .execute("s_reply", json!({"content": 5}))
        .await
        .unwrap();
    assert_has(malformed.output(), "sent a malformed result");
    assert_eq!(
        (server.pids().len(), server.received("tools/call").len()),
        (1, 3)
    );
}

#[tokio::test]
async fn a_reply_that_is_not_quite_json_is_mended_or_fails_its_call_at_once() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry_with(json!({"timeout": 900}))).await;
    let deep = "[".repeat(140) + &"]".repeat(140);
    for (before, text, expected) in [
        (
            "",
            r#""cut \ud83d, whole \ud83e\udd80, plain \\ud83d""#,
            "cut \u{FFFD}, whole 🦀, plain \\ud83d",
        ),
        ("Working... ", r#""done""#, "done"),
        ("", "NaN", "its reply cannot be read: it is not JSON"),
        ("", &deep, "it nests deeper than 128 levels"),
    ] {
        let result = format!(r#""result": {{"content": [{{"type": "text", "text": {text}}}]}}"#);
        for line in [
            format!(r#"{{"jsonrpc": "2.0", "id": ID, {result}}}"#),
            format!(r#"{{{result},"jsonrpc":"2.0","id":ID}}"#),
        ] {
            assert_has(
                source
                    .execute("s_raw", json!({"line": before.to_owned() + &line}))
                    .await
                    .unwrap()
                    .output(),
                expected,
            );
        }
    }
}

#[tokio::test]
async fn garbage_on_stdout_and_megabytes_on_stderr_do_no_harm() {
    let server = FaultServer::new(json!({"garbage": true}));
    let source = source(server.entry()).await;
    assert_eq!(
        call(&source, "s_flood", json!({"stderr": 8 << 20, "stdout": 3})).await,
        "xxx"
    );
    let has_stderr = || source.report().details().any(|(name, _)| name == "stderr");
    wait_until("the line on stderr has been read", has_stderr).await;
    assert!(crate::detail(&source, "stderr").len() < 2000);
}

#[tokio::test]
async fn a_result_of_twenty_megabytes_arrives_whole() {
    let server = FaultServer::new(json!({}));
    let result = source(server.entry())
        .await
        .execute("s_flood", json!({"stdout": 20_000_000}))
        .await;
    assert_eq!(result.unwrap().output().len(), 20_000_000);
}

#[tokio::test]
async fn a_message_past_the_limit_fails_its_own_call_only() {
    let server = FaultServer::new(json!({}));
    let source = source_with(server.entry(), McpOptions::new().max_message_size(10_000)).await;
    let error = source
        .execute("s_flood", json!({"stdout": 1_000_000}))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert_has(error, "limit of 10000 bytes");
    assert_eq!(call(&source, "s_flood", json!({"stdout": 1})).await, "x");
    assert_eq!(server.pids().len(), 1);
}

#[tokio::test]
async fn a_call_that_times_out_is_cancelled_or_is_dropped_is_cancelled_on_the_server() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry_with(json!({"toolTimeout": 0.3}))).await;

    assert_eq!(
        source
            .execute("s_hang", json!({}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::TimedOut
    );
    let token = CancellationToken::new();
    let cancelled = source.execute_with(
        "s_progress",
        json!({"pause": 10}),
        Context::new().with_cancellation(token.clone()),
    );
    let (cancelled, ()) = tokio::join!(cancelled, async {
        server.wait_for("tools/call", 2).await;
        token.cancel();
    });
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
    tokio::select! {
        outcome = source.execute("s_progress", json!({"pause": 10})) => panic!("{outcome:?}"),
        () = server.wait_for("tools/call", 3) => {}
    }

    server.wait_for("notifications/cancelled", 3).await;
    let ids = |method, path| {
        Vec::from_iter(
            server
                .received(method)
                .iter()
                .map(|message| message.pointer(path).cloned()),
        )
    };
    assert_eq!(
        ids("notifications/cancelled", "/params/requestId"),
        ids("tools/call", "/id")
    );
    assert_eq!(source.report().status(), &Status::Connected);
}

#[tokio::test]
async fn progress_arrives_in_order_and_extends_the_timeout_up_to_the_ceiling() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry_with(json!({"toolTimeout": 1}))).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let cx = Context::new().with_progress(move |progress| {
        sink.lock()
            .unwrap()
            .push((progress.done(), progress.total()))
    });

    let result = source
        .execute_with("s_progress", json!({"steps": 30, "pause": 50}), cx)
        .await;
    assert_eq!(result.unwrap().output(), "finished");
    assert_eq!(
        *seen.lock().unwrap(),
        Vec::from_iter((1..=30).map(|step| (f64::from(step), Some(30.0))))
    );

    let guards = Guards::new().timeout_ceiling(std::time::Duration::from_millis(1200));
    let endless = guards.wrap(source.resolve("s_progress").await.unwrap());
    let args = serde_json::from_value(json!({"pause": 20})).unwrap();
    assert_has(
        endless.call(args, &Context::new()).await.unwrap_err(),
        "timed out after 1.2s",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_in_flight_share_one_process_and_never_cross() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    let echoed = join_all((0..100).map(|n| call(&source, "s_echo", json!({"n": n})))).await;
    assert!(
        echoed
            .iter()
            .map(|echo| echo["arguments"]["n"].as_i64().unwrap())
            .eq(0..100)
    );
    assert_eq!(server.pids().len(), 1);
}

#[tokio::test]
async fn a_reply_in_a_form_that_mcp_does_not_allow_still_ends_its_call() {
    let server = FaultServer::new(json!({"version": "2025-03-26"}));
    let source = source(server.entry_with(json!({"toolTimeout": 20}))).await;
    let done = r#""result": {"content": [{"type": "text", "text": "done"}]}"#;
    let log = r#"{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": 1}}"#;
    for (line, expected) in [
        (format!(r#"{{"jsonrpc": "2.0", "id": ID, {done}, "error": null}}"#), "done"),
        (format!(r#"[{log}, {{"jsonrpc": "2.0", "id": ID, {done}}}]"#), "done"),
        (r#"{"jsonrpc": "2.0", "id": ID, "error": {"message": "no code"}}"#.into(), "no code"),
        (r#"{"jsonrpc": "2.0", "id": ID, "error": {"code": "E7", "message": "odd code"}}"#.into(), "odd code"),
        (r#"{"jsonrpc": "2.0", "id": ID, "error": "bare words"}"#.into(), "bare words"),
        (r#"{"jsonrpc": "2.0", "id": ID, "result": null, "error": {"code": 1, "message": "both"}}"#.into(), "both"),
        (r#"{"id": ID, "result": {"content": [{"type": "text", "text": "no version"}]}}"#.into(), "no version"),
        (r#"{"jsonrpc": "1.0", "id": ID, "error": "old version"}"#.into(), "old version"),
        (r#"{"jsonrpc": "2.0", "id": ID}"#.into(), "neither a result nor an error"),
        (r#"{"jsonrpc": "2.0", "id": ID, "error": null}"#.into(), "neither a result nor an error"),
        (r#"{"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "no id"}}"#.into(), "no id"),
        (r#"{"jsonrpc": "2.0", "error": {"code": -32700, "message": "none at all"}}"#.into(), "none at all"),
    ] {
        let result = source.execute("s_raw", json!({"line": line})).await;
        assert_has(result.unwrap().output(), expected);
    }
    assert_eq!(server.pids().len(), 1);
}

#[tokio::test]
async fn an_error_without_an_id_is_given_to_no_call_while_several_are_in_flight() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    let gate = server.folder().join("gate");
    let stray = json!({"id": null, "error": {"code": -32700, "message": "whose?"}});
    let (held, ()) = tokio::join!(call(&source, "s_echo", json!({"waitFor": gate})), async {
        server.wait_for("tools/call", 1).await;
        assert_eq!(call(&source, "s_notify", stray).await, "sent");
        std::fs::write(&gate, "").unwrap();
    });
    assert_eq!(held["tool"], "echo");
}
