use fixture_servers::{FaultServer, demo_server};
use serde_json::{Value, json};
use toolnexus_core::testing::check_source;
use toolnexus_core::{Context, ErrorKind, Status, ToolSource, ToolSourceExt, name};
use toolnexus_mcp::{McpConfig, McpOptions};

use crate::{assert_has, call, detail, failure, names, source, tools};

async fn listed(script: Value) -> Vec<String> {
    names(&source(FaultServer::new(script).entry()).await).await
}

#[tokio::test]
async fn a_server_on_stdio_keeps_the_contract_in_every_revision() {
    for revision in [
        "2024-11-05",
        "2025-03-26",
        "2025-06-18",
        "2025-11-25",
        "2026-07-28",
    ] {
        let source = source(json!({"command": demo_server(), "protocolVersion": revision})).await;
        assert_eq!(names(&source).await, ["s_count", "s_echo"]);
        assert_eq!(detail(&source, "protocol"), revision);
        assert_eq!(
            source.instructions().unwrap(),
            "## MCP server: s\n\nUse `count` to measure a text."
        );
        check_source(&source, "s_echo", json!({"text": "hi"})).await;
    }
}

#[tokio::test]
async fn a_server_that_refuses_the_old_handshake_gets_the_new_one() {
    let server = FaultServer::new(json!({"tools": tools(&["a"]), "replies": {
        "initialize": {"error": {"code": -32022, "message": "Unsupported protocol version"}},
        "server/discover": {"result": {
            "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
            "ttlMs": 0, "cacheScope": "private",
        }},
    }}));
    let source = source(server.entry()).await;
    assert_eq!(names(&source).await, ["s_a"]);
    assert_eq!(detail(&source, "protocol"), "2026-07-28");
}

#[tokio::test]
async fn a_refusal_of_both_handshakes_gives_the_server_s_own_words() {
    let server = FaultServer::new(
        json!({"replies": {"initialize": {"error": {"code": 1, "message": "no licence"}}}}),
    );
    assert_has(
        failure(&source(server.entry()).await).await,
        "it refused the handshake: no licence",
    );
}

#[tokio::test]
async fn all_pages_arrive_once_and_the_list_ends() {
    let page = |name, next: Value| json!({"tools": tools(&[name]), "nextCursor": next});
    for last in [Value::Null, json!(""), json!("2"), json!("3")] {
        let pages =
            json!({"": page("a", json!("2")), "2": page("b", json!("3")), "3": page("c", last)});
        assert_eq!(listed(json!({"pages": pages})).await, ["s_a", "s_b", "s_c"]);
    }
    let ignores_cursors = json!({"": page("a", json!("1")), "1": page("a", json!("1"))});
    assert_eq!(listed(json!({"pages": ignores_cursors})).await, ["s_a"]);
}

#[tokio::test]
async fn a_malformed_tool_is_reported_and_the_rest_load() {
    let server = FaultServer::new(json!({"tools": [
        {"name": "good", "inputSchema": {"type": "object"}},
        {"description": "no name"},
        {"name": "bad", "inputSchema": "object"},
        {"name": "sparse", "description": null, "annotations": null},
        7,
    ]}));
    let source = source(server.entry()).await;
    assert_eq!(names(&source).await, ["s_good", "s_sparse"]);
    let report = source.report();
    assert_eq!(report.notices().len(), 3);
    assert_has(
        &report.notices()[0],
        "the tool number 2 is malformed: missing field `name`",
    );
    assert_has(&report.notices()[1], "the tool `bad` is malformed");
}

#[tokio::test]
async fn a_server_without_the_tools_capability_is_connected_and_is_not_asked() {
    let server = FaultServer::new(json!({"capabilities": {}}));
    let source = source(server.entry()).await;
    assert_eq!(names(&source).await, [""; 0]);
    assert_eq!(source.report().status(), &Status::Connected);
    assert_eq!(server.received("tools/list").len(), 0);
}

#[tokio::test]
async fn names_that_would_collapse_stay_apart_and_each_calls_its_own_tool() {
    let (long_a, long_b) = ("x".repeat(89) + "a", "x".repeat(89) + "b");
    let own = ["repo.list", "repo/list", "repo_list", &long_a, &long_b];
    let server = FaultServer::new(json!({"tools": tools(&own)}));
    let config =
        json!({"1password": server.entry(), "天気": server.entry(), "地図": server.entry()});
    let mut all = std::collections::HashSet::new();
    for source in McpConfig::load(config)
        .await
        .unwrap()
        .sources(&McpOptions::new())
    {
        for (exposed, own) in names(&source).await.into_iter().zip(own) {
            assert!(name::is_valid(&exposed), "{exposed}");
            assert_eq!(call(&source, &exposed, json!({})).await["tool"], own);
            all.insert(exposed);
        }
    }
    assert_eq!(all.len(), 15);
}

#[tokio::test]
async fn the_filter_chooses_tools_and_warns_of_an_unknown_name() {
    let server = FaultServer::new(json!({"tools": tools(&["a", "b", "c"])}));
    for (fields, kept, warnings) in [
        (json!({"tools": {}}), "s_a s_b s_c", 0),
        (json!({"tools": {"b": true, "c": false}}), "s_b", 0),
        (json!({"tools": {"b": false, "typo": false}}), "s_a s_c", 1),
        (json!({"tools": ["*"]}), "s_a s_b s_c", 0),
        (json!({"enabled_tools": []}), "", 0),
    ] {
        let source = source(server.entry_with(fields)).await;
        assert_eq!(names(&source).await.join(" "), kept);
        assert_eq!(source.report().notices().len(), warnings);
        assert_eq!(source.resolve("s_b").await.is_ok(), kept.contains("s_b"));
    }
}

