use std::sync::Arc;

use fixture_servers::FaultServer;
use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tokio::sync::Barrier;
use toolnexus::{ErrorKind, FnTool, Preset, Scope, State, Switches, ToolSource, Toolkit};

use crate::{builder, names, output, refusal, says, tools, two_sources};

const SCOPES: [Scope; 4] = [
    Scope::Global,
    Scope::Project,
    Scope::Session,
    Scope::Runtime,
];

fn set(toolkit: &Toolkit, specs: [&str; 4]) {
    SCOPES
        .into_iter()
        .zip(specs)
        .for_each(|(scope, spec)| toolkit.set_scope(scope, spec.parse().unwrap()));
}

#[tokio::test]
async fn the_deepest_scope_wins_an_id_and_any_id_that_is_off_wins_a_tool() {
    let toolkit = two_sources()
        .group("ones", ["a1", "fake:b"])
        .build()
        .await
        .unwrap();
    for (specs, loaded) in [
        (["", "", "", ""], "a1 a2 b1"),
        (["-a1", "", "", ""], "a2 b1"),
        (["-a1", "a1", "", ""], "a1 a2 b1"),
        (["-a1", "a1", "-a1", ""], "a2 b1"),
        (["-a1", "-a1", "-a1", "a1"], "a1 a2 b1"),
        (["", "-fake:a", "", ""], "b1"),
        (["-fake", "", "", "fake:a"], ""),
        (["-fake:a", "", "", "a1"], "b1"),
        (["", "", "fake:a,-a2", ""], "a1 b1"),
        (["", "", "-ones", ""], "a2"),
    ] {
        set(&toolkit, specs);
        assert_eq!(names(&toolkit), loaded, "{specs:?}");
    }
}

#[tokio::test]
async fn no_scope_overrides_the_floor_and_a_hidden_tool_says_why() {
    let toolkit = two_sources()
        .forbid("fake:b", "there is no network")
        .disable_tools(["a2"])
        .build()
        .await
        .unwrap();
    set(&toolkit, ["", "-a1", "", "a2,b1,fake:b"]);
    assert_eq!(
        refusal(&toolkit, "a1").await,
        "the tool `a1` is off: `a1` is switched off in the project scope. Use another."
    );
    assert_eq!(
        refusal(&toolkit, "a2").await,
        "the tool `a2` is off: the host has disabled it. Use another."
    );
    assert_eq!(
        refusal(&toolkit, "b1").await,
        "the tool `b1` is off: there is no network. Use another."
    );
    let rows = Vec::from_iter(
        toolkit
            .availability()
            .iter()
            .map(|row| (row.state(), row.scope())),
    );
    assert_eq!(
        rows,
        [
            (State::Off, Some(Scope::Project)),
            (State::Off, None),
            (State::Off, None)
        ]
    );
    assert!(toolkit.get("a1").is_none() && toolkit.search("a1", 5).await.hits().is_empty());
}

