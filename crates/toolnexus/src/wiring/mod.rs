//! The one place that names the concrete sources, and knows which are compiled in.

#[cfg(feature = "builtins")]
mod builtins;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "skills")]
mod skills;

use toolnexus_core::{Error, Notice};

use crate::toolkit::Member;

pub(crate) mod crates {
    #[cfg(feature = "builtins")]
    pub use toolnexus_builtins as builtins;
    #[cfg(feature = "mcp")]
    pub use toolnexus_mcp as mcp;
    #[cfg(feature = "skills")]
    pub use toolnexus_skills as skills;
}

/// What the builder has been told about each kind of source.
#[derive(Default)]
pub(crate) struct Wiring {
    #[cfg(feature = "mcp")]
    mcp: mcp::Settings,
    #[cfg(feature = "skills")]
    skills: toolnexus_skills::SkillsConfig,
    #[cfg(feature = "builtins")]
    builtins: toolnexus_builtins::BuiltinsConfig,
    /// The folders of skills, whose files a model is told to read.
    #[cfg(any(feature = "skills", feature = "builtins"))]
    readable: Vec<std::path::PathBuf>,
}

/// The sources that go before the user's own, and those that go after.
#[derive(Default)]
pub(crate) struct Wired {
    pub(crate) first: Vec<Member>,
    pub(crate) last: Vec<Member>,
    pub(crate) notices: Vec<Notice>,
    /// The `builtins` key of the configs.
    #[cfg(any(feature = "mcp", feature = "builtins"))]
    builtins_section: Option<serde_json::Value>,
}

impl Wiring {
    #[cfg_attr(
        not(feature = "mcp"),
        expect(unused_variables, reason = "only servers are told")
    )]
    pub(crate) async fn wire(self, can_ask: bool) -> Result<Wired, Error> {
        let wired = Wired::default();
        #[cfg(feature = "mcp")]
        let wired = mcp::wire(self.mcp, can_ask, wired).await?;
        #[cfg(feature = "skills")]
        let wired = skills::wire(self.skills, wired);
        #[cfg(feature = "builtins")]
        let wired = builtins::wire(self.builtins, self.readable, wired).await?;
        Ok(wired)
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
