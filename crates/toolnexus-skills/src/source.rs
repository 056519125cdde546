use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::OnceCell;
use toolnexus_core::{
    CancellationToken, Error, Report, SourceId, Status, Tool, ToolSource, async_trait,
};

use crate::config::Provider;
use crate::skill_file::Found;
use crate::tool::skill_tool;
use crate::{Inventory, SkillsConfig, SkipReason, Skipped, discovery};

const PROVIDER_TIMEOUT: Duration = Duration::from_secs(30);

/// The source `skills`. It offers the `skill` tool, and its instructions list the skills.
///
/// It scans once, on first use. With no skills it has no tool and no instructions.
#[derive(Debug)]
pub struct SkillsSource {
    config: SkillsConfig,
    loaded: OnceCell<Loaded>,
}

#[derive(Debug)]
struct Loaded {
    inventory: Arc<Inventory>,
    tool: Option<Arc<dyn Tool>>,
}

impl SkillsSource {
    /// A source that has not scanned yet.
    pub fn new(config: SkillsConfig) -> Self {
        let loaded = OnceCell::new();
        Self { config, loaded }
    }

    /// The skills, and what was skipped and why.
    pub async fn inventory(&self) -> &Inventory {
        &self.loaded().await.inventory
    }

    async fn loaded(&self) -> &Loaded {
        self.loaded.get_or_init(|| load(&self.config)).await
    }
}

impl SkillsConfig {
    /// A number that changes when a scan of the folders would give another inventory. It scans them.
    #[doc(hidden)]
    pub async fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for found in scan(self).await {
            match found {
                Ok((skill, _)) => {
                    (skill.name(), skill.description(), skill.path()).hash(&mut hasher)
                }
                Err(skipped) => skipped.to_string().hash(&mut hasher),
            }
        }
        hasher.finish()
    }
}

#[async_trait]
impl ToolSource for SkillsSource {
    fn id(&self) -> &SourceId {
        const { &SourceId::from_static("skills") }
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        Ok(Vec::from_iter(self.loaded().await.tool.clone()))
    }

    fn instructions(&self) -> Option<String> {
        Some(self.loaded.get()?.inventory.prompt()).filter(|prompt| !prompt.is_empty())
    }

    fn report(&self) -> Report {
        let Some(Loaded { inventory, .. }) = self.loaded.get() else {
            return Report::new(self.id().clone(), Status::Connecting);
        };
        Report::new(self.id().clone(), Status::Ready)
            .with_detail("skills", inventory.skills().len())
            .with_notices(inventory.skipped().iter().map(Skipped::notice))
            .with_notices(inventory.warnings().iter().cloned())
    }
}

async fn load(config: &SkillsConfig) -> Loaded {
    let provided = join_all(config.providers.iter().map(provide));
    let (scanned, provided) = tokio::join!(scan(config), provided);
    let given = config.skills.iter().map(|skill| Ok((skill.clone(), None)));
    let found = scanned
        .into_iter()
        .chain(given)
        .chain(provided.into_iter().flatten());

    let inventory = Arc::new(Inventory::new(found, config));
    let tool = || Arc::new(skill_tool(Arc::clone(&inventory), config.sample_limit)) as _;
    let tool = (!inventory.skills().is_empty()).then(tool);
    Loaded { inventory, tool }
}

async fn scan(config: &SkillsConfig) -> Vec<Found> {
    let (roots, stop) = (config.dirs.clone(), CancellationToken::new());
    let _stop_if_dropped = stop.clone().drop_guard();
    let scan = tokio::task::spawn_blocking(move || discovery::scan(&roots, &stop));
    scan.await
        .unwrap_or_else(|error| failed(format!("the scan stopped: {error}")))
}

async fn provide(provider: &Provider) -> Vec<Found> {
    let skills = AssertUnwindSafe(async { provider().await }).catch_unwind();
    match tokio::time::timeout(PROVIDER_TIMEOUT, skills).await {
        Ok(Ok(Ok(skills))) => skills.into_iter().map(|skill| Ok((skill, None))).collect(),
        Ok(Ok(Err(error))) => failed(format!("a skill provider failed: {error:#}")),
        Ok(Err(_)) => failed("a skill provider panicked".to_owned()),
        Err(_) => failed(format!("a skill provider took over {PROVIDER_TIMEOUT:?}")),
    }
}

fn failed(message: String) -> Vec<Found> {
    vec![Err(Skipped::new(SkipReason::Unreadable, message))]
}
