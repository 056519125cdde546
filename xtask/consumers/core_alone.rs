use std::sync::Arc;

use serde_json::{Value, json};
use toolnexus_core::{Error, FnTool, SourceId, Tool, ToolSource, ToolSourceExt, async_trait};

struct Greeter(SourceId);

#[async_trait]
impl ToolSource for Greeter {
    fn id(&self) -> &SourceId {
        &self.0
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let greet = |args: Value| format!("Hello, {}", args["name"]);
        Ok(vec![Arc::new(FnTool::new("greet", "Greets.", greet))])
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let source = Greeter("greeter".into());
    let result = source.execute("greet", json!({"name": "Ada"})).await?;
    assert_eq!(result.output(), r#"Hello, "Ada""#);
    Ok(())
}
