//! A server on the official Python SDK, which speaks the old revisions and the new one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fixture_servers::{Listening, wait_until};
use serde_json::{Value, json};
use toolnexus::{CancellationToken, Context, ErrorKind, ToolSource};

use crate::{connect, detail, output, python, script};

async fn check(entry: Value, revision: &str) {
    let toolkit = connect(&entry).await;
    assert_eq!(detail(&toolkit, "mcp:s", "protocol"), revision);
    let sum = toolkit
        .execute("s_add", json!({"a": 2, "b": "3"}))
        .await
        .unwrap();
    assert_eq!(sum.structured_content(), Some(&json!({"result": 5})));
    if revision >= "2025-06-18" {
        assert_eq!(output(&toolkit, "s_greet", json!({})).await, "Hello, Ada");
    }

    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let cx =
        Context::new().with_progress(move |progress| sink.lock().unwrap().push(progress.done()));
    toolkit
        .execute_with("s_count", json!({"to": 3}), cx)
        .await
        .unwrap();
    assert_eq!(*seen.lock().unwrap(), [1.0, 2.0, 3.0]);

    let token = CancellationToken::new();
    let cx = Context::new()
        .with_cancellation(token.clone())
        .with_progress(move |_| token.cancel());
    assert_eq!(
        toolkit
            .execute_with("s_wait", json!({}), cx)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Cancelled
    );
    let cancelled = async { while output(&toolkit, "s_cancelled", json!({})).await != "1" {} };
    tokio::time::timeout(Duration::from_secs(30), cancelled)
        .await
        .expect("the server stops the call");

    output(&toolkit, "s_grow", json!({})).await;
    wait_until("the new tool is listed", || {
        toolkit.get("s_grown").is_some()
    })
    .await;

    assert!(toolkit.instructions().unwrap().ends_with("Adds numbers."));
    let (library, cx) = (toolkit.library().unwrap(), Context::new());
    let args = serde_json::from_value(json!({"code": "x"})).unwrap();
    let prompt = library.get_prompt("s_review", args, &cx).await.unwrap();
    assert_eq!(prompt.messages()[0].content().as_text(), Some("Review x"));
    assert_eq!(
        library.read_resource("note://rust", &cx).await.unwrap()[0].text(),
        Some("A note on rust")
    );
    toolkit.close().await.unwrap();
}

#[tokio::test]
async fn stdio_in_every_revision() {
    for revision in [
        "2024-11-05",
        "2025-03-26",
        "2025-06-18",
        "2025-11-25",
        "2026-07-28",
    ] {
        let command = json!(["python", "-B", script("sdk_server.py"), "stdio"]);
        check(
            json!({"command": command, "protocolVersion": revision}),
            revision,
        )
        .await;
    }
}

#[tokio::test]
async fn streamable_http_old_and_new() {
    for (pinned, revision) in [(None, "2026-07-28"), (Some("2025-11-25"), "2025-11-25")] {
        let server = Listening::start(python("sdk_server.py").arg("http"));
        check(
            json!({"url": server.url("/mcp"), "protocolVersion": pinned}),
            revision,
        )
        .await;
    }
}

#[tokio::test]
async fn legacy_sse_as_the_fallback() {
    let server = Listening::start(python("sdk_server.py").arg("sse"));
    check(json!({"url": server.url("/sse")}), "2025-11-25").await;
}
