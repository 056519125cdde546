use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use fixture_servers::Listening;
use serde_json::{Value, json};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use toolnexus_core::testing::check_source;
use toolnexus_core::{ErrorKind, Status, ToolSource, ToolSourceExt};
use toolnexus_mcp::{McpConfig, McpOptions};

use crate::mock::Mock;
use crate::{assert_has, call, detail, failure, source, source_with};

fn is_call(message: &Value) -> bool {
    message["method"] == "tools/call"
}

/// Stops a server, and gives the client a turn in which to see that its connections have closed.
async fn stop(server: Listening) {
    drop(server);
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
}

#[tokio::test]
async fn a_server_on_http_keeps_the_contract_in_old_and_new_revisions() {
    let server = Listening::demo(0);
    for (pinned, revision) in [
        (None, "2026-07-28"),
        (Some("2025-11-25"), "2025-11-25"),
        (Some("2025-03-26"), "2025-03-26"),
    ] {
        let source = source(json!({"url": server.url("/mcp"), "protocolVersion": pinned})).await;
        let counted = source
            .execute("s_count", json!({"text": "a bc"}))
            .await
            .unwrap();
        assert_eq!(
            counted.structured_content(),
            Some(&json!({"words": 2, "characters": 4}))
        );
        assert_eq!(detail(&source, "protocol"), revision);
        check_source(&source, "s_echo", json!({"text": "hi"})).await;
    }
}

#[tokio::test]
async fn a_restarted_server_gets_a_new_handshake_and_the_call_succeeds() {
    let server = Listening::demo(0);
    let (port, entry) = (
        server.port(),
        json!({"url": server.url("/mcp"), "protocolVersion": "2025-11-25"}),
    );
    let source = source(entry).await;
    assert_eq!(call(&source, "s_echo", json!({"text": "a"})).await, "a");

    stop(server).await;
    let server = Listening::demo(port);
    assert_eq!(call(&source, "s_echo", json!({"text": "b"})).await, "b");

    stop(server).await;
    assert_has(
        source
            .execute("s_echo", json!({"text": "c"}))
            .await
            .unwrap_err(),
        "cannot connect",
    );
    assert_eq!(source.report().status().to_string(), "failed");
    let _server = Listening::demo(port);
    assert_eq!(call(&source, "s_echo", json!({"text": "d"})).await, "d");
    assert_eq!(source.report().status(), &Status::Connected);
}

#[tokio::test]
async fn a_server_that_stumbles_over_the_new_handshake_gets_the_old_one() {
    let stumbles = |message: &Value| {
        (message["method"] == "server/discover")
            .then(|| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    };
    let mock = Mock::start(stumbles).await;
    assert_eq!(
        call(&source(json!({"url": mock.url})).await, "s_echo", json!({})).await,
        json!({})
    );
}

#[tokio::test]
async fn a_call_that_may_have_run_is_never_sent_twice() {
    let cut_stream = || {
        (
            [(header::CONTENT_TYPE, "text/event-stream")],
            ": working\n\n",
        )
            .into_response()
    };
    let bad_gateway = || StatusCode::BAD_GATEWAY.into_response();
    for (respond, cause) in [
        (cut_stream as fn() -> _, "hung up"),
        (bad_gateway, "HTTP 502"),
    ] {
        let mock = Mock::start(move |message| is_call(message).then(respond)).await;
        let error = source(json!({"url": mock.url}))
            .await
            .execute("s_echo", json!({}))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unreachable, "{error}");
        assert_has(error, cause);
        assert_eq!(mock.count("tools/call"), 1);
    }
}

#[tokio::test]
async fn a_refusal_without_an_id_still_ends_its_call() {
    let refusal =
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "Too long"}});
    let mock = Mock::start(move |message| {
        is_call(message).then(|| (StatusCode::BAD_REQUEST, Json(refusal.clone())).into_response())
    })
    .await;
    assert_has(
        source(json!({"url": mock.url}))
            .await
            .execute("s_echo", json!({}))
            .await
            .unwrap()
            .output(),
        "Too long",
    );
}

#[tokio::test]
async fn a_reply_past_the_limit_is_refused() {
    let mock = Mock::start(|_| None).await;
    let source = source_with(
        json!({"url": mock.url}),
        McpOptions::new().max_message_size(1000),
    )
    .await;
    let error = source
        .execute("s_echo", json!({"text": "x".repeat(2000)}))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
}

