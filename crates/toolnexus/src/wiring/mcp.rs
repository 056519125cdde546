use std::path::PathBuf;

use parking_lot::Mutex;
use toolnexus_core::Error;
use toolnexus_mcp::{ConfigInput, McpConfig, McpOptions};

use super::{Kind, Wired};
use crate::ToolkitBuilder;

type Change = Box<dyn FnOnce(McpOptions) -> McpOptions + Send>;

#[derive(Default)]
pub(super) struct Settings {
    configs: Vec<ConfigInput>,
    /// They apply at the build, when it is known whether anybody can be asked.
    changes: Mutex<Vec<Change>>,
    options: McpOptions,
}

impl ToolkitBuilder {
    /// Adds the MCP servers of a config: a path, JSON text or a JSON value, as any client writes
    /// it. The first server of a name wins.
    pub fn mcp_config(mut self, config: impl Into<ConfigInput>) -> Self {
        self.wiring.mcp.configs.push(config.into());
        self
    }

    /// Changes what holds for all MCP servers: `mcp_options(|options| options.lazy("~/.cache/app"))`.
    pub fn mcp_options(
        mut self,
        change: impl FnOnce(McpOptions) -> McpOptions + Send + 'static,
    ) -> Self {
        self.wiring.mcp.changes.get_mut().push(Box::new(change));
        self
    }
}

impl Settings {
    pub(super) fn settle(&mut self, can_ask: bool) {
        let options = McpOptions::new().elicitation(can_ask);
        self.options = self
            .changes
            .get_mut()
            .drain(..)
            .fold(options, |options, change| change(options));
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.configs
            .iter()
            .filter_map(|config| Some(config.file()?.to_owned()))
            .collect()
    }
}

pub(super) async fn wire(settings: &Settings, mut wired: Wired) -> Result<Wired, Error> {
    let mut config = McpConfig::default();
    for input in &settings.configs {
        config = config.merge(McpConfig::load(input.clone()).await?);
    }
    for server in config.sources(&settings.options) {
        let version = Some(server.fingerprint());
        wired.add(server, Kind::Server, version);
    }
    wired.notices.extend_from_slice(config.notices());
    wired.sections = config.sections(&settings.options);
    Ok(wired)
}
