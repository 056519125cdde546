//! A toolkit as a source, for a model, a server or another toolkit.

use std::sync::Arc;

use toolnexus_core::{
    Changes, Context, Error, Library, LoadPolicy, Report, SourceId, Tool, ToolSource, async_trait,
};

use super::Toolkit;
use super::callers::Answers;
use super::follow::RunningSource;
use super::library::Libraries;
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
        let (rules, sources) = (self.shared.rules.get(), self.sources());
        let is_on = |it: &&Arc<RunningSource>| !rules.decide("", it.id(), false).is_ruled_out();
        let libraries = sources
            .iter()
            .filter(is_on)
            .filter_map(|it| it.serving().library());
        let libraries = Libraries {
            all: libraries.collect(),
            caller: self.view.caller.clone().unwrap_or_default(),
        };
        (!libraries.all.is_empty()).then(|| Arc::new(libraries) as _)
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

    /// It is `None` if neither a source nor a [filter](crate::ToolkitBuilder::caller_filter) depends on
    /// the caller. [`Toolkit::caller_view`] always gives a view.
    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        if self.view.caller.is_some() {
            return None;
        }
        let answers = Answers::ask(&self.shared.set, cx);
        let differs = !answers.is_empty() || self.shared.caller_filter.is_some();
        differs.then(|| Arc::new(self.with_caller(cx, answers)) as _)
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

    async fn close(&self) -> Result<(), Error> {
        Self::close(self).await
    }
}