#[tokio::test]
async fn headers_never_follow_a_redirect_or_an_endpoint_to_another_origin() {
    let other = Mock::start(|_| None).await;
    let (location, event) = (
        other.url.clone(),
        format!("event: endpoint\ndata: {}\n\n", other.url),
    );
    let redirects = Mock::start(move |_| {
        Some(
            (
                StatusCode::TEMPORARY_REDIRECT,
                [(header::LOCATION, location.clone())],
            )
                .into_response(),
        )
    })
    .await;
    let points_away = Mock::start(move |_| {
        Some(([(header::CONTENT_TYPE, "text/event-stream")], event.clone()).into_response())
    })
    .await;

    let headers = json!({"X-Key": "hunter2"});
    assert_has(
        failure(&source(json!({"url": redirects.url, "headers": headers})).await).await,
        "HTTP 307",
    );
    assert_has(
        failure(&source(json!({"type": "sse", "url": points_away.url, "headers": headers})).await)
            .await,
        "another origin",
    );
    assert_eq!(other.seen.lock().unwrap().len(), 0);
}

#[tokio::test]
async fn a_401_needs_a_sign_in_unless_the_entry_brings_its_own_credentials() {
    let mock = Mock::start(|_| {
        Some(
            (
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, "Bearer")],
            )
                .into_response(),
        )
    })
    .await;
    for (fields, status) in [
        (json!({"url": mock.url}), Status::NeedsSignIn),
        (json!({"url": mock.url, "type": "sse"}), Status::NeedsSignIn),
        (
            json!({"url": mock.url, "headers": {"Authorization": "Bearer old"}}),
            Status::Failed("HTTP 401 Unauthorized".into()),
        ),
    ] {
        let source = source(fields).await;
        failure(&source).await;
        assert_eq!(source.report().status(), &status);
    }
}

#[tokio::test]
async fn a_page_that_is_no_mcp_server_fails_in_one_short_line() {
    let page = "<html>\n<h1>Not here</h1>\n".to_owned() + &"<p>x</p>\n".repeat(5000);
    let mock =
        Mock::start(move |_| Some((StatusCode::NOT_FOUND, page.clone()).into_response())).await;
    let error = failure(&source(json!({"url": mock.url})).await)
        .await
        .to_string();
    assert_has(&error, "HTTP 404 Not Found: <html> <h1>Not here</h1>");
    assert!(error.len() < 600);
}

#[tokio::test]
async fn a_cookie_goes_back_to_the_server_that_set_it_and_to_no_other() {
    let sets_cookies = |message: &Value| {
        let cookie = message["params"]["arguments"]["set"].as_str()?.to_owned();
        let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": {"content": []}});
        Some(([(header::SET_COOKIE, cookie)], Json(reply)).into_response())
    };
    let mock = Mock::start(sets_cookies).await;
    let config =
        json!({"s": {"url": mock.url, "headers": {"Cookie": "own=1"}}, "other": {"url": mock.url}});
    let sources = McpConfig::load(config)
        .await
        .unwrap()
        .sources(&McpOptions::new());
    let last_cookie = || {
        mock.seen
            .lock()
            .unwrap()
            .last()
            .unwrap()
            .0
            .get(header::COOKIE)
            .cloned()
    };
    for (set, sent) in [
        ("route=a; Path=/; HttpOnly", "own=1; route=a"),
        ("route=b", "own=1; route=b"),
        ("own=2", "own=1; route=b"),
        ("route=; Expires=Thu, 01-Jan-1970 00:00:00 GMT", "own=1"),
    ] {
        call(&sources[0], "s_echo", json!({"set": set})).await;
        call(&sources[0], "s_echo", json!({})).await;
        assert_eq!(last_cookie().unwrap(), sent);
        call(&sources[1], "other_echo", json!({})).await;
        assert_eq!(last_cookie(), None);
    }
}

#[tokio::test]
async fn calls_reuse_a_connection() {
    for revision in ["2025-11-25", "2026-07-28"] {
        let server = Listening::demo(0);
        let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, port) = (
            format!("http://{}/mcp", relay.local_addr().unwrap()),
            server.port(),
        );
        let connections = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&connections);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = relay.accept().await {
                counted.fetch_add(1, Ordering::Relaxed);
                let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                client
                    .set_nodelay(true)
                    .and(server.set_nodelay(true))
                    .unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        });

        let source = source(json!({"url": url, "protocolVersion": revision})).await;
        for _ in 0..50 {
            assert_eq!(call(&source, "s_echo", json!({"text": "a"})).await, "a");
        }
        // The end of a reply's stream can come after the next call has begun.
        let connections = connections.load(Ordering::Relaxed);
        assert!(connections <= 8, "{connections} connections in {revision}");
    }
}
