use std::sync::Arc;

use toolnexus_a2a::{AgentConfig, AgentSource};

use super::{Wired, Wiring};
use crate::ToolkitBuilder;
use crate::toolkit::Rank;

impl ToolkitBuilder {
    /// Adds remote A2A agents, each a URL or an [`AgentConfig`]. They come before those under the
    /// `agents` key of a config.
    ///
    /// Variables in a URL are expanded, unless you use [`literal`](crate::literal).
    pub fn agents(mut self, agents: impl IntoIterator<Item: Into<AgentConfig>>) -> Self {
        self.wiring
            .agents
            .extend(agents.into_iter().map(Into::into));
        self
    }
}

pub(super) fn wire(wiring: &Wiring, mut wired: Wired) -> Wired {
    for (config, definition) in wired.entries(&wiring.agents, "agents", AgentConfig::from_entry) {
        let source = AgentSource::new(config.or_http(|id| wiring.http.of(id)));
        wired.add(Arc::new(source), Rank::Configured, Some(definition));
    }
    wired
}
