use std::sync::Arc;

use async_trait::async_trait;

use crate::{Error, SourceId, Tool, ToolSource};

/// A fixed list of tools, as a source.
#[derive(Clone, Debug)]
pub struct ToolList {
    id: SourceId,
    tools: Vec<Arc<dyn Tool>>,
}

impl ToolList {
    /// A source that offers these tools, in this order.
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
