use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_mcp::{McpConfig, McpOptions};

use super::{Wired, Wiring};
use crate::ToolkitBuilder;
use crate::toolkit::Rank;

type Change = Box<dyn FnOnce(McpOptions) -> McpOptions + Send>;

#[derive(Default)]
pub(super) struct Settings {
    /// The user's changes to the options. They are applied in `build`, once it is known whether
    /// there is a `wait_for`.
    changes: Mutex<Vec<Change>>,
    options: McpOptions,
}

impl ToolkitBuilder {
    /// Changes the [`McpOptions`] of all MCP servers, as in
    /// `mcp_options(|options| options.lazy("~/.cache/app"))`. Several calls apply in order.
    pub fn mcp_options(
        mut self,
        change: impl FnOnce(McpOptions) -> McpOptions + Send + 'static,
    ) -> Self {
        self.wiring.mcp.changes.get_mut().push(Box::new(change));
        self
    }
}

impl Settings {
    pub(super) fn settle(&mut self, can_ask: bool, http: &super::http::Settings) {
        let mut options = McpOptions::new().elicitation(can_ask);
        if let Some(client) = &http.client {
            options = options.http_client(client.clone());
        }
        let changes = self.changes.get_mut().drain(..);
        self.options = changes.fold(options, |options, change| change(options));
    }
}

pub(super) fn wire(wiring: &Wiring, mut wired: Wired) -> Wired {
    let configs = wired.configs.drain(..).map(McpConfig::from_parsed);
    let config = configs.fold(McpConfig::default(), McpConfig::merge);
    let mut options = wiring.mcp.options.clone();
    for name in config.names() {
        if let Some(credentials) = wiring.http.of(&format!("mcp:{name}").into()).credentials {
            options = options.credentials(name, credentials);
        }
    }
    for server in config.sources(&options) {
        let definition = Some(server.fingerprint());
        wired.add(Arc::new(server), Rank::Configured, definition);
    }
    wired.notices.extend_from_slice(config.notices());
    wired.sections = config.sections(&options);
    wired
}
