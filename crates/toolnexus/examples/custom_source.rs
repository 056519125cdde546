//! A source of your own is two methods.

use std::sync::Arc;

use serde_json::{Value, json};
use toolnexus::{Error, FnTool, SourceId, Tool, ToolSource, Toolkit, async_trait};

struct Dice;

#[async_trait]
impl ToolSource for Dice {
    fn id(&self) -> &SourceId {
        const { &SourceId::from_static("dice") }
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let roll = FnTool::new("roll", "Rolls a die.", |_: Value| 4);
        Ok(vec![Arc::new(roll)])
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let toolkit = Toolkit::builder().source(Dice).build().await?;
    assert_eq!(toolkit.execute("roll", json!({})).await?.output(), "4");
    Ok(toolkit.close().await?)
}
