use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{Arguments, Context, Error, Tool, ToolResult, ToolSpec};

/// Any tool, shown to the model in another way.
#[derive(Clone)]
pub struct Override {
    tool: Arc<dyn Tool>,
    spec: ToolSpec,
}

impl Override {
    /// The tool, unchanged so far.
    pub fn new(tool: impl Tool + 'static) -> Self {
        Self {
            spec: tool.spec().clone(),
            tool: Arc::new(tool),
        }
    }

    /// Gives it another name.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        self.map_spec(|spec| spec.with_name(name))
    }

    /// Gives it another description.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        self.map_spec(|spec| spec.with_description(description))
    }

    /// Changes any other part of the spec.
    pub fn map_spec(mut self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        self.spec = change(self.spec);
        self
    }
}

#[async_trait]
impl Tool for Override {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        self.tool.call(args, cx).await
    }
}

impl fmt::Debug for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Override").field(&self.spec).finish()
    }
}
