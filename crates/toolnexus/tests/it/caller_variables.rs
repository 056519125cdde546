//! `${caller:NAME}`, with a process or a connection for each caller.

use std::sync::Arc;

use fixture_servers::{FaultServer, is_running, wait_until_gone};
use serde_json::{Value, json};
use toolnexus::mcp::{McpServer, McpServerConfig};
use toolnexus::*;

use crate::builder;
use crate::service::Service;

fn caller(name: &str, key: &str) -> Context {
    Context::new().with_caller(name).with_variable("KEY", key)
}

/// A toolkit with the server `s`, which gets the caller's key, and has these fields too.
async fn with_server(server: &FaultServer, mut fields: Value) -> Toolkit {
    fields["env"] = json!({"KEY": "${caller:KEY}"});
    let config = json!({"s": server.entry_with(fields)});
    builder().mcp_config(config).build().await.unwrap()
}

/// What the caller's process says of itself.
async fn own(toolkit: &Toolkit, cx: &Context) -> Value {
    let result = toolkit.execute_with("s_self", json!({}), cx.clone()).await;
    serde_json::from_str(&result.unwrap().output()).unwrap()
}

async fn pid(toolkit: &Toolkit, name: &str) -> u32 {
    let own = own(toolkit, &caller(name, "some-key")).await;
    serde_json::from_value(own["pid"].clone()).unwrap()
}

/// Starts a call that never ends.
fn hang(toolkit: &Toolkit, cx: Context) -> tokio::task::JoinHandle<Result<ToolResult, Error>> {
    let toolkit = toolkit.clone();
    tokio::spawn(async move { toolkit.execute_with("s_hang", json!({}), cx).await })
}

fn status(view: &Arc<dyn ToolSource>) -> Status {
    view.report().source("mcp:s").unwrap().status().clone()
}

#[tokio::test]
async fn each_caller_gets_a_process_in_which_a_value_stays_one_word_and_none_is_cached() {
    let (server, cache) = (FaultServer::new(json!({})), tempfile::tempdir().unwrap());
    let command = server.entry()["command"].take();
    let line = format!(
        "'{}' '{}' --key ${{caller:KEY}} ${{caller:HOME:-none}}",
        command[0].as_str().unwrap(),
        command[1].as_str().unwrap()
    );
    let entry = json!({"command": line, "env": {"A": "a=${caller:KEY}"}, "args": ["${A}"]});
    let folder = cache.path().to_owned();
    let toolkit = builder()
        .mcp_config(json!({"s": entry}))
        .mcp_options(|options| options.warm_start(folder));
    let toolkit = toolkit.build().await.unwrap();
    assert!(toolkit.tools().is_empty() && server.pids().is_empty());

    for (name, key) in [("ada", "x' --evil \"${HOME} $PATH"), ("bob", "bobs-key")] {
        let own = own(&toolkit, &caller(name, key)).await;
        let inner = format!("a={key}");
        assert_eq!(own["args"], json!(["--key", key, "none", inner]));
        assert_eq!(own["env"]["A"], inner);
    }
    let report = toolkit.caller_view(&caller("bob", "bobs-key")).report();
    let report = format!("{report:?}");
    assert!(report.contains("--key ${caller:KEY}") && !report.contains("bobs-key"));
    assert_eq!(hide_secrets("bobs-key"), "${caller:KEY}");

    toolkit.close().await.unwrap();
    let running = Vec::from_iter(server.pids().into_iter().map(is_running));
    assert_eq!(running, [false, false]);
    assert_eq!(std::fs::read_dir(&cache).unwrap().count(), 0);
}

#[tokio::test]
async fn a_changed_variable_gets_a_new_process_and_an_older_context_cannot_undo_that() {
    let server = FaultServer::new(json!({"tools": [
        {"name": "self", "inputSchema": {"type": "object"}},
        {"name": "echo", "inputSchema": {"type": "object", "properties": {"key": {}}}},
    ]}));
    let toolkit = with_server(&server, json!({"pin": {"key": "${caller:KEY}"}})).await;
    let old = caller("ada", "old-key");
    let view = toolkit.caller_view(&old);
    let old_echo = view.resolve("s_echo").await.unwrap();
    assert_eq!(own(&toolkit, &old).await["env"]["KEY"], "old-key");

    let new = caller("ada", "new-key");
    for cx in [&new, &old, &new] {
        assert_eq!(own(&toolkit, cx).await["env"]["KEY"], "new-key");
    }
    assert!(old_echo.call(Arguments::new(), &old).await.is_err());
    let echoed = view.execute("s_echo", json!({})).await.unwrap().output();
    assert!(echoed.contains("new-key"), "{echoed}");
    assert_eq!(server.pids().len(), 2);
    wait_until_gone(server.pids()[0]).await;

    let without = toolkit.caller_view(&Context::new().with_caller("ada"));
    assert!(without.tools().await.unwrap().is_empty());
    wait_until_gone(server.pids()[1]).await;
}

