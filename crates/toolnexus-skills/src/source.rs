use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinError;
use toolnexus_core::{
    CancellationToken, Error, Library, LoadPolicy, Report, SearchEntry, SourceId, Tool, ToolSource,
    async_trait,
};
use toolnexus_io::loader::Loader;

use crate::config::Provider;
use crate::prompts::SkillPrompts;
use crate::skill_file::LoadResult;
use crate::stamps::Stamps;
use crate::tool::skill_tool;
use crate::{Inventory, Skill, SkillsConfig, SkipReason, Skipped, discovery};

const PROVIDER_TIMEOUT: Duration = Duration::from_secs(30);

/// Agent skills as the source `skills`. It offers the `skill` tool, and its instructions list the skills.
///
/// It scans on first use, and again only on [`reload_tools`](ToolSource::reload_tools). With no
/// skills it has no tool and no instructions. A skill that cannot be read fails nothing, and is in
/// the [report](ToolSource::report). The [crate's example](crate) loads one.
///
/// A skill that is not [for models](Skill::is_for_models) is left out of the tool, the instructions
/// and search. It is a prompt of the source's [`library`](ToolSource::library).
#[derive(Debug)]
pub struct SkillsSource {
    config: SkillsConfig,
    loader: Loader<Loaded>,
    lent: OnceLock<Box<Lent>>,
    last_check: Arc<Mutex<Option<Check>>>,
}

/// What the last scan for changes found.
#[derive(Debug)]
struct Check {
    digest: u64,
    stamps: Stamps,
}

struct Loaded {
    inventory: Arc<Inventory>,
    tool: Option<Arc<dyn Tool>>,
    /// The digest of what the scan of the folders found.
    scanned: u64,
    /// The skills that each provider last gave.
    provided: Vec<Vec<Skill>>,
}

/// The inventories that have been handed out by reference, as a list that only grows. A reload
/// cannot free one, since the reference may live as long as the source.
#[derive(Debug)]
struct Lent {
    inventory: Arc<Inventory>,
    next: OnceLock<Box<Lent>>,
}

impl SkillsSource {
    /// A source that has not scanned yet.
    pub fn new(config: SkillsConfig) -> Self {
        Self {
            config,
            loader: Loader::default(),
            lent: OnceLock::new(),
            last_check: Arc::default(),
        }
    }

    /// The skills, and what was skipped and why. It scans if that has not happened yet.
    ///
    /// Each inventory that this returns stays in memory for as long as the source does. If you
    /// reload often, use [`shared_inventory`](Self::shared_inventory).
    pub async fn inventory(&self) -> &Inventory {
        let (current, mut slot) = (self.shared_inventory().await, &self.lent);
        loop {
            let lent = slot.get_or_init(|| {
                let (inventory, next) = (Arc::clone(&current), OnceLock::new());
                Box::new(Lent { inventory, next })
            });
            if Arc::ptr_eq(&lent.inventory, &current) {
                return &lent.inventory;
            }
            slot = &lent.next;
        }
    }

    /// The same as [`inventory`](Self::inventory), as a value that is freed when you drop it after
    /// a reload.
    pub async fn shared_inventory(&self) -> Arc<Inventory> {
        match self.loader.get_or_load(self.load()).await {
            Ok(loaded) => Arc::clone(&loaded.inventory),
            Err(error) => Arc::new(Inventory::new([failed(error.to_string())], &self.config)),
        }
    }

    async fn load(&self) -> Result<Loaded, Error> {
        let config = &self.config;
        let answers = join_all(config.providers.iter().map(provide));
        let (mut found, answers) = tokio::join!(scan(config), answers);
        let scanned = digest(&found);
        let valid = |skill: &Skill| Ok((skill.clone(), Vec::new()));
        found.extend(config.skills.iter().map(valid));

        let last = self.loader.get().map(|last| last.provided.clone());
        let mut provided = last.unwrap_or_else(|| vec![Vec::new(); answers.len()]);
        for (skills, answer) in provided.iter_mut().zip(answers) {
            match answer {
                Ok(new) => *skills = new,
                Err(cause) if skills.is_empty() => found.push(failed(cause)),
                Err(cause) => found.push(failed(format!("{cause}; its last skills stay"))),
            }
            found.extend(skills.iter().map(valid));
        }

        let inventory = Arc::new(Inventory::new(found, config));
        let tool = || Arc::new(skill_tool(Arc::clone(&inventory), config.sample_limit)) as _;
        let tool = inventory.for_models().next().map(|_| tool());
        Ok(Loaded {
            tool,
            inventory,
            scanned,
            provided,
        })
    }
}

