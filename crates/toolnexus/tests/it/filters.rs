use fixture_servers::FaultServer;
use serde_json::json;
use toolnexus::mcp::{McpConfig, McpOptions};
use toolnexus::testing::check_source;
use toolnexus::{Error, ToolFilter, ToolSource, ToolSourceExt};

use crate::{builder, names, output, tools};

fn filter(include: &[&str], exclude: &[&str]) -> Result<ToolFilter, Error> {
    ToolFilter::default()
        .include(include.iter().copied())?
        .exclude(exclude.iter().copied())
}

#[test]
fn include_and_exclude_may_not_overlap_and_a_glob_must_be_one() {
    for (include, exclude) in [
        ("a", "a"),
        ("git_*", "git_*"),
        ("git_log", "git_*"),
        ("[a", "b"),
    ] {
        filter(&[include], &[exclude]).unwrap_err();
    }
    assert!(
        !filter(&[], &[]).unwrap().allows("a"),
        "an empty list includes nothing"
    );
}

#[tokio::test]
async fn a_filter_on_any_source_outlasts_a_refresh() {
    let server = FaultServer::new(json!({"tools": tools(&["set_tools", "get_a", "put_a"])}));
    let source = McpConfig::load(json!({"s": server.entry()}))
        .await
        .unwrap()
        .sources(&McpOptions::new())
        .remove(0);
    let filtered = filter(&["s_?et_*"], &["*_secret"]).unwrap().apply(source);
    let mut changes = filtered.changes().unwrap();
    filtered
        .execute(
            "s_set_tools",
            json!({"tools": tools(&["get_b", "get_secret", "put_b"])}),
        )
        .await
        .unwrap();
    while filtered.tools().await.unwrap().len() != 1 {
        changes.changed().await;
    }
    assert_eq!(
        filtered
            .resolve("s_get_secret")
            .await
            .unwrap_err()
            .to_string()
            .matches("s_get_secret")
            .count(),
        1
    );
    check_source(&filtered, "s_get_b", json!({})).await;
}

#[tokio::test]
async fn views_share_a_connection_can_only_narrow_and_close_nothing() {
    let server = FaultServer::new(json!({"tools": tools(&["a", "b", "c"])}));
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .build()
        .await
        .unwrap();
    let wide = toolkit.view(filter(&["s_*"], &["s_c"]).unwrap());
    let narrow = wide.view(filter(&["s_b", "s_c"], &[]).unwrap());
    assert_eq!(
        [&toolkit, &wide, &narrow].map(names),
        ["s_a s_b s_c", "s_a s_b", "s_b"]
    );
    narrow.execute("s_c", json!({})).await.unwrap_err();

    check_source(&narrow, "s_b", json!({})).await;
    drop(toolkit);
    output(&wide, "s_a").await;
    assert_eq!(server.pids().len(), 1);
}