#[tokio::test]
async fn a_variable_that_changes_during_a_start_ends_that_start() {
    let folder = tempfile::tempdir().unwrap();
    let go = folder.path().join("go");
    let server = FaultServer::new(json!({"waitFor": go}));
    let toolkit = with_server(&server, json!({})).await;
    let _first = toolkit.caller_view(&caller("ada", "old-key"));
    server.wait_for("start", 1).await;
    let new = caller("ada", "new-key");
    let _second = toolkit.caller_view(&new);
    wait_until_gone(server.pids()[0]).await;
    std::fs::write(go, "").unwrap();
    assert_eq!(own(&toolkit, &new).await["env"]["KEY"], "new-key");
}

#[tokio::test]
async fn a_caller_who_lacks_the_variable_has_no_tools_and_is_told_why() {
    let server = FaultServer::new(json!({}));
    // The process has this variable, which must not stand in for the caller's.
    let toolkit = with_server(&server, json!({"args": ["${caller:PATH}"]})).await;
    let (cx, why) = (caller("ada", "a-key"), "no value for `${caller:PATH}`");
    let view = toolkit.caller_view(&cx);
    assert!(view.tools().await.unwrap().is_empty());
    assert!(status(&view).cause().unwrap().contains(why));
    for (cx, why) in [(cx, why), (Context::new(), "this call names none")] {
        let error = toolkit.execute_with("s_self", json!({}), cx).await;
        let error = error.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unauthorized);
        assert!(error.to_string().contains(why), "{error}");
    }
    assert!(server.pids().is_empty());
}

#[tokio::test]
async fn a_name_that_a_server_has_made_up_for_a_session_is_no_caller() {
    let server = FaultServer::new(json!({}));
    let config = json!({"s": server.entry_with(json!({"args": ["${caller:KEY:-none}"]}))});
    let toolkit = builder().mcp_config(config).build().await.unwrap();
    let gateway = McpServer::start(toolkit, McpServerConfig::http(([127, 0, 0, 1], 0)));
    let gateway = gateway.await.unwrap();
    let client = builder().mcp_config(json!({"g": {"url": gateway.url()}}));
    let client = client.build().await.unwrap();
    assert_eq!(client.mcp_status()["g"], Status::Connected);
    assert!(client.tools().is_empty() && server.pids().is_empty());
}

