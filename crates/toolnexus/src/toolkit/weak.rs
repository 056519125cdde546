//! How a tool reaches the toolkit that it belongs to, without keeping that toolkit alive.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use toolnexus_core::{
    Arguments, Changes, Context, Error, Guards, InnerCalls, SourceId, Tool, ToolResult, ToolSource,
    ToolSpec, async_trait,
};

use super::callers::CallerSources;
use super::resolve::Purpose;
use super::view::View;
use super::{Shared, Toolkit, closed, discover};

/// One view of a toolkit, for a tool to hold. As a source, it is what inner calls reach.
#[derive(Clone)]
pub(super) struct WeakToolkit {
    shared: Weak<Shared>,
    view: Arc<View>,
    caller_sources: Weak<CallerSources>,
}

impl WeakToolkit {
    pub(super) fn upgrade(&self) -> Result<Toolkit, Error> {
        let known = self.caller_sources.upgrade();
        Ok(Toolkit {
            shared: self.shared.upgrade().ok_or_else(closed)?,
            view: Arc::clone(&self.view),
            caller_sources: self
                .view
                .caller
                .as_ref()
                .map(|_| Arc::new(Mutex::new(known))),
        })
    }
}

impl Toolkit {
    pub(super) fn downgrade(&self) -> WeakToolkit {
        let known = self
            .caller_sources
            .as_ref()
            .and_then(|it| it.lock().clone());
        WeakToolkit {
            shared: Arc::downgrade(&self.shared),
            view: Arc::clone(&self.view),
            caller_sources: known.as_ref().map(Arc::downgrade).unwrap_or_default(),
        }
    }

    /// The tool as this view hands it out. Views share their tools, so one whose calls depend on
    /// the view is wrapped here.
    pub(super) fn bind(&self, tool: &Arc<dyn Tool>) -> Arc<dyn Tool> {
        let calls_tools = tool.spec().inner_calls() != InnerCalls::None;
        if self.view.caller.is_none() && !calls_tools {
            return Arc::clone(tool);
        }
        Arc::new(BoundTool {
            tool: Arc::clone(tool),
            view: Arc::clone(&self.view),
            toolkit: calls_tools.then(|| self.downgrade()),
        })
    }
}

#[async_trait]
impl ToolSource for WeakToolkit {
    fn id(&self) -> &SourceId {
        &self.view.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let toolkit = self.upgrade()?;
        toolkit.caught_up().await;
        Ok(toolkit.reachable_tools())
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        self.upgrade()?.resolve_for(Purpose::InnerCall, name).await
    }

    fn instructions(&self) -> Option<String> {
        self.upgrade().ok()?.instructions()
    }

    fn changes(&self) -> Option<Changes> {
        self.upgrade().ok()?.changes()
    }

    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::new(self.clone()))
    }
}

/// A tool whose calls have its view's caller, and that can call its view's other tools.
struct BoundTool {
    tool: Arc<dyn Tool>,
    view: Arc<View>,
    /// Only a tool that makes inner calls has it.
    toolkit: Option<WeakToolkit>,
}

#[async_trait]
impl Tool for BoundTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let mut cx = match &self.view.caller {
            Some(caller) => cx.clone().with_identity(caller),
            None => cx.clone(),
        };
        if let Some(toolkit) = &self.toolkit {
            // The source that the call came through counts. But `call_tool` is there to reach tools
            // which are not listed, so a mere copy of a wrapper's list is of no use to it.
            let is_set = cx.tools().is_ok_and(|tools| {
                !(tools.is_snapshot() && discover::is_discovery_tool(self.spec()))
            });
            if !is_set {
                cx = cx.with_tools(Arc::new(toolkit.clone()));
            }
        }
        self.tool.call(args, &cx).await
    }

    fn guards(&self) -> Option<&Guards> {
        self.tool.guards()
    }
}
