//! Caches the tool list, so that it is translated for the provider once and reused until the
//! source's list changes.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use toolnexus_core::{Bounded, Error, Tool, ToolList, ToolSource, ToolSpec};

use super::body::DeclaredTools;
use super::estimate;

/// The tools that the model is given in a turn.
#[derive(Default)]
pub(super) struct ToolSnapshot {
    /// The tools as the source listed them, used only to detect a change. The references are weak
    /// so that the cache does not keep a tool alive.
    listed: Vec<(Weak<dyn Tool>, ToolSpec)>,
    pub(super) specs: Vec<ToolSpec>,
    pub(super) read_only: HashSet<String>,
    /// The estimated size of the specs.
    pub(super) tokens: u64,
    pub(super) declared: OnceLock<Result<DeclaredTools, Error>>,
}

/// A client's most recent snapshot.
#[derive(Clone, Default)]
pub(super) struct ToolCache(Arc<Mutex<Option<Arc<ToolSnapshot>>>>);

impl ToolCache {
    pub(super) async fn current(
        &self,
        source: &Arc<dyn ToolSource>,
        is_bounded: bool,
    ) -> Result<Arc<ToolSnapshot>, Error> {
        let mut listed = source.tools().await?;
        listed.retain(|tool| tool.spec().is_for_models());
        if let Some(last) = self.0.lock().as_ref().filter(|last| last.matches(&listed)) {
            return Ok(Arc::clone(last));
        }
        let tools = match is_bounded && !listed.is_empty() {
            // Only the specs are taken from it. Calls go to the chat's own, which has the store.
            true => {
                &Bounded::new(ToolList::new(source.id().clone(), listed.clone()))
                    .tools()
                    .await?
            }
            false => &listed,
        };
        let specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec().clone()).collect();
        let read_only = specs.iter().filter(|spec| spec.hints().is_read_only());
        let snapshot = Arc::new(ToolSnapshot {
            listed: Vec::from_iter(
                listed
                    .iter()
                    .map(|it| (Arc::downgrade(it), it.spec().clone())),
            ),
            read_only: read_only.map(|spec| spec.name().to_owned()).collect(),
            tokens: specs.iter().map(estimate::of_tool).sum(),
            specs,
            declared: OnceLock::new(),
        });
        *self.0.lock() = Some(Arc::clone(&snapshot));
        Ok(snapshot)
    }
}

impl ToolSnapshot {
    fn matches(&self, tools: &[Arc<dyn Tool>]) -> bool {
        // Most lists have the very same tools each time. One that is made for a caller has new
        // wrappers around them, and only then are the specs compared.
        self.listed.len() == tools.len()
            && self.listed.iter().zip(tools).all(|((known, spec), tool)| {
                std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(tool)) || spec == tool.spec()
            })
    }
}
