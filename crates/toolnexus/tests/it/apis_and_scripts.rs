use fixture_servers::{ScriptedHttp, Sent, wait_until};
use serde_json::{Value, json};
use toolnexus::Status;
use toolnexus::scripts::ScriptRegistry;

use crate::{builder, names, output, says};

fn document(operation: &str) -> Value {
    json!({"openapi": "3.1.0", "paths": {"/a": {"get": {"operationId": operation}}}})
}

fn r_tool(name: &str) -> String {
    format!("#' @keywords mcpr_tool\n{name} <- function() 1")
}

#[tokio::test]
async fn documents_come_from_the_builder_and_from_beside_a_config_and_fail_alone() {
    let (folder, api) = (
        tempfile::tempdir().unwrap(),
        ScriptedHttp::start(|_| Sent::json(&json!("answered"))),
    );
    let [given, beside, config] =
        ["given.json", "beside.json", "mcp.json"].map(|name| folder.path().join(name));
    let entries = json!({"openapi": {
        "shop": {"spec": "beside.json", "baseUrl": api.url("/v1")},
        "gone": "gone.yaml",
        "off": {"spec": "gone.yaml", "enabled": false},
    }});
    for (file, json) in [
        (&given, document("first")),
        (&beside, document("list")),
        (&config, entries),
    ] {
        std::fs::write(file, json.to_string()).unwrap();
    }
    let toolkit = builder()
        .mcp_config(&config)
        .openapi(&given)
        .build()
        .await
        .unwrap();

    assert_eq!(
        (&*names(&toolkit), &*output(&toolkit, "shop_list").await),
        ("first shop_list", "\"answered\"")
    );
    let report = toolkit.report();
    assert!(
        report
            .source("http:gone")
            .unwrap()
            .status()
            .cause()
            .unwrap()
            .contains("gone.yaml")
    );
    assert_eq!(
        report.source("http:off").unwrap().status(),
        &Status::Disabled
    );

    std::fs::write(&given, document("second").to_string()).unwrap();
    toolkit.reload().await.unwrap();
    assert_eq!(names(&toolkit), "second shop_list");
}

#[tokio::test]
async fn a_document_comes_before_scripts_and_those_before_extra_tools() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("api.json"), document("a").to_string()).unwrap();
    std::fs::write(
        folder.path().join("tool-x.R"),
        ["a", "b"].map(r_tool).join("\n"),
    )
    .unwrap();
    let extra = ["a", "b", "c"].map(|name| says(name, ""));
    let toolkit = builder()
        .extra_tools(extra)
        .scripts_dir(folder.path())
        .openapi(folder.path().join("api.json"))
        .build()
        .await
        .unwrap();
    let sources = Vec::from_iter(
        toolkit
            .tools()
            .iter()
            .map(|tool| tool.spec().origin().unwrap().source().to_string()),
    );
    assert_eq!(sources, ["http:api", "scripts", "extra"]);
}

#[tokio::test]
async fn a_reload_finds_new_scripts_and_keeps_the_registrys_filters() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str| {
        std::fs::write(folder.path().join(format!("tool-{name}.R")), r_tool(name)).unwrap()
    };
    ["a", "b"].into_iter().for_each(write);
    let toolkit = builder().scripts_dir(folder.path()).build().await.unwrap();

    toolkit
        .source::<ScriptRegistry>("scripts")
        .unwrap()
        .exclude(["a"])
        .unwrap();
    wait_until("the toolkit follows", || names(&toolkit) == "b").await;
    write("c");
    toolkit.reload().await.unwrap();
    assert_eq!(names(&toolkit), "b c");
}
