use fixture_servers::{FaultServer, demo_server};
use serde_json::json;
use toolnexus::builtins::BuiltinsConfig;
use toolnexus::skills::{Skill, SkillsSource};
use toolnexus::testing::check_source;
use toolnexus::{ErrorKind, ToolList, Toolkit};

use crate::{builder, names, notices, output, says, tools};

fn skill(name: &str) -> Skill {
    Skill::new(name, "Helps.", "Do it.")
}

#[tokio::test]
async fn a_toolkit_of_every_kind_of_source_keeps_the_contract() {
    let toolkit = Toolkit::builder()
        .mcp_config(json!({"demo": {"command": demo_server()}}))
        .skills([skill("a")])
        .extra_tools([says("hi", "hi")]);
    check_source(
        &toolkit.build().await.unwrap(),
        "demo_echo",
        json!({"text": "a"}),
    )
    .await;
}

#[tokio::test]
async fn the_first_source_wins_a_name_whatever_the_order_of_the_builder_s_calls() {
    let server = FaultServer::new(json!({"tools": tools(&["one"])}));
    let toolkit = Toolkit::builder()
        .extra_tools([
            says("read", "extra"),
            says("two", "extra"),
            says("read", "again"),
        ])
        .source(ToolList::new(
            "mine",
            ["one", "skill", "two"].map(|name| says(name, "mine")),
        ))
        .skills([skill("a")])
        .mcp_config(json!({"s": server.entry_with(json!({"prefix": false}))}));
    let toolkit = toolkit.build().await.unwrap();

    assert!(names(&toolkit).starts_with("one skill two read bash write "));
    let origin = |name| {
        toolkit
            .get(name)
            .unwrap()
            .spec()
            .origin()
            .unwrap()
            .source()
            .to_string()
    };
    assert_eq!(
        ["one", "skill", "two", "read", "bash"].map(origin),
        ["mcp:s", "skills", "mine", "extra", "builtin"]
    );
    assert_eq!(output(&toolkit, "read").await, "extra");
    assert_eq!(
        notices(&toolkit, "builtin"),
        ["`read` is left out: extra has a tool of that name"]
    );
    assert_eq!(
        [
            notices(&toolkit, "mine").len(),
            notices(&toolkit, "extra").len()
        ],
        [2, 2]
    );
    assert_eq!(
        toolkit.report().source("builtin").unwrap().tool_count(),
        Some(9)
    );
}

#[tokio::test]
async fn of_two_servers_the_first_in_the_config_wins_though_it_connects_last() {
    let slow = FaultServer::new(json!({"tools": tools(&["c"]), "startDelay": 300}));
    let quick = FaultServer::new(json!({"tools": tools(&["b_c", "d"])}));
    let toolkit = builder()
        .mcp_config(json!({"a_b": slow.entry(), "a": quick.entry()}))
        .build()
        .await
        .unwrap();

    assert_eq!(names(&toolkit), "a_b_c a_d");
    assert_eq!(
        output(&toolkit, "a_b_c").await,
        r#"{"tool":"c","arguments":{}}"#
    );
    assert_eq!(
        notices(&toolkit, "mcp:a"),
        ["`a_b_c` is left out: mcp:a_b has a tool of that name"]
    );
}

#[tokio::test]
async fn a_user_s_invalid_name_is_made_valid() {
    let toolkit = builder()
        .extra_tools([says("my.tool", "ok")])
        .build()
        .await
        .unwrap();
    assert_eq!(output(&toolkit, "my_tool").await, "ok");
    assert_eq!(
        toolkit.tools()[0].spec().origin().unwrap().name(),
        "my.tool"
    );
}

#[tokio::test]
async fn disable_tools_drops_a_final_name_from_every_source() {
    let toolkit = Toolkit::builder()
        .mcp_config(json!({"demo": {"command": demo_server()}}))
        .skills([skill("a")])
        .extra_tools([says("bash", "mine")])
        .disable_tools(["demo_echo", "count", "skill", "bash", "nonexistent_tool"]);
    let toolkit = toolkit.build().await.unwrap();

    assert!(names(&toolkit).starts_with("demo_count read write "));
    for name in ["demo_echo", "skill", "bash"] {
        assert_eq!(
            toolkit.execute(name, json!({})).await.unwrap_err().kind(),
            ErrorKind::Disabled
        );
    }
    assert_eq!(
        toolkit.skills_prompt(),
        "",
        "it would point to a tool that is not there"
    );
}

#[tokio::test]
async fn skills_come_from_all_three_places_and_disable_subtracts_after_the_filter() {
    let toolkit = builder()
        .skill_provider(|| async { Ok(vec![skill("provided"), skill("unlisted")]) })
        .skill_provider(|| async { anyhow::bail!("the registry is down") })
        .skills([skill("data"), skill("dropped")])
        .skills_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../fixtures/skills"
        ))
        .skills_filter(["hello-world", "data", "provided", "dropped"].map(|name| (name, true)))
        .disable_skills(["dropped"])
        .skill_sample_limit(0);
    let toolkit = toolkit.build().await.unwrap();

    let source = toolkit.source::<SkillsSource>("skills").unwrap();
    let inventory = source.inventory().await;
    assert_eq!(
        Vec::from_iter(inventory.skills().iter().map(Skill::name)),
        ["data", "hello-world", "provided"]
    );
    assert_eq!(toolkit.instructions(), Some(toolkit.skills_prompt()));
    assert!(notices(&toolkit, "skills")[0].contains("the registry is down"));
    let loaded = toolkit
        .execute("skill", json!({"name": "hello-world"}))
        .await
        .unwrap()
        .output();
    assert!(loaded.starts_with("<skill_content") && !loaded.contains("<skill_files>"));
}

#[tokio::test]
async fn the_builtins_key_of_a_config_subtracts_and_never_adds() {
    let count = async |code: BuiltinsConfig, file| {
        let toolkit = Toolkit::builder()
            .builtins(code)
            .mcp_config(json!({"builtins": file}))
            .build()
            .await;
        toolkit
            .map(|toolkit| toolkit.tools().len())
            .map_err(|error| error.kind())
    };
    let without_read = BuiltinsConfig::new().tools([("read", false)]);
    assert_eq!(count(true.into(), json!(false)).await, Ok(0));
    assert_eq!(count(false.into(), json!(true)).await, Ok(0));
    assert_eq!(
        count(
            without_read,
            json!({"tools": {"bash": false, "read": true}})
        )
        .await,
        Ok(8)
    );
    assert_eq!(
        count(true.into(), json!({"tools": ["bash"]})).await,
        Err(ErrorKind::InvalidConfig)
    );
}