#[tokio::test]
async fn at_the_limit_the_longest_idle_process_stops_and_a_busy_one_never() {
    let server = FaultServer::new(json!({}));
    let toolkit = with_server(&server, json!({"maxCallerConnections": 2})).await;
    let [ada, bob] = [pid(&toolkit, "ada").await, pid(&toolkit, "bob").await];
    assert_eq!(pid(&toolkit, "ada").await, ada);
    let eve = pid(&toolkit, "eve").await;
    assert_eq!([ada, bob, eve].map(is_running), [true, false, true]);

    let cancel = CancellationToken::new();
    let _of_ada = hang(&toolkit, caller("ada", "some-key"));
    let cancellable = caller("eve", "some-key").with_cancellation(cancel.clone());
    let of_eve = hang(&toolkit, cancellable);
    server.wait_for("tools/call", 6).await;
    for name in ["bob", "bob", "new"] {
        let refused = toolkit.execute_with("s_self", json!({}), caller(name, "some-key"));
        let refused = refused.await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::LimitExceeded, "{refused}");
    }
    cancel.cancel();
    assert!(of_eve.await.unwrap().is_err());
    pid(&toolkit, "bob").await;
    assert_eq!([ada, eve].map(is_running), [true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_callers_at_once_take_turns_within_the_limit() {
    let server = FaultServer::new(json!({}));
    let toolkit = with_server(&server, json!({"maxCallerConnections": 3})).await;
    let list = async |number: usize| {
        let view = toolkit.caller_view(&caller(&number.to_string(), "some-key"));
        view.tools().await.unwrap().len()
    };
    let counts = futures_util::future::join_all((0..12).map(list)).await;
    assert!(counts.iter().all(|count| *count > 0), "{counts:?}");
    let running = server.pids().into_iter().filter(|pid| is_running(*pid));
    assert!(running.count() <= 3);
}

#[tokio::test]
async fn a_process_ends_when_it_is_idle_and_when_its_source_is_removed_or_dropped() {
    let server = FaultServer::new(json!({}));
    let toolkit = with_server(&server, json!({"callerIdleTimeout": 0.2})).await;
    let first = pid(&toolkit, "ada").await;
    wait_until_gone(first).await;
    assert_ne!(pid(&toolkit, "ada").await, first);

    let toolkit = with_server(&server, json!({})).await;
    let removed = pid(&toolkit, "ada").await;
    toolkit.remove_source("mcp:s").await.unwrap();
    wait_until_gone(removed).await;

    let toolkit = with_server(&server, json!({})).await;
    let dropped = pid(&toolkit, "ada").await;
    drop(toolkit);
    wait_until_gone(dropped).await;
}

#[tokio::test]
async fn one_callers_crash_and_stderr_reach_nobody_else() {
    let server = FaultServer::new(json!({"stderr": "only for ada", "exit": 3}));
    let toolkit = with_server(&server, json!({"startupTimeout": 20})).await;
    let ada = toolkit.caller_view(&caller("ada", "only for ada"));
    assert!(ada.tools().await.unwrap().is_empty());
    let status = status(&ada);
    assert!(status.cause().unwrap().contains("stderr: ${caller:KEY}"));

    server.change(json!({"stderr": null, "exit": null}));
    let bob = toolkit.caller_view(&caller("bob", "bobs-key"));
    assert!(!bob.tools().await.unwrap().is_empty());
    for report in [bob.report(), toolkit.report()] {
        assert_eq!(report.problems(), [""; 0]);
        assert!(!format!("{report:?}").contains("stderr: $"));
    }
}

#[tokio::test]
async fn servers_agents_and_apis_get_each_callers_own_headers() {
    let service = Service::start(|_| true).await;
    let headers = json!({"x-user": "${caller:KEY}"});
    let config = json!({
        "crm": {"url": service.url("/mcp?k=${K}"), "env": {"K": "${caller:KEY}"}, "headers": headers},
        "agents": {"agent": {"card": service.url(""), "headers": headers}},
        "openapi": {"api": {
            "spec": service.url("/openapi.json"),
            "headers": headers,
            "auth": {"bearer": "t-${caller:KEY}"},
        }},
    });
    let toolkit = builder().mcp_config(config).build().await.unwrap();
    for tool in ["crm_whoami", "agent_whoami", "api_whoami"] {
        let call = |name, key| toolkit.execute_with(tool, json!({"task": "x"}), caller(name, key));
        for (name, key) in [("ada", "a&b=$PATH"), ("bob", "bob")] {
            assert_eq!(call(name, key).await.unwrap().output(), key);
        }
        for (key, why) in [("", "no value"), ("x\r\nevil: 1", "not a valid header")] {
            let error = call("eve", key).await.unwrap_err().to_string();
            assert!(error.contains(why), "{tool}: {error}");
        }
    }
    let seen = format!("{:?}", service.seen());
    assert!(seen.contains("/mcp?k=a%26b%3D%24PATH") && seen.contains("Bearer t-bob"));
    assert!(!seen.contains("caller:") && !seen.contains("evil"));
}

#[tokio::test]
async fn where_a_callers_variable_cannot_work_the_entry_fails() {
    let service = Service::start(|_| true).await;
    let (url, key) = (service.url("/mcp"), "${caller:KEY}");
    let sign_in = json!({"perCaller": true});
    for (config, why) in [
        (json!({"s": {"url": key}}), "cannot choose the host"),
        (json!({"s": {"command": key}}), "cannot choose the program"),
        (json!({"s": {"url": url, "prefix": key}}), "`prefix` cannot"),
        (
            json!({"s": {"url": url, "maxCallerConnections": 0}}),
            "above zero",
        ),
        (
            json!({"s": {"command": "x", "oauth": sign_in}}),
            "with a `url`",
        ),
        (
            json!({"s": {"url": url, "oauth": sign_in, "headers": {"authorization": key}}}),
            "keep one",
        ),
        (
            json!({"s": {"url": url, "oauth": {"perCaller": true, "clientId": key}}}),
            "`oauth` cannot",
        ),
        (
            json!({"agents": {"a": format!("{url}/{key}")}}),
            "has no value here",
        ),
        (
            json!({"openapi": {"a": format!("{url}/{key}")}}),
            "has no value here",
        ),
    ] {
        let toolkit = builder().mcp_config(config.clone()).build().await.unwrap();
        let problems = toolkit.report().problems().join("\n");
        assert!(problems.contains(why), "{config}: {problems}");
    }
    assert!(service.seen().is_empty());
}

#[tokio::test]
async fn a_lock_holds_for_each_caller_and_leaves_the_sign_in_tool_on() {
    let (server, folder) = (FaultServer::new(json!({})), tempfile::tempdir().unwrap());
    let (service, file) = (Service::start(|_| true).await, folder.path().join("lock"));
    let mine = json!({"s": server.entry_with(json!({"includeTools": ["self"]}))});
    let mine = builder().mcp_config(mine).build().await.unwrap();
    mine.write_lock(&file).await.unwrap();

    let team = json!({
        "s": server.entry_with(json!({"args": ["${caller:KEY}"]})),
        "crm": {"url": service.url("/mcp"), "oauth": {"perCaller": true}},
    });
    let team = builder().mcp_config(team).lock_file(&file);
    let team = team.build().await.unwrap();
    // With no caller there is no list to lock, so the file keeps what it has.
    assert!(team.write_lock(&file).await.unwrap().is_empty());
    let view = team.caller_view(&caller("ada", "some-key"));
    let tools = view.tools().await.unwrap();
    let names = Vec::from_iter(tools.iter().map(|it| it.spec().name()));
    assert_eq!(names, ["s_self", "crm_sign_in"]);
}
