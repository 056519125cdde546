use std::sync::Arc;

use serde_json::{from_value, json};
use toolnexus_builtins::{BuiltinsConfig, create_builtin_tools, select_builtins};
use toolnexus_core::Tool;
use toolnexus_core::testing::check_source;

use crate::Project;

const ALL: &str = "bash read write edit grep glob webfetch question apply_patch todowrite";

fn names(tools: &[Arc<dyn Tool>]) -> String {
    tools
        .iter()
        .map(|tool| tool.spec().name())
        .collect::<Vec<_>>()
        .join(" ")
}

#[tokio::test]
async fn the_built_ins_pass_the_contract() {
    check_source(&Project::new().tools, "bash", json!({"command": "true"})).await;
}

#[test]
fn there_are_ten_by_default() {
    assert_eq!(names(&create_builtin_tools()), ALL);
}

#[test]
fn disabled_wins_then_enabled_and_tools_only_drops() {
    let no_bash = ALL.strip_prefix("bash ").unwrap();
    for (config, expected) in [
        (json!(true), ALL),
        (json!(false), ""),
        (json!({}), ALL),
        (json!({"enabled": false, "disabled": false}), ""),
        (json!({"enabled": true, "disabled": true}), ""),
        (json!({"enabled": false, "tools": {"read": true}}), ""),
        (json!({"tools": {"read": true}}), ALL),
        (
            json!({"tools": {"bash": false, "read": true, "unknown": false}}),
            no_bash,
        ),
    ] {
        let parsed: BuiltinsConfig = from_value(config.clone()).unwrap();
        assert_eq!(names(&select_builtins(parsed)), expected, "{config}");
    }
    assert!(select_builtins(BuiltinsConfig::new().disabled(true).enabled(true)).is_empty());
}

#[test]
fn a_config_of_the_wrong_shape_is_an_error() {
    for config in [
        json!("off"),
        json!({"tools": ["bash"]}),
        json!({"enabled": "no"}),
    ] {
        assert!(from_value::<BuiltinsConfig>(config).is_err());
    }
}

#[test]
fn the_hints_are_true() {
    let those = |is: fn(&toolnexus_core::Hints) -> bool| {
        let mut tools = create_builtin_tools();
        tools.retain(|tool| is(tool.spec().hints()));
        names(&tools)
    };
    assert_eq!(
        those(|hints| hints.is_read_only()),
        "read grep glob webfetch question todowrite"
    );
    assert_eq!(
        those(|hints| hints.is_destructive()),
        "bash write edit apply_patch"
    );
    assert_eq!(
        those(|hints| !hints.is_idempotent()),
        "bash edit apply_patch"
    );
    assert_eq!(those(|hints| hints.is_open_world()), "bash webfetch");
}
