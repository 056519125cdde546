//! Large structured content passes through unparsed, and arrives as if it had been parsed.

use std::sync::Arc;

use fixture_servers::FaultServer;
use serde_json::{Value, json};
use toolnexus_core::ToolSourceExt;
use toolnexus_mcp::{McpOptions, McpServer, McpSource};

use super::{NEW, OLD, Wire, call, client, http, messages, post, session, text};
use crate::assert_has;

const SIZE: usize = 300_000;

async fn upstream() -> (FaultServer, Arc<McpSource>) {
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let server = FaultServer::new(json!({"tools": [tool("rows"), tool("raw")]}));
    let entry = server.entry_with(json!({"prefix": ""}));
    (
        server,
        Arc::new(crate::source_with(entry, McpOptions::new()).await),
    )
}

/// The arguments for which `raw` replies with this value, beside enough text to be large.
fn reply_with(value: &str) -> Value {
    let data = format!(r#"{{"pad":"{}","value":{value}}}"#, "x".repeat(SIZE));
    json!({"line": format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{{"structuredContent":{data}}}}}"#)})
}

#[tokio::test]
async fn it_arrives_whole_on_each_transport() {
    let (_upstream, source) = upstream().await;
    let arguments = json!({"bytes": SIZE, "asText": true});
    let expected = source.execute("rows", arguments.clone()).await.unwrap();
    let data = expected.structured_content().unwrap();
    assert_eq!(data["rows"][1000]["name"], "a \"row\"");
    assert_eq!(expected.clone().take_unparsed_content(), None);

    let (_server, mut wire) = Wire::open(source.clone(), |it| it).await;
    assert_eq!(
        wire.call("rows", arguments.clone()).await["result"],
        json!(expected)
    );
    let server = McpServer::start(source, http()).await.unwrap();
    for revision in [OLD, NEW] {
        let client = client(&server, revision).await;
        let result = client.execute("rows", arguments.clone()).await.unwrap();
        assert!(result == expected, "{revision}");
    }
}

#[tokio::test]
async fn it_is_repaired_or_refused_as_a_small_one_is() {
    let (_upstream, source) = upstream().await;
    let (_server, mut wire) = Wire::open(source, |it| it).await;
    for (sent, expected) in [
        (r#""\ud83d \ud83d\ude00""#, json!("\u{FFFD} 😀")),
        ("[1,\r2]", json!([1, 2])),
    ] {
        let reply = wire.call("raw", reply_with(sent)).await;
        assert_eq!(reply["result"]["structuredContent"]["value"], expected);
    }
    for (sent, cause) in [
        ("1e999".to_owned(), "number out of range"),
        ("[".repeat(200) + &"]".repeat(200), "recursion limit"),
    ] {
        let reply = wire.call("raw", reply_with(&sent)).await;
        assert_eq!(reply["result"]["isError"], true);
        assert_has(text(&reply), cause);
    }
}

#[tokio::test]
async fn a_client_that_resumes_its_stream_gets_it_again() {
    let (_upstream, source) = upstream().await;
    let server = McpServer::start(source, http()).await.unwrap();
    let url = server.url().unwrap();
    let session = session(&url).await;
    let first = post(&url, &call(1, "rows", json!({"bytes": SIZE})));
    let first = first.header("mcp-session-id", &session).send().await;
    let first = first.unwrap().text().await.unwrap();
    let event = first.lines().find_map(|line| line.strip_prefix("id:"));

    let again = (reqwest::Client::new().get(&url))
        .header("accept", "text/event-stream")
        .header("mcp-session-id", &session)
        .header("last-event-id", event.unwrap().trim());
    let again = messages(again.send().await.unwrap()).await;
    assert_eq!(again[0]["result"]["structuredContent"]["rows"][7]["id"], 7);
}
