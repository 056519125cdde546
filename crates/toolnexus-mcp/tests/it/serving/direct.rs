//! A call that sends nothing but its result is answered without rmcp, and behaves like any other.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::Request;
use axum::response::Response;
use serde_json::{Value, json};
use tokio::time::sleep;
use toolnexus_core::{Content, FnTool, ToolList, ToolResult};
use toolnexus_mcp::{McpServer, McpServerConfig};
use tower_service::Service;

use super::{NEW, OLD, Stage, Wire, call, initialize, request, text};

/// A mounted server and one client, with no socket between them, so that the clock can be paused.
struct Mounted {
    server: McpServer,
    headers: Vec<(&'static str, String)>,
}

impl Mounted {
    async fn start(tools: ToolList, config: McpServerConfig) -> Self {
        Self {
            server: McpServer::start(tools, config).await.unwrap(),
            headers: vec![("host", "localhost".into())],
        }
    }

    async fn in_session(tools: ToolList, config: McpServerConfig) -> Self {
        let mut this = Self::start(tools, config).await;
        let opened = this.post(initialize()).await;
        let id = opened.headers()["mcp-session-id"].to_str().unwrap();
        this.headers.push(("mcp-session-id", id.into()));
        this
    }

    fn send(&self, method: &str, body: String) -> impl Future<Output = Response> + use<> {
        let request = Request::builder()
            .method(method)
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json");
        let headers = self.headers.iter();
        let request = headers.fold(request, |it, (name, value)| it.header(*name, value));
        let response = (self.server.service()).call(request.body(Body::from(body)).unwrap());
        async { response.await.unwrap() }
    }

