use std::path::PathBuf;
use std::sync::Arc;

use toolnexus_scripts::{ScriptRegistry, ScriptsConfig};

use super::Wired;
use crate::ToolkitBuilder;
use crate::toolkit::Rank;

#[derive(Default)]
pub(super) struct Settings {
    config: Option<ScriptsConfig>,
    /// The registry is created once, so that its filters survive if it is removed and a reload
    /// brings it back.
    registry: Arc<ScriptRegistry>,
}

impl ToolkitBuilder {
    /// Adds the tagged R and Python functions in a folder. A folder that is missing is reported.
    pub fn scripts_dir(self, dir: impl Into<PathBuf>) -> Self {
        self.scripts(|config| config.dir(dir))
    }

    /// Changes how scripts are found and run: `scripts(|config| config.recursive(true))`. With no
    /// [`scripts_dir`](Self::scripts_dir), it adds those in `inst`.
    pub fn scripts(mut self, change: impl FnOnce(ScriptsConfig) -> ScriptsConfig) -> Self {
        let Settings { config, registry } = &mut self.wiring.scripts;
        let changed = change(config.take().unwrap_or_default());
        registry.configure(config.insert(changed).clone());
        self
    }
}

pub(super) fn wire(settings: &Settings, mut wired: Wired) -> Wired {
    if settings.config.is_some() {
        let registry = Arc::clone(&settings.registry);
        wired.add(registry, Rank::Configured, Some(String::new()));
    }
    wired
}
