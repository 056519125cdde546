use toolnexus_a2a::{AgentConfig, AgentSource};

use super::{Kind, Wired};
use crate::ToolkitBuilder;

impl ToolkitBuilder {
    /// Adds remote A2A agents, each a URL or an [`AgentConfig`]. They come before those under the
    /// `agents` key of an MCP config.
    pub fn agents(mut self, agents: impl IntoIterator<Item: Into<AgentConfig>>) -> Self {
        self.wiring
            .agents
            .extend(agents.into_iter().map(Into::into));
        self
    }
}

pub(super) fn wire(given: &[AgentConfig], mut wired: Wired) -> Wired {
    // A reload must not cancel the tasks of an agent whose entry is the same.
    let given = given.iter().map(|config| (config.clone(), String::new()));
    let written = wired.entries("agents", |name, entry, variables| {
        (
            AgentConfig::from_entry(name, entry, variables),
            entry.to_string(),
        )
    });
    for (config, version) in given.chain(written) {
        wired.add(AgentSource::new(config), Kind::Agent, Some(version));
    }
    wired
}
