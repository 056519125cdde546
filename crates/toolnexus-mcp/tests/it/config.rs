use std::time::Duration;

use fixture_servers::FaultServer;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use toolnexus_core::{ErrorKind, NoticeKind, Status, ToolSource, ToolSourceExt};
use toolnexus_mcp::{ConfigInput, McpConfig, McpOptions};

use crate::{assert_has, failure, names, source};

async fn servers(input: impl Into<ConfigInput>) -> Vec<String> {
    McpConfig::load(input)
        .await
        .unwrap()
        .names()
        .map(Into::into)
        .collect()
}

async fn refusal(input: impl Into<ConfigInput>) -> String {
    let error = McpConfig::load(input).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    error.to_string()
}

#[tokio::test]
async fn a_path_a_string_and_a_value_give_the_same_servers_wrapped_or_bare() {
    let folder = tempfile::tempdir().unwrap();
    let (file, bare) = (
        folder.path().join("mcp.json"),
        json!({"b": {"command": "x"}, "a": {"url": "http://x"}}),
    );
    let wrapped = ["mcpServers", "servers", "mcp", "MCPServers"].map(|key| json!({key: bare}));
    for value in wrapped.into_iter().chain([bare]) {
        std::fs::write(&file, value.to_string()).unwrap();
        assert_eq!(servers(&file).await, ["b", "a"]);
        assert_eq!(servers(file.to_str().unwrap()).await, ["b", "a"]);
        assert_eq!(servers(value.to_string()).await, ["b", "a"]);
        assert_eq!(servers(value).await, ["b", "a"]);
    }
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mcp.json");
    let text = "\u{FEFF}// mine\r\n{\"mcpServers\": {\r\n\"//\": \"a note\", /* x */ \"é\": {\"command\": \"x\",},\r\n},}\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(servers(&file).await, ["é"]);
    }
    assert_eq!(servers(text).await, ["é"]);

    std::fs::write(&file, b"{\n\"caf\xE9\": {}}").unwrap();
    assert_has(refusal(&file).await, "line 2 is not UTF-8");
}

