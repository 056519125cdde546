//! The everything server, on the official TypeScript SDK.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fixture_servers::Listening;
use serde_json::{Value, json};
use toolnexus::{Content, Context, ToolSource};

use crate::{connect, node, output};

fn everything(transport: &str, port: u16) -> Listening {
    let mut command = node("mcp-server-everything");
    command
        .arg(transport)
        .env("PORT", port.to_string())
        .env("PRINT_PORT", "1");
    Listening::start(command.stderr(std::process::Stdio::null()))
}

async fn check(entry: Value) {
    let toolkit = connect(&entry).await;
    assert_eq!(
        output(&toolkit, "s_echo", json!({"message": "é\n"})).await,
        "Echo: é\n"
    );
    let image = toolkit
        .execute("s_get-tiny-image", json!({}))
        .await
        .unwrap();
    assert!(
        matches!(&image.content()[1], Content::Image { mime_type, .. } if mime_type == "image/png")
    );
    let weather = toolkit
        .execute("s_get-structured-content", json!({"location": "Chicago"}))
        .await
        .unwrap();
    assert!(weather.structured_content().unwrap()["temperature"].is_number());
    assert!(
        output(&toolkit, "s_trigger-elicitation-request", json!({}))
            .await
            .contains("Name: Ada")
    );

    let reports = Arc::new(AtomicUsize::new(0));
    let counter = reports.clone();
    let cx = Context::new().with_progress(move |_| _ = counter.fetch_add(1, Ordering::SeqCst));
    toolkit
        .execute_with(
            "s_trigger-long-running-operation",
            json!({"duration": 0.3, "steps": 3}),
            cx,
        )
        .await
        .unwrap();
    assert_eq!(reports.load(Ordering::SeqCst), 3);

    assert!(toolkit.instructions().unwrap().contains("Everything"));
    let (library, cx) = (toolkit.library().unwrap(), Context::new());
    assert_eq!(
        library
            .get_prompt("s_simple-prompt", Default::default(), &cx)
            .await
            .unwrap()
            .messages()
            .len(),
        1
    );
    let resource = library.resources().await.unwrap().remove(0);
    assert_eq!(
        library.read_resource(resource.uri(), &cx).await.unwrap()[0].uri(),
        resource.uri()
    );
    toolkit.close().await.unwrap();
}

#[tokio::test]
async fn stdio() {
    check(json!({"command": "mcp-server-everything"})).await;
}

#[tokio::test]
async fn streamable_http() {
    let server = everything("streamableHttp", 0);
    check(json!({"url": server.url("/mcp")})).await;
}

#[tokio::test]
async fn legacy_sse_by_name_and_as_the_fallback() {
    let server = everything("sse", 0);
    check(json!({"type": "sse", "url": server.url("/sse")})).await;
    check(json!({"url": server.url("/sse")})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restarted_server_is_found_again() {
    for (transport, path) in [("streamableHttp", "/mcp"), ("sse", "/sse")] {
        let server = everything(transport, 0);
        let (port, toolkit) = (
            server.port(),
            connect(&json!({"url": server.url(path)})).await,
        );
        drop(server);
        let _server = everything(transport, port);
        // This tool is neither read-only nor idempotent.
        assert!(
            output(&toolkit, "s_toggle-subscriber-updates", json!({}))
                .await
                .starts_with("Started")
        );
    }
}

#[tokio::test]
async fn the_filesystem_server_keeps_its_folders_unless_the_user_sets_roots() {
    let (allowed, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut entry = json!({"command": "mcp-server-filesystem", "args": [allowed.path()]});
    let folders = async |toolkit| output(toolkit, "s_list_allowed_directories", json!({})).await;
    let without_roots = connect(&entry).await;
    assert!(
        folders(&without_roots)
            .await
            .ends_with(allowed.path().to_str().unwrap())
    );

    entry["roots"] = json!([root.path()]);
    let with_roots = connect(&entry).await;
    let replaced = async {
        while !folders(&with_roots)
            .await
            .ends_with(root.path().to_str().unwrap())
        {}
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), replaced)
        .await
        .unwrap();
}
