use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use fixture_servers::Listening;
use serde_json::{Value, json};
use toolnexus_core::testing::check_source;
use toolnexus_core::{ErrorKind, Status, ToolSource, ToolSourceExt};
use toolnexus_mcp::McpOptions;

use crate::mock::Mock;
use crate::{assert_has, call, detail, failure, source, source_with};

fn is_call(message: &Value) -> bool {
    message["method"] == "tools/call"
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

    drop(server);
    let server = Listening::demo(port);
    assert_eq!(call(&source, "s_echo", json!({"text": "b"})).await, "b");

    drop(server);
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
