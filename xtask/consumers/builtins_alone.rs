use toolnexus_builtins::{BuiltinsSource, Error, ToolSourceExt, create_builtin_tools};

#[tokio::main]
async fn main() -> Result<(), Error> {
    assert_eq!(create_builtin_tools().len(), 10);

    let tools = BuiltinsSource::new(true);
    let result = tools.execute("read", r#"{"path": "Cargo.toml"}"#).await?;
    assert!(result.output().contains("builtins_alone"));
    Ok(())
}
