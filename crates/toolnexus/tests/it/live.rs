use fixture_servers::FaultServer;
use serde_json::json;
use toolnexus::{Context, Status, ToolSource};

use crate::{builder, names, notices, output, says, tools};

#[tokio::test]
async fn a_server_s_changed_list_reaches_the_toolkit_and_its_listeners() {
    let server = FaultServer::new(json!({"tools": tools(&["set_tools"])}));
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .extra_tools([says("z", "z")])
        .build()
        .await
        .unwrap();
    let mut changes = toolkit.changes().unwrap();

    toolkit
        .execute("s_set_tools", json!({"tools": tools(&["a", "b"])}))
        .await
        .unwrap();
    assert!(changes.changed().await);
    assert_eq!(names(&toolkit), "s_a s_b z");
}

#[tokio::test]
async fn in_the_background_servers_join_as_they_connect_and_a_call_waits_only_for_its_own() {
    let never = FaultServer::new(json!({"silentOn": "initialize"}));
    let slow = FaultServer::new(json!({"tools": tools(&["a"]), "startDelay": 200}));
    let config = json!({"never": never.entry_with(json!({"timeout": 900})), "slow": slow.entry()});
    let toolkit = builder()
        .mcp_config(config)
        .in_background(true)
        .build()
        .await
        .unwrap();
    assert_eq!(
        (names(&toolkit).as_str(), &toolkit.mcp_status()["slow"]),
        ("", &Status::Connecting)
    );

    assert_eq!(
        output(&toolkit, "slow_a").await,
        r#"{"tool":"a","arguments":{}}"#
    );
    assert_eq!(
        (names(&toolkit).as_str(), &toolkit.mcp_status()["never"]),
        ("slow_a", &Status::Connecting)
    );
    assert_eq!(slow.pids().len(), 1);
}

#[tokio::test]
async fn a_name_that_is_in_use_keeps_its_tool_when_a_stronger_source_brings_it_late() {
    let server = FaultServer::new(json!({"tools": tools(&["set_tools"])}));
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .extra_tools([says("s_a", "mine")])
        .build()
        .await
        .unwrap();
    let mut changes = toolkit.changes().unwrap();

    toolkit
        .execute("s_set_tools", json!({"tools": tools(&["a"])}))
        .await
        .unwrap();
    assert!(changes.changed().await);
    assert_eq!(output(&toolkit, "s_a").await, "mine");
    assert_eq!(
        notices(&toolkit, "mcp:s"),
        ["`s_a` is left out: extra has a tool of that name"]
    );
}

#[tokio::test]
async fn a_server_that_failed_at_first_joins_when_a_call_finds_it_mended() {
    let broken = tempfile::NamedTempFile::new().unwrap();
    let server = FaultServer::new(json!({"tools": tools(&["a"]), "exitIfExists": broken.path()}));
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .build()
        .await
        .unwrap();
    assert_eq!(
        toolkit.mcp_status()["s"].cause(),
        Some("it exited with code 7")
    );

    drop(broken);
    output(&toolkit, "s_a").await;
    assert_eq!(
        (names(&toolkit).as_str(), &toolkit.mcp_status()["s"]),
        ("s_a", &Status::Connected)
    );
}

#[tokio::test]
async fn a_prompt_or_resource_is_fetched_from_the_server_that_has_it() {
    let server = |name: &str| {
        let (uri, text) = (
            format!("{name}://fixed"),
            json!({"type": "text", "text": name}),
        );
        FaultServer::new(
            json!({"capabilities": {"prompts": {}, "resources": {}}, "replies": {
                "prompts/list": {"result": {"prompts": [{"name": "p"}]}},
                "prompts/get": {"result": {"messages": [{"role": "user", "content": text}]}},
                "resources/list": {"result": {"resources": [{"uri": uri, "name": name}]}},
                "resources/templates/list": {"result": {"resourceTemplates": [{"uriTemplate": format!("{name}://n/{{id}}"), "name": name}]}},
                "resources/read": {"result": {"contents": [{"uri": uri, "text": name}]}},
            }}),
        )
    };
    let (a, b) = (server("a"), server("b"));
    let toolkit = builder()
        .mcp_config(json!({"a": a.entry(), "b": b.entry()}))
        .build()
        .await
        .unwrap();
    let (library, cx) = (toolkit.library().unwrap(), Context::new());

    assert_eq!(
        json!(library.prompts().await.unwrap()),
        json!([{"name": "a_p"}, {"name": "b_p"}])
    );
    let prompt = library
        .get_prompt("b_p", Default::default(), &cx)
        .await
        .unwrap();
    assert_eq!(prompt.messages()[0].content().as_text(), Some("b"));
    for uri in ["b://fixed", "b://n/7"] {
        assert_eq!(
            library.read_resource(uri, &cx).await.unwrap()[0].text(),
            Some("b")
        );
    }
    assert_eq!(a.received("resources/read").len(), 0);
}
