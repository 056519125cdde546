//! The switches that release 0.1.0 stored still open, and still decide which tools are on.

use serde_json::Value;
use toolnexus::{Preset, Scope, Switches, ToolList, ToolkitBuilder};

use crate::{names, says, two_sources};

const SCOPE_FILE: &str = include_str!("../../../../fixtures/released/0.1.0/tools.toml");
const SERIALIZED: &str = include_str!("../../../../fixtures/released/0.1.0/switches.json");

/// What both files hold: a kind, a source, a tool, a group, and a source whose name needs quoting.
fn stored() -> Switches {
    Switches::from_iter([
        ("other", false),
        ("fake:a", true),
        ("a2", false),
        ("my.group", true),
        (r#"mcp:My "old" café"#, true),
    ])
}

/// Tools for which each of those switches makes a difference. The preset alone loads only `read`.
fn sources() -> ToolkitBuilder {
    two_sources()
        .preset(Preset::Minimal)
        .source(ToolList::new("other:x", [says("read", "ran")]))
        .source(ToolList::new("fake:c", [says("c1", "ran")]))
        .source(ToolList::new(r#"mcp:My "old" café"#, [says("m1", "ran")]))
        .group("my.group", ["c1"])
}

#[tokio::test]
async fn the_scope_file_opens_whole_and_keeps_its_switches_through_a_write() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tools.toml");
    std::fs::write(&file, SCOPE_FILE).unwrap();
    let open = || sources().scope_file(Scope::Project, &file).build();

    let toolkit = open().await.unwrap();
    assert_eq!(toolkit.scope(Scope::Project), stored());
    assert_eq!(names(&toolkit), "a1 c1 m1");

    toolkit.switch("b1", true, Scope::Project).await.unwrap();
    assert_eq!(names(&open().await.unwrap()), "a1 b1 c1 m1");
}

#[tokio::test]
async fn the_serialized_switches_open_whole() {
    let switches: Switches = serde_json::from_str(SERIALIZED).unwrap();
    assert_eq!(switches, stored());
    assert_eq!(
        serde_json::to_value(&switches).unwrap(),
        serde_json::from_str::<Value>(SERIALIZED).unwrap()
    );
    let toolkit = sources().scope(Scope::Session, switches).build().await;
    assert_eq!(names(&toolkit.unwrap()), "a1 c1 m1");
}
