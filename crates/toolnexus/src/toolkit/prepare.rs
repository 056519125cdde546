//! Makes a source's tools fit for a toolkit: each gets a valid name, an origin and the guards.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use toolnexus_core::{
    Arguments, Changes, Context, Error, Guards, Origin, Override, SourceId, Tool, ToolResult,
    ToolSpec, async_trait, name,
};

use super::progress::Progress;

/// How long a result is held back for the new list, when its call has changed its source's tools.
const MAX_LIST_WAIT: Duration = Duration::from_secs(10);

/// A source's announcements, and how many of them are in the toolkit's list.
pub(super) type Followed = (Changes, watch::Receiver<Progress>);

pub(super) fn prepare_all(
    tools: &[Arc<dyn Tool>],
    source: &SourceId,
    followed: Option<Followed>,
    guards: &Guards,
) -> Arc<[Arc<dyn Tool>]> {
    let followed = followed.map(Arc::new);
    let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name()).collect();
    let named = tools.iter().zip(name::expose(&names));
    let prepared = named.map(|(tool, name)| {
        let tool = prepare(Arc::clone(tool), name, source);
        guards.wrap(match followed.clone() {
            Some(followed) => Arc::new(AwaitsNewList { tool, followed }),
            None => tool,
        })
    });
    prepared.collect()
}

/// The tool under this name, and with an origin.
pub(super) fn prepare(tool: Arc<dyn Tool>, name: String, source: &SourceId) -> Arc<dyn Tool> {
    let spec = tool.spec();
    if spec.name() == name && spec.origin().is_some() {
        return tool;
    }
    let origin = spec.origin().cloned();
    let origin = origin.unwrap_or_else(|| Origin::new(source.clone(), spec.name()));
    let named = Override::new(tool).with_name(name);
    Arc::new(named.map_spec(|spec| spec.with_origin(origin)))
}

/// A tool that returns only when the changes which its source announced during the call are in
/// the toolkit's list. A model's next turn then has the tools that the call has brought.
struct AwaitsNewList {
    tool: Arc<dyn Tool>,
    followed: Arc<Followed>,
}

impl AwaitsNewList {
    async fn wait_for_list(&self, announced: u64, cx: &Context) {
        let mut progress = self.followed.1.clone();
        let listed = async { drop(progress.wait_for(|it| it.changes >= announced).await) };
        tokio::select! {
            _ = cx.untimed(tokio::time::timeout(MAX_LIST_WAIT, listed)) => {}
            () = cx.cancelled() => {}
        }
    }
}

#[async_trait]
impl Tool for AwaitsNewList {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let before = self.followed.0.count();
        let outcome = self.tool.call(args, cx).await;
        let after = self.followed.0.count();
        if after != before {
            Box::pin(self.wait_for_list(after, cx)).await;
        }
        outcome
    }

    fn guards(&self) -> Option<&Guards> {
        self.tool.guards()
    }
}
