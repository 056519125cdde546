use std::sync::Arc;

use async_trait::async_trait;

use crate::{Error, SourceId, Tool, ToolSource};

/// A source that offers a fixed list of tools.
///
/// It is the simplest way to call your own tools by name, or to serve them, without a toolkit. To
/// mix tools of different types, put each into an `Arc<dyn Tool>`.
///
/// # Examples
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{FnTool, ToolList, ToolSourceExt};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let tools = ToolList::new("demo", [FnTool::new("ping", "Answers.", |_: Value| "pong")]);
/// assert_eq!(tools.execute("ping", json!({})).await?.output(), "pong");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ToolList {
    id: SourceId,
    tools: Vec<Arc<dyn Tool>>,
}

impl ToolList {
    /// Creates a source that lists `tools` in the order given. If two have the same name, a call
    /// goes to the first.
    pub fn new(id: impl Into<SourceId>, tools: impl IntoIterator<Item: Tool + 'static>) -> Self {
        Self {
            id: id.into(),
            tools: tools.into_iter().map(|tool| Arc::new(tool) as _).collect(),
        }
    }
}

#[async_trait]
impl ToolSource for ToolList {
    fn id(&self) -> &SourceId {
        &self.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        Ok(self.tools.clone())
    }
}