#[tokio::test]
async fn a_changed_list_is_announced() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    let old = source.resolve("s_echo").await.unwrap();
    let mut changes = source.changes().unwrap();

    call(&source, "s_set_tools", json!({"tools": tools(&["new"])})).await;
    assert!(changes.changed().await);
    assert_eq!(names(&source).await, ["s_new"]);
    let gone = old
        .call(Default::default(), &Context::new())
        .await
        .unwrap_err();
    assert_eq!(gone.kind(), ErrorKind::UnknownTool);
}

#[tokio::test]
async fn a_tool_that_was_never_announced_is_found_when_it_is_called() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    call(
        &source,
        "s_set_tools",
        json!({"tools": tools(&["new"]), "quietly": true}),
    )
    .await;
    assert!(source.execute("s_new", json!({})).await.is_ok());
}

#[tokio::test]
async fn prompts_and_resources_are_reachable() {
    let server = FaultServer::new(
        json!({"capabilities": {"prompts": {}, "resources": {}}, "replies": {
            "prompts/list": {"result": {"prompts": [{"name": "greet", "title": "Greet", "arguments": [{"name": "who", "required": true}]}]}},
            "prompts/get": {"result": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}]}},
            "resources/list": {"result": {"resources": [{"uri": "note://1", "name": "one", "size": 3}]}},
            "resources/read": {"result": {"contents": [{"uri": "note://1", "text": "one"}]}},
        }}),
    );
    let source = source(server.entry()).await;
    source.tools().await.unwrap();
    let (library, cx) = (source.library().unwrap(), Context::new());

    let prompts = library.prompts().await.unwrap();
    assert_eq!(
        json!(prompts),
        json!([{"name": "s_greet", "title": "Greet", "arguments": [{"name": "who", "required": true}]}])
    );
    let prompt = library
        .get_prompt("s_greet", Default::default(), &cx)
        .await
        .unwrap();
    assert_eq!(prompt.messages()[0].content().as_text(), Some("Hi"));
    assert_eq!(server.received("prompts/get")[0]["params"]["name"], "greet");
    assert_eq!(
        json!(library.resources().await.unwrap()),
        json!([{"uri": "note://1", "name": "one", "size": 3}])
    );
    assert_eq!(library.resource_templates().await.unwrap(), []);
    assert_eq!(
        library.read_resource("note://1", &cx).await.unwrap()[0].text(),
        Some("one")
    );
}

#[tokio::test]
async fn a_list_with_a_lifetime_is_fetched_again_although_no_change_is_announced() {
    let pages = json!({"": {"tools": tools(&["set_tools"]), "ttlMs": 1000}});
    let server = FaultServer::new(json!({"capabilities": {"tools": {}}, "pages": pages}));
    let source = source(server.entry()).await;
    let mut changes = source.changes().unwrap();
    call(
        &source,
        "s_set_tools",
        json!({"tools": tools(&["new"]), "quietly": true}),
    )
    .await;
    server.wait_for("tools/list", 2).await;
    while names(&source).await != ["s_new"] {
        changes.changed().await;
    }
}

#[tokio::test]
async fn a_tool_that_a_strict_client_would_refuse_is_repaired_with_a_notice() {
    let server = FaultServer::new(json!({"tools": [
        {"name": "a", "inputSchema": {"type": "object", "required": null}},
        {"name": "b", "outputSchema": {"type": "object", "properties": {"x": {"$ref": "#/$defs/Gone"}}}},
    ]}));
    let source = source(server.entry()).await;
    let tools = source.tools().await.unwrap();
    assert_eq!(tools[0].spec().input_schema(), &json!({"type": "object"}));
    assert_eq!(
        tools[1].spec().output_schema().unwrap()["properties"],
        json!({"x": {}})
    );
    assert_eq!(
        Vec::from_iter(source.report().notices().iter().map(|it| it.message())),
        [
            "the tool `a` is repaired: in its input schema, `required` cannot be null, and is left out",
            r##"the tool `b` is repaired: in its output schema, the `$ref` "#/$defs/Gone" leads to no schema, and is left out"##,
        ]
    );
}

#[tokio::test]
async fn a_tool_that_cannot_be_read_is_reported_and_the_rest_load() {
    let nested = |levels| r#"{"not":"#.repeat(levels) + "{}" + &"}".repeat(levels);
    for (schema, cause) in [
        (nested(110), "it nests deeper than 100 levels"),
        (nested(123), "it nests deeper than 100 levels"),
        (nested(5000), "it nests deeper than 100 levels"),
        (r#"{"maximum": 1e999}"#.to_owned(), "number out of range"),
    ] {
        let (good, bad) = (
            nested(98),
            format!(r#"{{"inputSchema": {schema}, "name": "bad"}}"#),
        );
        let tools = format!(r#"[{bad}, {{"name": "good", "inputSchema": {good}}}]"#);
        let line = format!(r#"{{"jsonrpc": "2.0", "id": ID, "result": {{"tools": {tools}}}}}"#);
        let server = FaultServer::new(json!({"lines": {"tools/list": line}}));
        let source = source(server.entry()).await;
        assert_eq!(names(&source).await, ["s_good"]);
        assert_has(
            &source.report().notices()[0],
            &format!("the tool `bad` is malformed: {cause}"),
        );
    }
}