    fn post(&self, message: Value) -> impl Future<Output = Response> + use<> {
        self.send("POST", message.to_string())
    }
}

/// The status, whether the body is streamed, and the messages.
async fn read(response: Response) -> (u16, bool, Vec<Value>) {
    let (head, body) = response.into_parts();
    let is_stream = body.size_hint().exact().is_none();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let lines = str::from_utf8(&body).unwrap().lines();
    let messages = lines.filter_map(|it| serde_json::from_str(it.trim_start_matches("data:")).ok());
    (head.status.as_u16(), is_stream, messages.collect())
}

fn cancel(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

fn stateless(mut call: Value) -> Value {
    call["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": NEW,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    call
}

fn stateless_headers(tool: &str) -> [(&'static str, String); 3] {
    [
        ("mcp-protocol-version", NEW.into()),
        ("mcp-method", "tools/call".into()),
        ("mcp-name", tool.into()),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_streamed_only_if_its_call_is_slow_or_has_progress() {
    let stage = Stage::new();
    let client = Mounted::in_session(stage.source(), McpServerConfig::mounted()).await;
    let quick = client.post(call(1, "echo", json!({}))).await;
    assert_eq!(quick.headers()["content-type"], "text/event-stream");
    let (_, is_stream, quick) = read(quick).await;
    assert_eq!((is_stream, text(&quick[0])), (false, "{}"));

    let slow = client.post(call(2, "hold", json!({"n": 2}))).await;
    stage.release();
    let (_, is_stream, slow) = read(slow).await;
    assert_eq!((is_stream, text(&slow[0])), (true, r#"{"n":2}"#));

    let mut reporting = call(3, "hold", json!({"n": 3}));
    reporting["params"]["_meta"] = json!({"progressToken": "p"});
    let (_, is_stream, sent) = read(client.post(reporting).await).await;
    assert_eq!(sent[0]["params"]["progressToken"], "p");
    assert_eq!((is_stream, text(&sent[1])), (true, r#"{"n":3}"#));
    // Neither of the two has run a second time on its way to rmcp.
    stage.reaches((2, 0)).await;
}

#[tokio::test]
async fn a_direct_reply_is_the_one_that_rmcp_would_send() {
    let results = [
        ToolResult::error("no").with_metadata("key", 1),
        ToolResult::text("three").with_structured_content(json!([1, 2, 3])),
        ToolResult::new([]).with_structured_content(json!({"a": null})),
        ToolResult::new([
            Content::resource_link("a:b", "b"),
            Content::audio("AA==", "audio/wav"),
        ]),
    ];
    for (result, revision) in results.iter().flat_map(|it| {
        ["2024-11-05", "2025-03-26", OLD, NEW].map(|revision| (it.clone(), revision))
    }) {
        let tool = FnTool::new("t", "Answers.", move |_: Value| result.clone());
        let config = McpServerConfig::mounted().stateless(true);
        let mut client = Mounted::start(ToolList::new("s", [tool]), config).await;
        let mut message = call(1, "t", json!({}));
        if revision == NEW {
            message = stateless(message);
            client.headers.extend(stateless_headers("t"));
        } else {
            client
                .headers
                .push(("mcp-protocol-version", revision.into()));
        }
        let direct = read(client.post(message.clone()).await).await;
        assert!(direct.2[0]["result"].is_object(), "{direct:?}");
        // A message that starts with a space is left to rmcp.
        let by_rmcp = read(client.send("POST", format!(" {message}")).await).await;
        assert_eq!((direct.0, direct.2), (by_rmcp.0, by_rmcp.2), "{revision}");
    }
}

#[tokio::test]
async fn a_call_whose_headers_are_wrong_is_refused_and_does_not_run() {
    let stage = Stage::new();
    for (name, value, status) in [
        ("host", "elsewhere.example", 403),
        ("origin", "https://elsewhere.example", 403),
        ("mcp-name", "echo", 400),
        ("mcp-method", "tools/list", 400),
        ("mcp-protocol-version", OLD, 400),
    ] {
        let mut client = Mounted::start(stage.source(), McpServerConfig::mounted()).await;
        // What was allowed for one request must not let the next one pass.
        client.post(request(1, "ping", json!({}))).await;
        client.headers.extend(stateless_headers("hold"));
        client.headers.retain(|(other, _)| *other != name);
        client.headers.push((name, value.into()));
        let response = client.post(stateless(call(1, "hold", json!({})))).await;
        assert_eq!(response.status(), status, "{name}");
    }
    stage.reaches((0, 0)).await;
}

#[tokio::test]
async fn a_call_that_rmcp_would_refuse_does_not_run() {
    let stage = Stage::new();
    let client = Mounted::in_session(stage.source(), McpServerConfig::mounted()).await;
    let meta = r#"{"progressToken":"p"}"#;
    for params in [
        format!(r#"{{"name":"hold","_meta":{meta},"x":1e999}}"#),
        format!(r#"{{"name":"hold","_meta":{meta},"arguments":null}}"#),
        format!(r#"["hold",{{}},{meta}]"#),
    ] {
        let message =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        let (.., replies) = read(client.send("POST", message).await).await;
        assert!(replies[0]["error"].is_object(), "{params}");
    }
    stage.reaches((0, 0)).await;
}

#[tokio::test(start_paused = true)]
async fn closing_a_session_cancels_its_calls_at_once_also_beside_one_that_rmcp_has() {
    let stage = Stage::new();
    let client = Mounted::in_session(stage.source(), McpServerConfig::mounted()).await;
    let _streamed = client.post(call(1, "hold", json!({}))).await;
    let quick = tokio::spawn(client.post(call(2, "hold", json!({}))));
    stage.reaches((2, 0)).await;
    client.send("DELETE", String::new()).await;
    sleep(Duration::from_millis(100)).await;
    assert_eq!(*stage.counts.borrow(), (2, 2));
    assert_eq!(read(quick.await.unwrap()).await, (200, false, vec![]));
}

#[tokio::test]
async fn a_cancelled_call_gets_no_reply() {
    let stage = Stage::new();
    let client = Mounted::in_session(stage.source(), McpServerConfig::mounted()).await;
    let held = tokio::spawn(client.post(call(1, "hold", json!({}))));
    stage.reaches((1, 0)).await;
    client.post(cancel(1)).await;
    assert_eq!(read(held.await.unwrap()).await, (200, false, vec![]));
    stage.reaches((1, 1)).await;

    let (_server, mut wire) = Wire::open(stage.source(), |it| it).await;
    wire.call("echo", json!({})).await;
    wire.send(call(2, "hold", json!({}))).await;
    stage.reaches((2, 1)).await;
    wire.send(cancel(2)).await;
    stage.reaches((2, 2)).await;
    wire.send(request(3, "ping", json!({}))).await;
    assert_eq!(wire.receive().await["id"], 3);
}

#[tokio::test(start_paused = true)]
async fn a_call_outlasts_its_request_but_not_its_session() {
    let stage = Stage::new();
    let client = Mounted::in_session(stage.source(), McpServerConfig::mounted()).await;
    let held = tokio::spawn(client.post(call(1, "hold", json!({}))));
    stage.reaches((1, 0)).await;
    held.abort();
    sleep(Duration::from_secs(10)).await;
    stage.reaches((1, 0)).await;

    client.send("DELETE", String::new()).await;
    stage.reaches((1, 1)).await;
    assert_eq!(client.post(call(2, "hold", json!({}))).await.status(), 404);
}

#[tokio::test]
async fn without_a_session_a_call_ends_with_its_request_and_is_audited() {
    let (stage, folder) = (Stage::new(), tempfile::tempdir().unwrap());
    let file = folder.path().join("audit.jsonl");
    let config = McpServerConfig::mounted().stateless(true).audit_file(&file);
    let client = Mounted::start(stage.source(), config).await;
    let held = tokio::spawn(client.post(call(1, "hold", json!({}))));
    stage.reaches((1, 0)).await;
    held.abort();
    stage.reaches((1, 1)).await;
    client.server.shutdown().await.unwrap();
    let line: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert_eq!(line["tool"], "hold");
}

#[tokio::test(start_paused = true)]
async fn a_session_that_only_calls_is_not_idle() {
    let minute = Duration::from_secs(60);
    let config = McpServerConfig::mounted().idle_timeout(minute);
    let client = Mounted::in_session(Stage::new().source(), config).await;
    for pause in [0.005, 0.999, 0.5, 0.005, 0.999, 0.999] {
        sleep(minute.mul_f64(pause)).await;
        assert_eq!(client.post(call(1, "echo", json!({}))).await.status(), 200);
    }
    sleep(minute.mul_f64(1.05)).await;
    assert_eq!(client.post(call(1, "echo", json!({}))).await.status(), 404);
}
