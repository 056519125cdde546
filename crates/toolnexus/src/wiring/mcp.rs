use toolnexus_core::Error;
use toolnexus_mcp::{ConfigInput, McpConfig, McpOptions};

use super::Wired;
use crate::ToolkitBuilder;
use crate::toolkit::{Kind, Member};

type Change = Box<dyn FnOnce(McpOptions) -> McpOptions + Send>;

#[derive(Default)]
pub(super) struct Settings {
    configs: Vec<ConfigInput>,
    changes: Vec<Change>,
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
        self.wiring.mcp.changes.push(Box::new(change));
        self
    }
}

pub(super) async fn wire(
    settings: Settings,
    can_ask: bool,
    mut wired: Wired,
) -> Result<Wired, Error> {
    let mut config = McpConfig::default();
    for input in settings.configs {
        config = config.merge(McpConfig::load(input).await?);
    }
    let options = McpOptions::new().elicitation(can_ask);
    let options = settings
        .changes
        .into_iter()
        .fold(options, |options, change| change(options));

    let servers = config.sources(&options).into_iter();
    wired
        .first
        .extend(servers.map(|server| Member::new(server, Kind::Server)));
    wired.notices.extend_from_slice(config.notices());
    wired.builtins_section = config.section("builtins").cloned();
    Ok(wired)
}