#[tokio::test]
async fn a_syntax_error_names_file_line_and_column_and_quotes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text, place) in [
        (
            "a.json",
            "{\n  \"a\": {\"env\": {\"K\": \"hunter2\" \"L\": 1}}}",
            "a.json:2:",
        ),
        ("a.toml", "[mcp_servers.a]\nkey = hunter2\n", "a.toml:2:7: "),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
        let message = refusal(folder.path().join(name)).await;
        assert_has(&message, place);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn what_is_missing_or_is_no_config_is_refused() {
    assert_has(
        refusal("no/such/mcp.json").await,
        "cannot read the config no/such/mcp.json",
    );
    assert_has(
        &McpConfig::load(json!({"mcpServer": {}}))
            .await
            .unwrap()
            .notices()[0],
        "Did you mean `mcpServers`?",
    );
    assert_has(refusal("[1]").await, "it must be an object");
    assert_has(
        refusal(json!({"name": "pkg", "scripts": {"test": "jest"}})).await,
        "it names no server",
    );
    assert_has(
        refusal(json!({"command": "npx"})).await,
        "it names no server",
    );
    assert_has(
        refusal(json!({"mcpServers": []})).await,
        "`mcpServers` must be an object",
    );
    assert_has(refusal("[".repeat(100_000)).await, "nesting");
    for empty in [
        json!({}),
        json!({"mcpServers": {}}),
        json!({"builtins": false}),
    ] {
        assert_eq!(servers(empty).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_server_may_have_the_name_of_a_wrapper() {
    assert_eq!(
        servers(json!({"mcp": {"command": "x"}, "servers": {"url": "x"}})).await,
        ["mcp", "servers"]
    );
    assert_eq!(
        servers(json!({"mcpServers": {"url": {"command": "x"}, "agents": {"url": "x"}}})).await,
        ["url", "agents"]
    );
}

#[tokio::test]
async fn a_bad_entry_names_its_server_and_field() {
    for (entry, problem) in [
        (
            json!({"command": "x", "env": ["A=1"]}),
            "`env` must be an object",
        ),
        (
            json!({"command": "x", "env": {"A": {}}}),
            "`env.A` must be text",
        ),
        (
            json!({"command": "x", "args": "-y"}),
            "`args` must be a list",
        ),
        (
            json!({"command": "x", "timeout": -1}),
            "`timeout` must be a number above zero",
        ),
        (
            json!({"command": "x", "disabled": "maybe"}),
            "`disabled` must be true or false",
        ),
        (
            json!({"command": "x", "tools": {"a": 1}}),
            "`tools` must be an object of names and booleans",
        ),
        (
            json!({"command": "x", "protocolVersion": "1"}),
            "`protocolVersion` must be one of 2024-11-05",
        ),
        (
            json!({"command": "x", "overrides": {"a": {"name": "a b"}}}),
            "in `overrides.a`, `name` must be",
        ),
        (
            json!({"command": "x", "url": "http://x"}),
            "set `type` to choose",
        ),
        (
            json!({"command": "x", "args": ["${TOOLNEXUS_NOT_SET}"]}),
            "in `args`, the variable `TOOLNEXUS_NOT_SET` is not set",
        ),
        (
            json!({"command": "x", "cwd": "/no/such/folder"}),
            "the `cwd` /no/such/folder is not a folder",
        ),
        (json!({"command": []}), "`command` is empty"),
        (
            json!({"type": "ws", "url": "ws://x"}),
            "`type` must be `stdio`, `http` or `sse`",
        ),
        (json!({"url": "localhost:80"}), "`url` must be a URL"),
        (
            json!({"url": "http://x.invalid", "headers": {"A": "1\r\nB: 2"}}),
            "`headers.A` is not a valid header value",
        ),
        (json!({"args": []}), "it needs a `command` or a `url`"),
        (json!("npx server"), "the entry must be an object"),
    ] {
        let source = source(entry).await;
        let error = failure(&source).await;
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
        assert_has(&error, "`s`");
        assert_has(&error, problem);
        assert_has(source.report().status().cause().unwrap(), problem);
    }
}

#[tokio::test]
async fn one_bad_entry_of_three_fails_alone_and_unknown_fields_are_ignored() {
    let server = FaultServer::new(json!({}));
    let config = json!({
        "a": server.entry_with(json!({"autoApprove": ["echo"], "someday": {"x": 1}})),
        "b": server.entry_with(json!({"env": ["A=1"]})),
        "c": server.entry(),
    });
    let mut statuses = Vec::new();
    for source in McpConfig::load(config)
        .await
        .unwrap()
        .sources(&McpOptions::new())
    {
        drop(source.tools().await);
        statuses.push(source.report().status().to_string());
    }
    assert_eq!(statuses, ["connected", "failed", "connected"]);
}

#[tokio::test]
async fn a_disabled_server_is_never_spawned_whatever_else_its_entry_says() {
    let server = FaultServer::new(json!({}));
    for fields in [
        json!({"disabled": true, "enabled": true}),
        json!({"enabled": false, "disabled": false}),
        json!({"Disabled": "True", "env": 5, "args": ["${TOOLNEXUS_NOT_SET}"]}),
    ] {
        let source = source(server.entry_with(fields)).await;
        assert_eq!(names(&source).await, [""; 0]);
        assert_eq!(
            source
                .execute("s_echo", json!({}))
                .await
                .unwrap_err()
                .kind(),
            ErrorKind::Disabled
        );
        assert_eq!(source.report().status(), &Status::Disabled);
    }
    let excluded =
        McpConfig::load(json!({"mcp": {"excluded": ["s"]}, "mcpServers": {"s": server.entry()}}))
            .await;
    assert_eq!(
        names(&excluded.unwrap().sources(&McpOptions::new())[0]).await,
        [""; 0]
    );
    assert_eq!(server.pids(), [0; 0]);
}

#[tokio::test]
async fn a_timeout_below_a_thousand_is_seconds() {
    let server = FaultServer::new(json!({}));
    for (fields, millis) in [
        (json!({"timeout": 999}), 999_000),
        (json!({"timeout": 1000, "startupTimeout": 30}), 1000),
        (json!({"timeout": "20"}), 20_000),
        (json!({"timeout": 30, "tool_timeout_sec": 3600}), 3_600_000),
        (json!({"timeout": 1e300}), 365 * 86_400_000),
    ] {
        let tools = source(server.entry_with(fields))
            .await
            .tools()
            .await
            .unwrap();
        assert_eq!(
            tools[0].spec().timeout(),
            Some(Duration::from_millis(millis))
        );
    }
}

#[tokio::test]
async fn the_first_config_wins_a_name_and_each_loser_is_reported() {
    let first =
        McpConfig::load("{\"a\": {\"enabled\": false},\n\"builtins\": true,\n\"builtins\": false}");
    let second =
        McpConfig::load(json!({"b": {"command": "x"}, "a": {"command": "x"}, "builtins": true}));
    let config = first.await.unwrap().merge(second.await.unwrap());

    assert_eq!(Vec::from_iter(config.names()), ["a", "b"]);
    assert_eq!(
        config.sources(&McpOptions::new())[0].report().status(),
        &Status::Disabled
    );
    assert_eq!(config.sections(&McpOptions::new())[0].value, false);
    let [repeated, shadowed] = config.notices() else {
        panic!("{:?}", config.notices())
    };
    assert_eq!(
        repeated.to_string(),
        "<config>:3: `builtins` is given twice, and the last one counts"
    );
    assert_eq!(shadowed.kind(), NoticeKind::Shadowed);
}

#[test]
fn no_json_makes_the_reader_panic() {
    let words = "mcpServers mcp servers inputs command args path env url type timeout tools oauth overrides pin prefix id";
    let word = prop::sample::select(words.split(' ').collect::<Vec<_>>());
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "[${}:a-c é-]{0,8}".prop_map(Value::from),
    ];
    let json = leaf.prop_recursive(5, 60, 5, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            4 => prop::collection::vec((word.clone(), inner), 0..5).prop_map(Value::from_iter),
        ]
    });
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let config = Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::with_cases(1000)
    };
    let check = |value| {
        let error = runtime.block_on(McpConfig::load(value)).err();
        prop_assert!(error.is_none_or(|error| error.kind() == ErrorKind::InvalidConfig));
        Ok(())
    };
    TestRunner::new(config).run(&json, check).unwrap();
}

#[tokio::test]
async fn deep_nesting_is_refused_in_json_and_in_toml() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("a.json", r#"{"a":"#.repeat(100_000)),
        ("b.json", "[".repeat(100_000)),
        ("c.toml", format!("a = {}", "[".repeat(100_000))),
        ("d.toml", format!("[{}a]", "a.".repeat(100_000))),
    ] {
        let file = folder.path().join(name);
        std::fs::write(&file, text).unwrap();
        assert_has(&refusal(file).await, &format!("{name}:1:"));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(500) })]

    #[test]
    fn any_variables_expand_or_fail_their_entry(
        text in r"(\$|\$\$|\$\{|\{|\}|env:|file:|input:|:-|SET|UNSET|é| |'){0,8}",
    ) {
        let entry = json!({"command": "no-such-program", "args": [text], "env": {"SET": "${SET:-é}"}});
        let cause = tokio::runtime::Runtime::new().unwrap().block_on(async {
            source(entry).await.tools().await.unwrap_err().to_string()
        });
        prop_assert!(cause.contains("is not on the PATH") || cause.contains("in `args`, "), "{cause}");
    }
}
