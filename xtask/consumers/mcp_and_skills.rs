use serde_json::json;
use toolnexus::{Error, Toolkit};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let args: Vec<String> = std::env::args().collect();
    let toolkit = Toolkit::builder()
        .mcp_config(json!({"demo": {"command": args[1]}}))
        .skills_dir(&args[2])
        .build()
        .await?;

    let tools = toolkit.tools();
    let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name()).collect();
    assert_eq!(names, ["demo_count", "demo_echo", "skill"]);
    let echoed = toolkit.execute("demo_echo", json!({"text": "hi"})).await?;
    assert_eq!(echoed.output(), "hi");
    toolkit.close().await
}
