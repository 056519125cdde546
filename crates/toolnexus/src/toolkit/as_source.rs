//! A toolkit as a source, for a model, a server or another toolkit.

use std::sync::Arc;

use toolnexus_core::{
    Changes, Context, Error, Library, LoadPolicy, Report, SourceId, Tool, ToolSource, async_trait,
};

use super::Toolkit;
use super::resolve::Purpose;

#[async_trait]
impl ToolSource for Toolkit {
    fn id(&self) -> &SourceId {
        &self.view.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        self.caught_up().await;
        Ok(self.loaded_tools())
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        self.resolve_for(Purpose::Call, name).await
    }

    fn instructions(&self) -> Option<String> {
        Self::instructions(self)
    }

    fn changes(&self) -> Option<Changes> {
        let shared = self.shared.set.version.changes.subscribe();
        Some(match self.caller_sources() {
            Some(caller) => shared.merge(caller.set.version.changes.subscribe()),
            None => shared,
        })
    }

    fn report(&self) -> Report {
        Self::report(self)
    }

    /// It leaves out a source that is switched off or ruled out as a whole.
    fn library(&self) -> Option<Arc<dyn Library>> {
        Some(Arc::new(self.libraries()?))
    }

    fn load_policy(&self) -> LoadPolicy {
        // Each of its sources has a limit of its own.
        LoadPolicy::new().with_timeout(None)
    }

    async fn reload_tools(&self) -> Result<(), Error> {
        match self.view.caller {
            Some(_) => Ok(()),
            None => self.reload().await,
        }
    }

    /// It is `None` if no source, [filter](crate::ToolkitBuilder::caller_filter) or role depends on
    /// the caller. [`Toolkit::caller_view`] always gives a view.
    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::new(self.seen_by(cx)?))
    }

    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        let mut view = self.view.fork();
        view.is_fixed = true;
        Some(Arc::new(self.with_view(view)))
    }

    /// An inner call reaches each tool that is not off, whether or not it is loaded.
    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::new(self.downgrade()))
    }

    /// A page reaches each tool that is not off, unless the tool is only for models.
    fn for_app_pages(&self) -> Option<Arc<dyn ToolSource>> {
        let mut view = self.view.fork();
        view.is_for_pages = true;
        Some(Arc::new(self.with_view(view)))
    }

    /// The rules still decide on each, so one that has been switched off since stays off.
    fn restore_loaded_tools(&self, names: &[String]) {
        if !self.view.is_fixed {
            names.iter().for_each(|name| self.mount(name));
        }
    }

    async fn close(&self) -> Result<(), Error> {
        Self::close(self).await
    }
}
