use std::path::Path;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Stage, Wire, call};

fn lines(file: &Path) -> Vec<Value> {
    std::fs::read_to_string(file)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn every_call_gets_a_line_without_its_arguments() {
    let (folder, stage) = (tempfile::tempdir().unwrap(), Stage::new());
    let file = folder.path().join("audit.jsonl");
    let (_server, mut wire) = Wire::open(stage.source(), |config| {
        config.audit_file(&file).max_calls(1)
    })
    .await;
    wire.call("echo", json!({"password": "hunter2"})).await;
    wire.call("no\nsuch", json!({})).await;
    wire.call("ask", json!({})).await;
    wire.send(call(2, "hold", json!({}))).await;
    stage.reaches((2, 0)).await;
    wire.call("echo", json!({})).await;

    let mut lines = lines(&file);
    let facts = Vec::from_iter(lines.iter().map(|line| {
        json!([
            line["client"],
            line["source"],
            line["tool"],
            line["outcome"]
        ])
    }));
    assert_eq!(
        json!(facts),
        json!([
            ["wire", "stage", "echo", "ok"],
            ["wire", null, "no\nsuch", "unknown-tool"],
            ["wire", "stage", "ask", "error"],
            ["wire", null, "echo", "limit-exceeded"],
        ])
    );
    let first = lines.remove(0);
    assert!(first["time"].as_str().unwrap().ends_with('Z') && first["durationMs"].is_number());
    assert!(!first.to_string().contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn servers_share_a_file_and_no_line_is_torn() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("audit.jsonl");
    join_all(["a", "b", "c"].map(async |letter| {
        let (_server, mut wire) = Wire::open(Stage::new().source(), |config| {
            config.audit_file(&file).audit_arguments(true)
        })
        .await;
        for _ in 0..20 {
            wire.call("echo", json!({"text": letter.repeat(50_000)}))
                .await;
        }
    }))
    .await;
    let lengths = Vec::from_iter(
        lines(&file)
            .iter()
            .map(|line| line["arguments"]["text"].as_str().unwrap().len()),
    );
    assert_eq!(lengths, [50_000; 60]);
}
