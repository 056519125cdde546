//! Scripts over real servers, and their declarations under `tsc`.

use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus::code::{CodeConfig, declarations};
use toolnexus::{Content, Preset, ToolSpec, Toolkit};

use crate::{node, output};

/// Returns what `tsc` says against this file, if anything.
fn tsc(source: &str) -> String {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("tools.ts"), source).unwrap();
    let flags = ["--noEmit", "--strict", "--lib", "es2022", "tools.ts"];
    let output = node("tsc")
        .args(flags)
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!(
        output.status.success(),
        output.stdout.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

async fn real_servers(folder: &TempDir) -> Toolkit {
    let servers = json!({
        "all": {"command": "mcp-server-everything"},
        "fs": {"command": ["mcp-server-filesystem", folder.path()]},
        "git": {"command": "mcp-server-git"},
        "memory": {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": folder.path().join("memory")}},
    });
    let config = CodeConfig::new().process(xtask::target("debug/toolnexus"));
    Toolkit::builder()
        .mcp_config(servers)
        .code(config)
        .build()
        .await
        .unwrap()
}

#[tokio::test]
async fn tsc_takes_the_declarations_and_checks_a_script_against_them() {
    let folder = TempDir::new().unwrap();
    let tools = real_servers(&folder).await.tools();
    let cases = std::fs::read(xtask::root().join("fixtures/declarations.json")).unwrap();
    let cases = serde_json::from_slice::<Vec<Value>>(&cases)
        .unwrap()
        .into_iter();
    let cases = Vec::from_iter(
        cases.map(|mut it| serde_json::from_value::<ToolSpec>(it["tool"].take()).unwrap()),
    );
    assert!(tools.len() > 50);

    let script = r#"async () => {
        const graph = await tools.memory_search_nodes({query: "a"});
        await tools["all_get-sum"]({a: graph.entities[0].name.length, b: 2});
        // @ts-expect-error
        await tools.fs_write_file({path: "a"});
        // @ts-expect-error
        graph.entities[0].age;
        // @ts-expect-error
        await tools.choices({a: "its"});
    }"#;
    let declared = declarations(tools.iter().map(|it| it.spec()).chain(&cases));
    assert_eq!(tsc(&format!("{declared}\n{script}")), "");
    assert_ne!(tsc(&declared.replace("*\\/", "*/")), "");
}

#[tokio::test]
async fn a_script_joins_real_servers_and_passes_an_image_on() {
    let folder = TempDir::new().unwrap();
    let toolkit = real_servers(&folder).await;
    toolkit.set_preset(Preset::Code);
    let code = format!(
        "await tools.memory_create_entities({{entities: ['Ada', 'Bob'].map(name => ({{name, entityType: 'person', observations: []}}))}});
        const [path, graph] = [{:?}, await tools.memory_read_graph()];
        await tools.fs_write_file({{path, content: graph.entities.map(it => it.name).join()}});
        return (await tools.fs_read_text_file({{path}})).content",
        folder.path().join("names")
    );
    assert_eq!(
        output(&toolkit, "run_code", json!({"code": code})).await,
        "Ada,Bob"
    );

    let code = json!({"code": "return tools['all_get-tiny-image']()"});
    let result = toolkit.execute("run_code", code).await.unwrap();
    assert!(
        matches!(
            result.content(),
            [Content::Text { .. }, Content::Image { .. }]
        ),
        "{result:?}"
    );
}