#[tokio::test]
async fn the_preset_changes_while_running_and_an_explicit_on_stands() {
    let toolkit = Toolkit::builder()
        .extra_tools([says("mine", "ran")])
        .build()
        .await
        .unwrap();
    let bytes = || {
        json!(Vec::from_iter(
            toolkit.tools().iter().map(|tool| tool.spec())
        ))
        .to_string()
    };
    let untouched = bytes();
    for (preset, loaded) in [
        ("pi", "bash read write edit"),
        ("omp", "bash read write edit grep glob discover_tools"),
    ] {
        toolkit.set_preset(preset.parse().unwrap());
        set(&toolkit, [""; 4]);
        assert_eq!(names(&toolkit), loaded);
        set(&toolkit, ["mine", "", "-discover_tools,-discover", ""]);
        assert_eq!(names(&toolkit), format!("{loaded} mine"));
    }
    toolkit.set_preset(Preset::Default);
    assert_eq!(bytes(), untouched);
    assert_eq!(
        toolkit
            .execute("discover_tools", json!({}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::UnknownTool
    );
}

#[tokio::test]
async fn a_server_that_is_switched_off_leaves_the_prompt_and_is_not_restarted() {
    let server = FaultServer::new(
        json!({"tools": tools(&["a"]), "instructions": "Be kind.", "capabilities": {"tools": {}, "prompts": {}}}),
    );
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .build()
        .await
        .unwrap();
    let mut changes = toolkit.changes().unwrap();

    toolkit
        .switch("mcp:s", false, Scope::Session)
        .await
        .unwrap();
    assert!(
        toolkit.tools().is_empty()
            && toolkit.instructions().is_none()
            && toolkit.library().is_none()
    );
    assert_eq!(changes.changed().now_or_never(), Some(true));
    toolkit
        .switch("mcp:s", false, Scope::Session)
        .await
        .unwrap();
    assert_eq!(
        changes.changed().now_or_never(),
        None,
        "the same again is no change"
    );

    toolkit.switch("mcp:s", None, Scope::Session).await.unwrap();
    output(&toolkit, "s_a").await;
    assert!(toolkit.instructions().is_some());
    assert_eq!(server.pids().len(), 1);
}

#[tokio::test]
async fn a_call_in_flight_finishes() {
    let barrier = Arc::new(Barrier::new(2));
    let inside = barrier.clone();
    let slow = FnTool::new("slow", "", move |_: Value| {
        let barrier = inside.clone();
        async move {
            barrier.wait().await;
            barrier.wait().await;
            "finished"
        }
    });
    let toolkit = builder().extra_tools([slow]).build().await.unwrap();
    let (result, _) = tokio::join!(output(&toolkit, "slow"), async {
        barrier.wait().await;
        toolkit
            .switch("extra", false, Scope::Runtime)
            .await
            .unwrap();
        barrier.wait().await
    });
    assert_eq!(
        (result.as_str(), names(&toolkit).as_str()),
        ("finished", "")
    );
}

#[tokio::test]
async fn an_unknown_id_is_reported_once_however_many_scopes_have_it() {
    let toolkit = two_sources().group("ones", ["a1"]).build().await.unwrap();
    set(&toolkit, ["-b,-mcp,ones", "-b", "", ""]);
    let notices = Vec::from_iter(toolkit.report().notices().iter().map(ToString::to_string));
    assert_eq!(
        notices,
        [
            "a switch names `b`, which is no tool, group, source or kind here. Did you mean `fake:b`?"
        ]
    );
}

#[test]
fn a_spec_is_read_as_typed_and_a_malformed_one_is_an_error() {
    assert_eq!(
        " a , +b,-mcp:My Server,".parse::<Switches>().unwrap(),
        Switches::from_iter([("a", true), ("b", true), ("mcp:My Server", false)])
    );
    for spec in [
        "a,,b", ",", "-", "--a", "a b", "a;b", "a=off", "git_*", "mcp:", "a,-a",
    ] {
        assert_eq!(
            spec.parse::<Switches>().unwrap_err().kind(),
            ErrorKind::InvalidConfig,
            "{spec}"
        );
    }
}

#[test]
fn a_scope_is_stored_with_its_version() {
    let (switches, stored) = (
        Switches::from_iter([("bash", false)]),
        json!({"version": 1, "tools": {"bash": false}}),
    );
    assert_eq!(
        (json!(switches), serde_json::from_value(stored.clone()).ok()),
        (stored, Some(switches))
    );
    assert!(serde_json::from_value::<Switches>(json!({"version": 2, "tools": {}})).is_err());
}

#[tokio::test]
async fn the_tools_command_shows_and_switches() {
    let toolkit = two_sources().build().await.unwrap();
    let run = async |line| toolkit.command(line).await.unwrap();
    assert_eq!(
        run("disable fake:a").await,
        "`fake:a` is off in the project scope."
    );
    assert_eq!(
        run("/tools Enable a1 session").await,
        "`a1` is on in the session scope.\n`a1` is still off: `fake:a` is switched off in the project scope."
    );
    assert!(run("disable a3 global").await.contains("is no tool"));
    run("reset fake:a").await;
    assert_eq!(
        run("preset omp").await,
        "Preset `discover`: 1 of 3 tools are loaded, at about 9 tokens."
    );
    let table = "\
ID  STATE         SCOPE    TOKENS  REASON
a1  loaded        session       9  `a1` is switched on in the session scope
a2  discoverable  -             9  it is not in the preset `discover`
";
    assert_eq!(run("").await.get(..table.len()), Some(table));
    for line in [
        "enable",
        "enable a1 everywhere",
        "preset huge",
        "frobnicate",
    ] {
        toolkit.command(line).await.unwrap_err();
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(100) })]

    #[test]
    fn the_states_depend_on_the_switches_and_not_on_the_way_to_them(steps in prop::collection::vec((0..6_usize, any::<Option<bool>>(), 0..4_usize, 0..3_usize), 0..20)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let build = || two_sources().forbid("a2", "no").build();
            let (stepped, fresh) = (build().await.unwrap(), build().await.unwrap());
            for (id, on, scope, preset) in steps {
                stepped.switch(["a1", "a2", "b1", "fake", "fake:a", "fake:b"][id], on, SCOPES[scope]).await.unwrap();
                stepped.set_preset([Preset::Default, Preset::Minimal, Preset::Discover][preset]);
                assert_eq!(names(&stepped), names(&stepped));
                for row in stepped.availability() {
                    assert_eq!(stepped.execute(row.name(), json!({})).await.is_ok(), row.state() == State::Loaded);
                    assert_eq!(names(&stepped).contains(row.name()), row.state() == State::Loaded);
                    assert!(row.name() != "a2" || row.state() == State::Off);
                }
            }
            SCOPES.into_iter().for_each(|scope| fresh.set_scope(scope, stepped.scope(scope)));
            fresh.set_preset(stepped.preset());
            assert_eq!(stepped.availability(), fresh.availability());
        });
    }
}
