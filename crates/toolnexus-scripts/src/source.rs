use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use toolnexus_core::{
    ChangeNotifier, Changes, Error, LoadPolicy, Report, SourceId, Status, Tool, ToolFilter,
    ToolSource, async_trait,
};
use tracing::{Span, dispatcher};

use crate::discovery::{self, Catalog};
use crate::{ScriptTool, ScriptsConfig, Summary};

/// The source `scripts`: a tool for each tagged function in some folders.
///
/// It scans on first use, and again only after [`refresh`](Self::refresh) or
/// [`configure`](Self::configure). What a scan skipped is in the [report](ToolSource::report).
/// A clone starts with the same tools and filters, and later changes to one do not reach the other.
///
/// ```no_run
/// use serde_json::json;
/// use toolnexus_core::ToolSourceExt;
/// use toolnexus_scripts::{ScriptRegistry, ScriptsConfig};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let scripts = ScriptRegistry::new(ScriptsConfig::default().dir("tools"));
/// scripts.exclude(["debug_*"])?;
/// println!("{}", scripts.execute("word_count", json!({"text": "a b"})).await?.output());
/// # Ok(()) }
/// ```
#[derive(Debug, Default)]
pub struct ScriptRegistry {
    state: Mutex<State>,
    notifier: ChangeNotifier,
}

#[derive(Clone, Debug, Default)]
struct State {
    config: Arc<ScriptsConfig>,
    catalog: Arc<OnceCell<Result<Catalog, Error>>>,
    filter: ToolFilter,
}

impl ScriptRegistry {
    /// A registry that has not scanned yet.
    pub fn new(config: ScriptsConfig) -> Self {
        let registry = Self::default();
        registry.configure(config);
        registry
    }

    /// Replaces the configuration, and forgets the last scan. The filters stay.
    pub fn configure(&self, config: ScriptsConfig) {
        self.state.lock().config = Arc::new(config);
        self.refresh();
    }

    /// Forgets the last scan, so that the next use scans again. The filters stay.
    pub fn refresh(&self) {
        self.state.lock().catalog = Arc::default();
        self.notifier.notify();
    }

    /// Keeps only the tools with these names or globs, and those of an earlier call.
    ///
    /// # Errors
    ///
    /// Those of [`ToolFilter::include`]. The filters then stay as they were.
    pub fn include(&self, names: impl IntoIterator<Item: Into<String>>) -> Result<(), Error> {
        self.change_filter(|filter| filter.include(names))
    }

    /// Leaves out the tools with these names or globs. Its errors are those of [`include`](Self::include).
    pub fn exclude(&self, names: impl IntoIterator<Item: Into<String>>) -> Result<(), Error> {
        self.change_filter(|filter| filter.exclude(names))
    }

    /// Offers every tool again.
    pub fn clear_filters(&self) {
        self.state.lock().filter = ToolFilter::default();
        self.notifier.notify();
    }

    /// Whether a tool of this name is on offer.
    pub async fn has(&self, name: &str) -> bool {
        self.get(name).await.is_some()
    }

    /// The tool of this name, if it is on offer.
    pub async fn get(&self, name: &str) -> Option<Arc<ScriptTool>> {
        self.offered()
            .await
            .ok()?
            .into_iter()
            .find(|tool| tool.spec().name() == name)
    }

    /// Each tool on offer, in short.
    pub async fn summary(&self) -> Vec<Summary> {
        self.offered()
            .await
            .iter()
            .flatten()
            .map(|tool| tool.summary().clone())
            .collect()
    }

    fn change_filter(
        &self,
        change: impl FnOnce(ToolFilter) -> Result<ToolFilter, Error>,
    ) -> Result<(), Error> {
        let mut state = self.state.lock();
        state.filter = change(state.filter.clone())?;
        self.notifier.notify();
        Ok(())
    }

    async fn offered(&self) -> Result<Vec<Arc<ScriptTool>>, Error> {
        let State {
            config, catalog, ..
        } = self.state.lock().clone();
        let (span, log) = (Span::current(), dispatcher::get_default(Clone::clone));
        let scan =
            move || dispatcher::with_default(&log, || span.in_scope(|| discovery::scan(config)));
        let catalog = catalog
            .get_or_init(async || {
                tokio::task::spawn_blocking(scan)
                    .await
                    .map_err(anyhow::Error::from)?
            })
            .await;
        Ok(self
            .state
            .lock()
            .filtered(catalog.as_ref().map_err(Clone::clone)?))
    }
}

impl State {
    fn filtered(&self, catalog: &Catalog) -> Vec<Arc<ScriptTool>> {
        catalog
            .tools
            .iter()
            .filter(|tool| self.filter.allows(tool.spec().name()))
            .cloned()
            .collect()
    }
}

#[async_trait]
impl ToolSource for ScriptRegistry {
    fn id(&self) -> &SourceId {
        const { &SourceId::from_static("scripts") }
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        Ok(self
            .offered()
            .await?
            .into_iter()
            .map(|tool| tool as _)
            .collect())
    }

    fn load_policy(&self) -> LoadPolicy {
        // A scan has limits of its own, on the number of files and on the time to parse each.
        LoadPolicy::new().with_timeout(None)
    }

    async fn reload_tools(&self) -> Result<(), Error> {
        self.refresh();
        self.offered().await.map(drop)
    }

    fn changes(&self) -> Option<Changes> {
        Some(self.notifier.subscribe())
    }

    fn report(&self) -> Report {
        let (status, notices) = match self.state.lock().catalog.get() {
            None => (Status::Connecting, Vec::new()),
            Some(Err(error)) => (Status::Failed(error.to_string()), Vec::new()),
            Some(Ok(catalog)) => (Status::Ready, catalog.notices.clone()),
        };
        Report::new(self.id().clone(), status).with_notices(notices)
    }
}

impl Clone for ScriptRegistry {
    fn clone(&self) -> Self {
        Self {
            state: Mutex::new(self.state.lock().clone()),
            notifier: ChangeNotifier::new(),
        }
    }
}

/// The folders, and a line for each tool on offer. It does not scan.
impl fmt::Display for ScriptRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.lock().clone();
        let folders = Vec::from_iter(state.config.dirs().map(|folder| folder.to_string_lossy()));
        write!(f, "Scripts in {}:", folders.join(", "))?;
        match state
            .catalog
            .get()
            .map(|scan| scan.as_ref().map(|catalog| state.filtered(catalog)))
        {
            None => write!(f, " not scanned yet"),
            Some(Err(error)) => write!(f, " {error}"),
            Some(Ok(tools)) if tools.is_empty() => write!(f, " no tools"),
            Some(Ok(tools)) => tools
                .iter()
                .try_for_each(|tool| write!(f, "\n  {}", tool.summary())),
        }
    }
}
