//! The one place that names the concrete sources, and knows which are compiled in.

#[cfg(feature = "access")]
mod access;
#[cfg(feature = "a2a")]
mod agents;
#[cfg(feature = "macros")]
mod annotated;
#[cfg(feature = "builtins")]
mod builtins;
mod code;
#[cfg(any(
    feature = "a2a",
    feature = "builtins",
    feature = "http",
    feature = "mcp"
))]
mod config;
#[cfg(any(feature = "a2a", feature = "http", feature = "mcp"))]
mod http;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "http")]
mod openapi;
#[cfg(feature = "scripts")]
mod scripts;
#[cfg(feature = "skills")]
mod skills;
#[cfg(all(feature = "mcp", feature = "redis"))]
mod store;
mod wired;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use toolnexus_core::{Error, Status, Tool, ToolList};

pub(crate) use self::code::{Code, HAS_CODE};
pub(crate) use self::wired::Wired;
use crate::Toolkit;
use crate::toolkit::Rank;

/// The kinds of source that this crate provides. A switch for one is never reported as unknown,
/// even if the toolkit has no such source.
pub(crate) const KINDS: [&str; 7] = [
    "mcp", "skills", "a2a", "http", "scripts", "extra", "builtin",
];

pub(crate) mod crates {
    #[cfg(feature = "a2a")]
    pub use toolnexus_a2a as a2a;
    #[cfg(feature = "access")]
    pub use toolnexus_access as access;
    #[cfg(feature = "builtins")]
    pub use toolnexus_builtins as builtins;
    #[cfg(feature = "code")]
    pub use toolnexus_code as code;
    #[cfg(feature = "http")]
    pub use toolnexus_http as http;
    pub use toolnexus_llm as llm;
    #[cfg(feature = "mcp")]
    pub use toolnexus_mcp as mcp;
    #[cfg(feature = "scripts")]
    pub use toolnexus_scripts as scripts;
    #[cfg(feature = "skills")]
    pub use toolnexus_skills as skills;

    #[cfg(all(feature = "access", feature = "mcp-server"))]
    pub use super::access::ServeAccess;
    #[cfg(all(feature = "mcp", feature = "redis"))]
    pub use super::store::RedisTokenStore;
}

/// What the builder has been told about each kind of source.
#[derive(Default)]
pub(crate) struct Wiring {
    pub(crate) code: Code,
    #[cfg(any(
        feature = "a2a",
        feature = "builtins",
        feature = "http",
        feature = "mcp"
    ))]
    configs: config::Configs,
    #[cfg(any(feature = "a2a", feature = "http", feature = "mcp"))]
    http: http::Settings,
    #[cfg(feature = "mcp")]
    mcp: mcp::Settings,
    #[cfg(feature = "skills")]
    skills: toolnexus_skills::SkillsConfig,
    #[cfg(feature = "a2a")]
    agents: Vec<toolnexus_a2a::AgentConfig>,
    #[cfg(feature = "http")]
    documents: Vec<toolnexus_http::OpenApiConfig>,
    #[cfg(feature = "scripts")]
    scripts: scripts::Settings,
    #[cfg(feature = "builtins")]
    builtins: toolnexus_builtins::BuiltinsConfig,
    #[cfg(feature = "builtins")]
    builtins_need_config: bool,
    /// The skill folders. The built-ins may read them, because a skill tells the model to read its
    /// files.
    #[cfg(any(feature = "skills", feature = "builtins"))]
    readable: Vec<PathBuf>,
}

impl Wiring {
    #[cfg_attr(
        not(feature = "mcp"),
        expect(unused_variables, unused_mut, reason = "only servers are told")
    )]
    pub(crate) fn settled(mut self, can_ask: bool) -> Self {
        #[cfg(feature = "mcp")]
        self.mcp.settle(can_ask, &self.http);
        self
    }

    /// Reads the configs, and makes the sources in order of precedence. It runs again on a reload.
    pub(crate) async fn wire(&self) -> Result<Wired, Error> {
        let wired = Wired::default();
        #[cfg(any(
            feature = "a2a",
            feature = "builtins",
            feature = "http",
            feature = "mcp"
        ))]
        let wired = self.configs.read(wired).await?;
        #[cfg(feature = "mcp")]
        let wired = mcp::wire(self, wired);
        #[cfg(feature = "skills")]
        let wired = skills::wire(&self.skills, wired);
        #[cfg(feature = "a2a")]
        let wired = agents::wire(self, wired);
        #[cfg(feature = "http")]
        let wired = openapi::wire(self, wired);
        #[cfg(feature = "scripts")]
        let wired = scripts::wire(&self.scripts, wired);
        #[cfg(feature = "builtins")]
        let wired = builtins::wire(self, wired).await?;
        #[cfg(any(feature = "a2a", feature = "http", feature = "mcp"))]
        let wired = self.http.check(wired);
        Ok(wired)
    }

    /// The files that [`wire`](Self::wire) reads.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let files = std::iter::empty();
        #[cfg(any(
            feature = "a2a",
            feature = "builtins",
            feature = "http",
            feature = "mcp"
        ))]
        let files = files.chain(self.configs.files());
        files.collect()
    }
}

impl Wired {
    /// Adds the user's single tools, as one source.
    pub(crate) fn add_extra_tools(&mut self, tools: Vec<Arc<dyn Tool>>) {
        if !tools.is_empty() {
            self.add(Arc::new(ToolList::new("extra", tools)), Rank::Extra, None);
        }
    }
}

/// Shortcuts to one kind of source. They are there in every build, whatever its features.
impl Toolkit {
    /// The part of the [instructions](Self::instructions) that tells a model which skills there
    /// are. It is empty if there are none, or if the `skill` tool is not loaded.
    pub fn skills_prompt(&self) -> String {
        let mut all = self.instructions_by_source().into_iter();
        let skills = all.find(|(source, _)| source.as_str() == "skills");
        skills.map(|(_, text)| text).unwrap_or_default()
    }

    /// The status of each MCP server, by its name. The [report](Self::report) has the details.
    pub fn mcp_status(&self) -> BTreeMap<String, Status> {
        let servers = self.statuses().filter(|(id, _)| id.kind() == "mcp");
        servers
            .map(|(id, status)| (id.name().to_owned(), status))
            .collect()
    }
}

#[cfg(not(feature = "builtins"))]
impl crate::ToolkitBuilder {
    /// Does nothing in this build, which has no built-ins.
    ///
    /// Call `builtins(false)` all the same if a model must not get a shell: Cargo unifies features,
    /// so any other crate in your workspace can compile them in.
    pub fn builtins(self, _enabled: bool) -> Self {
        self
    }
}
