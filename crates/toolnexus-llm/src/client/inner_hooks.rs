//! Shows a client's hooks the calls that one tool makes to another. Otherwise a script would get
//! around a hook that refuses a tool, or that hides a part of its result.

use std::sync::Arc;

use toolnexus_core::{
    Arguments, Context, Error, Guards, SourceId, Tool, ToolResult, ToolSource, ToolSpec,
    async_trait,
};

use super::hook::{self, Hook};
use crate::ToolCall;

#[derive(Clone)]
pub(super) struct WithInnerHooks {
    source: Arc<dyn ToolSource>,
    hooks: Arc<[Arc<dyn Hook>]>,
    /// Whether this is what inner calls reach. The loop runs the hooks of the others itself.
    is_inner: bool,
}

struct HookedTool {
    tool: Arc<dyn Tool>,
    hooks: Arc<[Arc<dyn Hook>]>,
}

impl WithInnerHooks {
    pub(super) fn new(source: Arc<dyn ToolSource>, hooks: &[Arc<dyn Hook>]) -> Self {
        Self {
            source,
            hooks: hooks.into(),
            is_inner: false,
        }
    }

    fn wrap(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let hooks = Arc::clone(&self.hooks);
        match self.is_inner {
            true => Arc::new(HookedTool { tool, hooks }),
            false => tool,
        }
    }
}

#[async_trait]
impl ToolSource for WithInnerHooks {
    fn id(&self) -> &SourceId {
        self.source.id()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let tools = self.source.tools().await?;
        Ok(tools.into_iter().map(|tool| self.wrap(tool)).collect())
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        Ok(self.wrap(self.source.resolve(name).await?))
    }

    fn instructions(&self) -> Option<String> {
        self.source.instructions()
    }

    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        let source = self.source.for_caller(cx)?;
        Some(Arc::new(Self {
            source,
            ..self.clone()
        }))
    }

    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        let inner = self.source.for_inner_calls();
        Some(Arc::new(Self {
            source: inner.unwrap_or_else(|| Arc::clone(&self.source)),
            hooks: Arc::clone(&self.hooks),
            is_inner: true,
        }))
    }
}

#[async_trait]
impl Tool for HookedTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let name = self.spec().name();
        let mut call = ToolCall::new(name, args.into());
        let outcome = match hook::before_tool(&self.hooks, &mut call, cx).await {
            Some(result) => Ok(result),
            None => match call.arguments().as_object() {
                Some(args) => self.tool.call(args.clone(), cx).await,
                None => Err(Error::invalid_arguments(name, "expected a JSON object")),
            },
        };
        let mut result = outcome.clone().unwrap_or_else(Into::into);
        hook::after_tool(&self.hooks, &call, &mut result, cx).await;
        match outcome {
            // The kind of an error tells the calling tool whether this one has run.
            Err(error) if result.is_error() => Err(Error::new(error.kind(), result.output())),
            _ => Ok(result),
        }
    }

    fn guards(&self) -> Option<&Guards> {
        self.tool.guards()
    }
}