#[async_trait]
impl ToolSource for SkillsSource {
    fn id(&self) -> &SourceId {
        const { &SourceId::from_static("skills") }
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let loaded = self.loader.get_or_load(self.load()).await?;
        Ok(Vec::from_iter(loaded.tool.clone()))
    }

    fn instructions(&self) -> Option<String> {
        Some(self.loader.get()?.inventory.prompt()).filter(|prompt| !prompt.is_empty())
    }

    fn search_entries(&self) -> Vec<SearchEntry> {
        let Some(loaded) = self.loader.get() else {
            return Vec::new();
        };
        let entry = |skill: &Skill| SearchEntry::new(skill.name(), skill.description(), "skill");
        loaded.inventory.for_models().map(entry).collect()
    }

    fn library(&self) -> Option<Arc<dyn Library>> {
        let inventory = Arc::clone(&self.loader.get()?.inventory);
        inventory.for_people().next()?;
        let sample_limit = self.config.sample_limit;
        Some(Arc::new(SkillPrompts {
            inventory,
            sample_limit,
        }))
    }

    fn load_policy(&self) -> LoadPolicy {
        // The scan and each provider have limits of their own.
        LoadPolicy::new().with_timeout(None).with_lockable(false)
    }

    async fn reload_tools(&self) -> Result<(), Error> {
        self.loader.reload(self.load()).await
    }

    /// It scans the folders. A skill's body is read at each use, so a change to that does not count.
    async fn tools_outdated(&self) -> bool {
        let Some(loaded) = self.loader.get().map(|it| it.scanned) else {
            return false;
        };
        let last_check = Arc::clone(&self.last_check);
        let check = move |roots: &[PathBuf], stop: &CancellationToken| {
            let mut last_check = last_check.lock();
            let is_current = |last: &mut Check| last.digest == loaded && !last.stamps.check();
            if last_check.as_mut().is_some_and(is_current) {
                return false;
            }
            let (began, visited) = (SystemTime::now(), Mutex::default());
            let found = discovery::scan(roots, stop, Some(&visited));
            let (digest, stamps) = (digest(&found), Stamps::take(visited.into_inner(), began));
            *last_check = (!stop.is_cancelled()).then_some(Check { digest, stamps });
            digest != loaded
        };
        on_thread(&self.config, check).await.unwrap_or(true)
    }

    fn report(&self) -> Report {
        let report = Report::new(self.id().clone(), self.loader.status());
        let Some(inventory) = self.loader.get().map(|it| Arc::clone(&it.inventory)) else {
            return report;
        };
        report
            .with_detail("skills", inventory.skills().len())
            .with_notices(inventory.skipped().iter().map(Skipped::notice))
            .with_notices(inventory.warnings().iter().cloned())
    }
}

fn digest(found: &[LoadResult]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for found in found {
        match found {
            Ok((skill, _)) => {
                let path = skill.path().map(|path| path.as_os_str());
                (
                    skill.name(),
                    skill.description(),
                    skill.is_for_models(),
                    path,
                )
                    .hash(&mut hasher);
            }
            Err(skipped) => skipped.to_string().hash(&mut hasher),
        }
    }
    hasher.finish()
}

async fn scan(config: &SkillsConfig) -> Vec<LoadResult> {
    let scan = on_thread(config, |roots, stop| discovery::scan(roots, stop, None));
    scan.await
        .unwrap_or_else(|error| vec![failed(format!("the scan stopped: {error}"))])
}

/// Runs `work` on the folders, and tells it to stop if this future is dropped.
async fn on_thread<T: Send + 'static>(
    config: &SkillsConfig,
    work: impl FnOnce(&[PathBuf], &CancellationToken) -> T + Send + 'static,
) -> Result<T, JoinError> {
    let (roots, stop) = (config.dirs.clone(), CancellationToken::new());
    let _stop_if_dropped = stop.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(&roots, &stop)).await
}

async fn provide(provider: &Provider) -> Result<Vec<Skill>, String> {
    let skills = AssertUnwindSafe(async { provider().await }).catch_unwind();
    match tokio::time::timeout(PROVIDER_TIMEOUT, skills).await {
        Ok(Ok(skills)) => skills.map_err(|error| format!("a skill provider failed: {error:#}")),
        Ok(Err(_)) => Err("a skill provider panicked".to_owned()),
        Err(_) => Err(format!("a skill provider took over {PROVIDER_TIMEOUT:?}")),
    }
}

fn failed(message: String) -> LoadResult {
    Err(Skipped::new(SkipReason::Unreadable, message))
}
