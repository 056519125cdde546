//! The one place that names the concrete sources, and knows which are compiled in.

#[cfg(feature = "a2a")]
mod agents;
#[cfg(feature = "macros")]
mod annotated;
#[cfg(feature = "builtins")]
mod builtins;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "http")]
mod openapi;
#[cfg(feature = "scripts")]
mod scripts;
#[cfg(feature = "skills")]
mod skills;
mod wired;

use std::path::PathBuf;

use toolnexus_core::Error;

pub(crate) use self::wired::Wired;

pub(crate) mod crates {
    #[cfg(feature = "a2a")]
    pub use toolnexus_a2a as a2a;
    #[cfg(feature = "builtins")]
    pub use toolnexus_builtins as builtins;
    #[cfg(feature = "http")]
    pub use toolnexus_http as http;
    pub use toolnexus_llm as llm;
    #[cfg(feature = "mcp")]
    pub use toolnexus_mcp as mcp;
    #[cfg(feature = "scripts")]
    pub use toolnexus_scripts as scripts;
    #[cfg(feature = "skills")]
    pub use toolnexus_skills as skills;
}

/// The kinds of source, in order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// It knows its names by their prefix, and can say why one of them is missing.
    Server,
    #[cfg(feature = "skills")]
    Skills,
    #[cfg(feature = "a2a")]
    Agent,
    #[cfg(feature = "http")]
    Http,
    #[cfg(feature = "scripts")]
    Scripts,
    /// The only kind that has no limit of its own on loading.
    Custom,
    Extra,
    #[cfg(feature = "builtins")]
    Builtins,
}

impl Kind {
    /// Whether it can say why a name is missing. Any other would only repeat its list.
    pub(crate) fn explains_absence(self) -> bool {
        #[cfg(feature = "builtins")]
        if self == Self::Builtins {
            return true;
        }
        self == Self::Server
    }
}

/// What the builder has been told about each kind of source.
#[derive(Default)]
pub(crate) struct Wiring {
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
    /// The folders of skills, whose files a model is told to read.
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
        self.mcp.settle(can_ask);
        self
    }

    /// Reads the configs. It runs again at each reload.
    pub(crate) async fn wire(&self) -> Result<Wired, Error> {
        let wired = Wired::default();
        #[cfg(feature = "mcp")]
        let wired = mcp::wire(&self.mcp, wired).await?;
        #[cfg(feature = "skills")]
        let wired = skills::wire(&self.skills, wired);
        #[cfg(feature = "a2a")]
        let wired = agents::wire(&self.agents, wired);
        #[cfg(feature = "http")]
        let wired = openapi::wire(&self.documents, wired);
        #[cfg(feature = "scripts")]
        let wired = scripts::wire(&self.scripts, wired);
        #[cfg(feature = "builtins")]
        let wired = builtins::wire(self, wired).await?;
        Ok(wired)
    }

    /// The files that [`wire`](Self::wire) reads.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        #[cfg(feature = "mcp")]
        return self.mcp.files();
        #[cfg(not(feature = "mcp"))]
        Vec::new()
    }

    pub(crate) async fn skills_stamp(&self) -> u64 {
        #[cfg(feature = "skills")]
        return self.skills.fingerprint().await;
        #[cfg(not(feature = "skills"))]
        0
    }
}

#[cfg(feature = "skills")]
pub(crate) use self::skills::searchable as skills;

#[cfg(not(feature = "skills"))]
pub(crate) async fn skills(_: &[std::sync::Arc<crate::toolkit::Member>]) -> Vec<crate::Hit> {
    Vec::new()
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
