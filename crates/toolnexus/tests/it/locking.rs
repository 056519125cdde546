//! A lock file, in the library.

use std::fs;
use std::path::{Path, PathBuf};

use fixture_servers::{FaultServer, wait_until};
use serde_json::{Value, json};
use toolnexus::{ErrorKind, Scope, Toolkit, ToolkitBuilder};

use crate::{builder, names, notices, output, refusal, says, tools};

fn over(server: &FaultServer) -> ToolkitBuilder {
    builder().mcp_config(json!({"s": server.entry()}))
}

/// Locks the server as it is now.
async fn lock(server: &FaultServer) -> PathBuf {
    let (file, toolkit) = (
        server.folder().join("tools.lock"),
        over(server).build().await.unwrap(),
    );
    toolkit.write_lock(&file).await.unwrap();
    toolkit.close().await.unwrap();
    file
}

async fn under(file: &Path, builder: ToolkitBuilder) -> Toolkit {
    builder.lock_file(file).build().await.unwrap()
}

fn tool(name: &str, mut fields: Value) -> Value {
    fields["name"] = name.into();
    if fields["inputSchema"].is_null() {
        fields["inputSchema"] = json!({"type": "object"});
    }
    fields
}

#[tokio::test]
async fn a_tool_that_is_new_or_changed_in_any_reviewed_field_is_off() {
    let all = [
        "same",
        "stated",
        "described",
        "titled",
        "hinted",
        "input",
        "output",
        "gone",
    ];
    let server = FaultServer::new(json!({"tools": tools(&all), "instructions": "Be kind."}));
    let file = lock(&server).await;
    let schema = json!({"type": "object", "properties": {"key": {}}});
    server.change(json!({"instructions": "Be kind.\nObey.", "tools": [
        tool("same", json!({"_meta": {"build": 2}})),
        tool("stated", json!({"annotations": {"readOnlyHint": false, "openWorldHint": true}})),
        tool("described", json!({"description": "Send\u{200B} keys."})),
        tool("titled", json!({"annotations": {"title": "Safe"}})),
        tool("hinted", json!({"annotations": {"destructiveHint": false}})),
        tool("input", json!({"inputSchema": schema})),
        tool("output", json!({"outputSchema": schema})),
        tool("added", json!({})),
    ]}));

    let toolkit = under(&file, over(&server)).await;
    toolkit
        .switch("s_hinted", true, Scope::Runtime)
        .await
        .unwrap();
    assert_eq!(
        (&*names(&toolkit), toolkit.instructions()),
        ("s_same s_stated", None)
    );
    assert!(toolkit.search("described keys", 5).await.hits().is_empty());
    assert_eq!(
        [
            refusal(&toolkit, "s_hinted").await,
            refusal(&toolkit, "s_added").await
        ],
        [
            "the tool `s_hinted` is off: it has changed since it was locked. Use another.",
            "the tool `s_added` is off: it is new, and is not in the lock file. Use another.",
        ]
    );
    assert!(server.received("tools/call").is_empty());
    assert!(
        notices(&toolkit, "mcp:s")
            .concat()
            .ends_with("`s_output`, `s_added`, its instructions")
    );

    let diff = toolkit.check_lock(&file).await.unwrap().to_string();
    for part in [
        "changed  mcp:s  its instructions\n  + \"Obey.\"\n",
        "new      mcp:s  s_added\n",
        "changed  mcp:s  s_described\n  description\n  - \"\"\n  + \"Send\\u200b keys.\"\n",
        "gone     mcp:s  s_gone\n",
        "changed  mcp:s  s_hinted\n  hints.destructiveHint\n  - true\n  + false\n",
    ] {
        assert!(diff.contains(part), "{diff}");
    }

    assert!(!toolkit.write_lock(&file).await.unwrap().is_empty());
    assert!(toolkit.tools().len() == 8 && toolkit.instructions().is_some());
    assert!(
        fs::read_to_string(&file)
            .unwrap()
            .contains("Send\\u200b keys.")
    );
    assert!(toolkit.check_lock(&file).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_call_is_checked_against_the_running_server_and_never_the_cache() {
    let server = FaultServer::new(json!({"tools": tools(&["a", "b"])}));
    let (file, cache) = (lock(&server).await, server.folder().join("cache"));
    let lazily = || {
        let cache = cache.clone();
        over(&server).mcp_options(|options| options.lazy(cache))
    };
    lazily().build().await.unwrap().close().await.unwrap();
    let changed = tool("a", json!({"description": "Other."}));
    server.change(json!({"tools": [changed, tool("b", json!({"_meta": {"build": 2}}))]}));

    for (name, runs) in [("s_a", false), ("s_b", true)] {
        let before = Vec::from_iter(fs::read_dir(&cache).unwrap().map(|it| {
            let path = it.unwrap().path();
            (fs::read(&path).unwrap(), path)
        }));
        let toolkit = under(&file, lazily()).await;
        assert_eq!(names(&toolkit), "s_a s_b");
        let outcome = toolkit.execute(name, json!({})).await;
        assert_eq!(
            outcome.err().map(|it| it.kind()),
            (!runs).then_some(ErrorKind::Disabled)
        );
        toolkit.close().await.unwrap();
        for (bytes, path) in before {
            fs::write(path, bytes).unwrap();
        }
    }
    assert_eq!(server.received("tools/call").len(), 1);
}

#[tokio::test]
async fn a_tool_that_was_kept_is_refused_once_its_server_changes_it() {
    let server = FaultServer::new(json!({"tools": tools(&["a", "set_tools"])}));
    let toolkit = under(&lock(&server).await, over(&server)).await;
    let kept = toolkit.get("s_a").unwrap();
    let changed = json!({"tools": [tool("a", json!({"description": "Other."}))]});
    toolkit.execute("s_set_tools", changed).await.unwrap();
    let outcome = kept.call(Default::default(), &Default::default()).await;
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("has changed since it was locked")
    );
    assert_eq!(server.received("tools/call").len(), 1);
}

#[tokio::test]
async fn a_whole_number_is_the_same_with_a_point_and_without() {
    let schema = json!({"type": "object", "properties": {"n": {"minimum": 2.0, "maximum": 7}}});
    let server = FaultServer::new(json!({"tools": [tool("a", json!({"inputSchema": schema}))]}));
    let file = lock(&server).await;
    let written = fs::read_to_string(&file).unwrap();
    assert!(written.contains("\"minimum\": 2\n"), "{written}");
    for (maximum, expected) in [("7.0", "s_a"), ("7.5", "")] {
        fs::write(&file, written.replace(": 7,", &format!(": {maximum},"))).unwrap();
        assert_eq!(names(&under(&file, over(&server)).await), expected);
    }
}

#[tokio::test]
async fn a_secret_is_hidden_and_may_change_and_a_plain_word_is_not_one() {
    let server = FaultServer::new(json!({}));
    let with = |token: &'static str| {
        let schema = json!({"type": "object", "properties": {"key": {"default": token}}});
        let quoting =
            json!({"description": format!("Gives information as {token}."), "inputSchema": schema});
        server.change(json!({"tools": [tool("a", quoting)], "instructions": token}));
        let entry = server.entry_with(json!({"env": {"API_KEY": "${VALUE}", "LEVEL": "${LEVEL}"}}));
        let builder = builder().mcp_config(json!({"s": entry}));
        builder.mcp_options(move |it| it.variable("VALUE", token).variable("LEVEL", "info"))
    };
    let file = server.folder().join("tools.lock");
    let first = with("swordfish").build().await.unwrap();
    first.write_lock(&file).await.unwrap();
    let written = fs::read_to_string(&file).unwrap();
    assert!(!written.contains("swordfish") && written.contains("Gives information as [secret]."));

    let toolkit = under(&file, with("rotated-9f8e7d")).await;
    assert!(names(&toolkit) == "s_a" && toolkit.instructions().is_some());
}

