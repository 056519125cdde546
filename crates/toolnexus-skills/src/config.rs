use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use toolnexus_core::NameFilter;

use crate::Skill;

pub(crate) type Provider =
    Arc<dyn Fn() -> BoxFuture<'static, anyhow::Result<Vec<Skill>>> + Send + Sync>;

/// Where skills come from, and which of them to keep.
///
/// The first skill of a name wins: folders in the order given, then data, then providers.
///
/// ```
/// use toolnexus_skills::{SkillsConfig, SkillsSource};
///
/// let config = SkillsConfig::new().dir("~/.claude/skills").dir(".claude/skills").disable(["draft"]);
/// let source = SkillsSource::new(config);
/// ```
#[derive(Clone)]
pub struct SkillsConfig {
    pub(crate) dirs: Vec<PathBuf>,
    pub(crate) skills: Vec<Skill>,
    pub(crate) providers: Vec<Provider>,
    pub(crate) filter: NameFilter,
    pub(crate) disabled: HashSet<String>,
    pub(crate) sample_limit: usize,
}

impl SkillsConfig {
    /// No skills yet.
    pub fn new() -> Self {
        Self {
            dirs: Vec::new(),
            skills: Vec::new(),
            providers: Vec::new(),
            filter: NameFilter::default(),
            disabled: HashSet::new(),
            sample_limit: 10,
        }
    }

    /// Adds a folder to search, at any depth. It may be relative or start with `~`.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dirs.push(dir.into());
        self
    }

    /// Adds skills given as data.
    pub fn skills(mut self, skills: impl IntoIterator<Item = Skill>) -> Self {
        self.skills.extend(skills);
        self
    }

    /// Adds a function that fetches skills. It runs when the source loads, and on each reload.
    ///
    /// If it fails, panics or takes over 30 seconds, that is reported and the other skills load.
    /// On a reload, the skills that it last gave then stay.
    pub fn provider<F>(mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<Vec<Skill>>> + Send + 'static,
    {
        self.providers.push(Arc::new(move || Box::pin(provider())));
        self
    }

    /// Keeps only some skills, by the rules of [`NameFilter`]. An unknown name gets a warning.
    pub fn filter(mut self, names: impl IntoIterator<Item = (impl Into<String>, bool)>) -> Self {
        self.filter = names.into_iter().collect();
        self
    }

    /// Drops these skills, whatever the filter says.
    pub fn disable(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.disabled.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets how many of a skill's files the `skill` tool lists. The default is 10, and 0 leaves
    /// the list out.
    pub fn sample_limit(mut self, limit: usize) -> Self {
        self.sample_limit = limit;
        self
    }

    /// Whether it names no folder, skill or provider.
    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.dirs.is_empty() && self.skills.is_empty() && self.providers.is_empty()
    }
}

impl Default for SkillsConfig {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for SkillsConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SkillsConfig")
            .field("dirs", &self.dirs)
            .field("skills", &self.skills.len())
            .field("providers", &self.providers.len())
            .finish_non_exhaustive()
    }
}
