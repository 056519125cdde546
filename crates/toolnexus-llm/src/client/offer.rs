//! The tool list of a turn. It is translated once, and serves until the source's list changes.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use toolnexus_core::{Bounded, Error, Tool, ToolSource, ToolSpec};

use super::remote::Declared;

pub(super) struct Offer {
    /// Weak, so that a client keeps no tool alive.
    listed: Vec<Weak<dyn Tool>>,
    pub(super) specs: Vec<ToolSpec>,
    pub(super) read_only: HashSet<String>,
    pub(super) declared: OnceLock<Result<Declared, Error>>,
}

/// The last offer of a client.
#[derive(Clone, Default)]
pub(super) struct Offers(Arc<Mutex<Option<Arc<Offer>>>>);

impl Offers {
    pub(super) async fn current(
        &self,
        source: &dyn ToolSource,
        bounded: Option<&Bounded>,
    ) -> Result<Arc<Offer>, Error> {
        let listed = source.tools().await?;
        if let Some(last) = self.0.lock().as_ref().filter(|last| last.is_of(&listed)) {
            return Ok(Arc::clone(last));
        }
        let tools = match bounded {
            Some(bounded) if !listed.is_empty() => &bounded.tools().await?,
            _ => &listed,
        };
        let specs: Vec<ToolSpec> = tools.iter().map(|tool| tool.spec().clone()).collect();
        let read_only = specs.iter().filter(|spec| spec.hints().is_read_only());
        let offer = Arc::new(Offer {
            listed: listed.iter().map(Arc::downgrade).collect(),
            read_only: read_only.map(|spec| spec.name().to_owned()).collect(),
            specs,
            declared: OnceLock::new(),
        });
        *self.0.lock() = Some(Arc::clone(&offer));
        Ok(offer)
    }
}

impl Offer {
    fn is_of(&self, tools: &[Arc<dyn Tool>]) -> bool {
        let ours = self.listed.iter().map(|tool| tool.as_ptr().cast::<()>());
        ours.eq(tools.iter().map(|tool| Arc::as_ptr(tool).cast()))
    }
}
