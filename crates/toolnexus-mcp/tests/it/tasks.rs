//! Tools that run as tasks. `cargo xtask interop` runs the everything server's.

use fixture_servers::FaultServer;
use serde_json::{Value, json};
use toolnexus_core::{ToolSource, ToolSourceExt};

use crate::{assert_has, call, source};

/// A server whose tool `slow` needs a task, and that answers these methods with these results.
fn server(results: Value, delays: Value) -> FaultServer {
    let results = results.as_object().unwrap().iter();
    let replies = results.map(|(method, result)| (method.clone(), json!({"result": result})));
    FaultServer::new(json!({
        "capabilities": {"tools": {}, "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}},
        "tools": [{"name": "slow", "execution": {"taskSupport": "required"}}],
        "replies": Value::from_iter(replies),
        "delays": delays,
    }))
}

fn task(status: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!({"taskId": "t1", "status": status, "createdAt": time, "lastUpdatedAt": time, "ttl": 60_000, "pollInterval": 50})
}

fn done() -> Value {
    json!({"content": [{"type": "text", "text": "done"}]})
}

#[tokio::test]
async fn a_task_may_outlast_the_timeout_while_its_server_says_that_it_is_working() {
    let results = json!({"tools/call": {"task": task("working")}, "tasks/get": task("working"), "tasks/result": done()});
    let server = server(results, json!({"tasks/result": 2000}));
    let source = source(server.entry_with(json!({"toolTimeout": 1}))).await;
    assert_eq!(call(&source, "s_slow", json!({})).await, "done");
    assert!(server.received("tools/call")[0]["params"]["task"].is_object());
    source.close().await.unwrap();
    assert!(server.received("tasks/cancel").is_empty());
}

#[tokio::test]
async fn a_call_that_is_given_up_cancels_its_task() {
    let results = json!({"tools/call": {"task": task("working")}, "tasks/get": task("working")});
    let server = server(results, json!({"tasks/result": 600_000}));
    let source = source(server.entry()).await;
    tokio::select! {
        outcome = source.execute("s_slow", json!({})) => panic!("{outcome:?}"),
        () = server.wait_for("tasks/get", 1) => {}
    }
    server.wait_for("tasks/cancel", 1).await;
    assert_eq!(server.received("tasks/cancel")[0]["params"]["taskId"], "t1");
}

#[tokio::test]
async fn in_the_extension_the_status_holds_the_result_or_the_failure() {
    let status = |kind: &str, status: &str, key: &str, value: Value| {
        let time = "2026-01-01T00:00:00Z";
        json!({"resultType": kind, "taskId": "t1", "status": status, "createdAt": time, "lastUpdatedAt": time, "ttlMs": 60_000, "pollIntervalMs": 50, key: value})
    };
    for (last, expected) in [
        (status("complete", "completed", "result", done()), "done"),
        (
            status(
                "complete",
                "failed",
                "error",
                json!({"code": -32603, "message": "out of tea"}),
            ),
            "ended the task as `failed`: out of tea",
        ),
    ] {
        let first = status("task", "working", "statusMessage", "Brewing.".into());
        let server = server(json!({"tools/call": first, "tasks/get": last}), json!({}));
        let result = source(server.entry())
            .await
            .execute("s_slow", json!({}))
            .await;
        assert_has(result.unwrap().output(), expected);
    }
}
