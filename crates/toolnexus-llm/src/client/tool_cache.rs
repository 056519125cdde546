//! Caches the tool list, so that it is translated for the provider once and reused until the
//! source's list changes.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use toolnexus_core::{Bounded, Error, Tool, ToolSource, ToolSpec};

use super::endpoint::EncodedTools;

/// The tools that the model is given in a turn.
pub(super) struct ToolSnapshot {
    /// The tools as the source listed them, used only to detect a change. The references are weak
    /// so that the cache does not keep a tool alive.
    listed: Vec<Weak<dyn Tool>>,
    pub(super) specs: Vec<ToolSpec>,
    pub(super) read_only: HashSet<String>,
    pub(super) encoded: OnceLock<Result<EncodedTools, Error>>,
}

/// A client's most recent snapshot.
#[derive(Clone, Default)]
pub(super) struct ToolCache(Arc<Mutex<Option<Arc<ToolSnapshot>>>>);

impl ToolCache {
    pub(super) async fn current(
        &self,
        source: &dyn ToolSource,
        bounded: Option<&Bounded>,
    ) -> Result<Arc<ToolSnapshot>, Error> {
        let listed = source.tools().await?;
        if let Some(last) = self.0.lock().as_ref().filter(|last| last.matches(&listed)) {
            return Ok(Arc::clone(last));
        }
        let tools = match bounded {
            Some(bounded) if !listed.is_empty() => &bounded.tools().await?,
            _ => &listed,
        };
        let specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec().clone()).collect();
        let read_only = specs.iter().filter(|spec| spec.hints().is_read_only());
        let snapshot = Arc::new(ToolSnapshot {
            listed: listed.iter().map(Arc::downgrade).collect(),
            read_only: read_only.map(|spec| spec.name().to_owned()).collect(),
            specs,
            encoded: OnceLock::new(),
        });
        *self.0.lock() = Some(Arc::clone(&snapshot));
        Ok(snapshot)
    }
}

impl ToolSnapshot {
    fn matches(&self, tools: &[Arc<dyn Tool>]) -> bool {
        let ours = self.listed.iter().map(|tool| tool.as_ptr().cast::<()>());
        ours.eq(tools.iter().map(|tool| Arc::as_ptr(tool).cast()))
    }
}
