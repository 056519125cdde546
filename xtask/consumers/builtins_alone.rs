use serde_json::json;
use toolnexus_builtins::create_builtin_tools;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tools = create_builtin_tools();
    assert_eq!(tools.len(), 10);

    let read = tools.iter().find(|tool| tool.spec().name() == "read");
    let args = serde_json::from_value(json!({"path": "Cargo.toml"}))?;
    let result = read
        .ok_or("no read")?
        .call(args, &Default::default())
        .await?;
    assert!(result.output().contains("builtins_alone"));
    Ok(())
}
