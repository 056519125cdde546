use std::fs;

use fixture_servers::{FaultServer, is_running, wait_until, wait_until_gone};
use serde_json::json;
use toolnexus::{ErrorKind, Scope, ToolList, ToolSource};

use crate::{builder, names, output, says, tools, two_sources};

#[tokio::test]
async fn sources_come_and_go_and_a_name_in_use_keeps_its_tool() {
    let toolkit = two_sources()
        .extra_tools([says("x", "extra")])
        .build()
        .await
        .unwrap();
    names(&toolkit);
    toolkit
        .add_source(ToolList::new(
            "late",
            [says("x", "late"), says("y", "late")],
        ))
        .await
        .unwrap();
    assert_eq!(
        (
            names(&toolkit).as_str(),
            output(&toolkit, "x").await.as_str()
        ),
        ("a1 a2 b1 y x", "extra")
    );
    assert!(
        toolkit
            .add_source(ToolList::new("late", [says("z", "")]))
            .await
            .is_err()
    );

    toolkit.replace(says("x", "goes with its source")).unwrap();
    assert!(
        toolkit.remove_source("extra").await.unwrap()
            && !toolkit.remove_source("extra").await.unwrap()
    );
    toolkit.reload().await.unwrap();
    assert_eq!(
        (
            names(&toolkit).as_str(),
            output(&toolkit, "x").await.as_str()
        ),
        ("a1 a2 b1 x y", "late")
    );
    toolkit.close().await.unwrap();
    assert_eq!(
        toolkit
            .add_source(ToolList::new("later", [says("z", "")]))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Closed
    );
}

#[tokio::test]
async fn a_replaced_tool_keeps_its_place_and_its_source_through_a_refresh() {
    let server = FaultServer::new(json!({"tools": tools(&["a", "set_tools"])}));
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .build()
        .await
        .unwrap();
    toolkit.replace(says("s_a", "mine")).unwrap();
    assert_eq!(
        toolkit.replace(says("s_x", "mine")).unwrap_err().kind(),
        ErrorKind::UnknownTool
    );

    toolkit
        .execute("s_set_tools", json!({"tools": tools(&["a", "b"])}))
        .await
        .unwrap();
    wait_until("the list has changed", || names(&toolkit) == "s_a s_b").await;
    assert_eq!(output(&toolkit, "s_a").await, "mine");
    toolkit.switch("mcp", false, Scope::Session).await.unwrap();
    assert_eq!(names(&toolkit), "");
}

#[tokio::test]
async fn a_reload_restarts_only_the_servers_whose_entries_changed() {
    let [kept, changed, gone, new] =
        [(); 4].map(|()| FaultServer::new(json!({"tools": tools(&["t"])})));
    let file = kept.folder().join("mcp.json");
    fs::write(&file, json!({"kept": kept.entry_with(json!({"timeout": 9, "x": 1})), "changed": changed.entry(), "gone": gone.entry()}).to_string()).unwrap();
    let toolkit = builder().mcp_config(&file).build().await.unwrap();

    let next = json!({"new": new.entry(), "changed": changed.entry_with(json!({"env": {"A": "1"}})), "kept": kept.entry_with(json!({"x": 1, "timeout": 9}))});
    fs::write(&file, format!("// Reformatted\n{next:#}")).unwrap();
    toolkit.command("reload").await.unwrap();
    toolkit.ready().await;
    assert_eq!(names(&toolkit), "new_t changed_t kept_t");
    assert_eq!(
        [&kept, &changed, &gone, &new].map(|server| server.pids().len()),
        [1, 2, 1, 1]
    );
    assert!(!is_running(gone.pids()[0]) && !is_running(changed.pids()[0]));

    fs::write(&file, "{\n  \"half\": ").unwrap();
    assert!(
        toolkit
            .reload()
            .await
            .unwrap_err()
            .to_string()
            .contains("mcp.json:2:")
    );
    assert!(
        toolkit.report().notices()[0]
            .to_string()
            .starts_with("the sources stay as they were")
    );
    output(&toolkit, "kept_t").await;

    assert!(toolkit.remove_source("mcp:new").await.unwrap() && !is_running(new.pids()[0]));
}

#[tokio::test]
async fn a_watching_toolkit_follows_scope_files_configs_and_skills_and_still_dies_with_its_last_clone()
 {
    let server = FaultServer::new(json!({"tools": tools(&["a", "b"])}));
    let [config, scope, skills] =
        ["mcp.json", "new/tools.toml", "skills"].map(|name| server.folder().join(name));
    fs::write(&config, "{}").unwrap();
    let toolkit = builder()
        .mcp_config(&config)
        .scope_file(Scope::Global, &scope)
        .skills_dir(&skills)
        .watch(true)
        .build()
        .await
        .unwrap();
    let mut changes = toolkit.changes().unwrap();
    let mut becomes = async |expected: &str| {
        while names(&toolkit) != expected {
            changes.changed().await;
        }
    };

    fs::write(&config, json!({"s": server.entry()}).to_string()).unwrap();
    becomes("s_a s_b").await;
    fs::create_dir_all(skills.join("deep/tea")).unwrap();
    fs::write(
        skills.join("deep/tea/SKILL.md"),
        "---\nname: tea\ndescription: Brews.\n---\n",
    )
    .unwrap();
    becomes("s_a s_b skill").await;
    fs::create_dir(scope.parent().unwrap()).unwrap();
    fs::write(&scope, "[tools]\ns_a = false").unwrap();
    becomes("s_b skill").await;

    assert_eq!(server.pids().len(), 1);
    drop(toolkit);
    wait_until_gone(server.pids()[0]).await;
}