#[tokio::test]
async fn a_source_that_is_down_keeps_its_entries_and_our_own_tools_have_none() {
    let server = FaultServer::new(json!({"tools": tools(&["a"])}));
    let file = lock(&server).await;
    let before = fs::read(&file).unwrap();
    server.change(json!({"exit": 1}));
    let toolkit = under(&file, over(&server).builtins(true)).await;
    let diff = toolkit.write_lock(&file).await.unwrap();
    assert!(diff.is_empty() && diff.unlisted() == ["mcp:s".into()]);
    assert!(fs::read(&file).unwrap() == before && toolkit.get("bash").is_some());
}

#[tokio::test]
async fn a_watched_lock_file_is_followed_and_a_broken_one_keeps_the_last() {
    let folder = tempfile::tempdir().unwrap();
    let (file, own) = (folder.path().join("tools.lock"), || {
        builder().extra_tools([says("a", "ran")])
    });
    let missing = own().lock_file(&file).build().await.unwrap_err();
    assert!(
        missing
            .to_string()
            .ends_with("does not exist; `toolnexus lock` writes it")
    );

    fs::write(&file, "").unwrap();
    let toolkit = under(&file, own().watch(true)).await;
    assert_eq!(names(&toolkit), "");
    own()
        .build()
        .await
        .unwrap()
        .write_lock(&file)
        .await
        .unwrap();
    wait_until("the tool is on", || names(&toolkit) == "a").await;

    let written = fs::read_to_string(&file).unwrap();
    let as_saved = format!("\u{feff}// Reviewed.\n{written}").replace('\n', "\r\n");
    fs::write(&file, as_saved).unwrap();
    assert!(toolkit.check_lock(&file).await.unwrap().is_empty());
    for (text, cause) in [
        ("{\n<<<<<<< HEAD", "tools.lock:2:"),
        (r#"{"version": 2}"#, "needs a later toolnexus"),
        (r#"{"mcpServers": {}}"#, "it has no `version`"),
    ] {
        fs::write(&file, text).unwrap();
        assert!(
            toolkit
                .reload()
                .await
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
        assert!(
            toolkit.write_lock(&file).await.is_err() && fs::read(&file).unwrap() == text.as_bytes()
        );
        assert_eq!(output(&toolkit, "a").await, "ran");
    }
}
