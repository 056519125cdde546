//! Joins an access file to a toolkit and to an MCP server.

use std::sync::Arc;

use futures_util::future::Either;
use toolnexus_access::Access;
use toolnexus_core::{Changes, Context, Notice, SourceId, Tool, ToolSource, ToolSpec};

use crate::ToolkitBuilder;
use crate::toolkit::discover::is_discovery_tool;
use crate::toolkit::roles::{Listed, Roles};

impl ToolkitBuilder {
    /// Gives each caller only what its roles in an access file allow, within their limits. By default
    /// every caller has everything. Call it once.
    ///
    /// What no role allows is not there for that caller: not in lists, searches, suggestions,
    /// instructions, prompts, resources or reports, and not for a tool that calls others. A call needs
    /// a context from `access`. The toolkit's own [`tools`](crate::Toolkit::tools) and
    /// [`report`](crate::Toolkit::report) are for you, the host, and have everything.
    ///
    /// ```
    /// use toolnexus::access::Access;
    /// use toolnexus::{Arguments, FnTool, Toolkit};
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// # let folder = tempfile::tempdir()?;
    /// # let file = folder.path().join("access.toml");
    /// std::fs::write(&file, "version = 1\n[roles.ops]\ntools = ['deploy']")?;
    /// let access = Access::open(&file).await?;
    /// let toolkit = Toolkit::builder()
    ///     .builtins(false)
    ///     .extra_tools([FnTool::new("deploy", "Deploys.", |_: Arguments| "done")])
    ///     .access(&access)
    ///     .build()
    ///     .await?;
    /// let deploy = |name, role| toolkit.execute_with("deploy", "{}", access.context(name, [role]));
    /// assert!(deploy("ada", "ops").await.is_ok() && deploy("bob", "sales").await.is_err());
    /// # Ok(()) }
    /// ```
    pub fn access(mut self, access: &Access) -> Self {
        self.settings.roles = Some(Box::new(access.clone()));
        let access = access.clone();
        // Everybody may search, since a search finds only what its caller may use.
        self.around(move |call| match is_discovery_tool(call.spec()) {
            true => Either::Left(call.proceed()),
            false => Either::Right(access.guard(call)),
        })
    }
}

/// Lets an MCP server know its callers from an access file.
///
/// ```no_run
/// use toolnexus::access::Access;
/// use toolnexus::mcp::{McpServer, McpServerConfig};
/// use toolnexus::{ServeAccess, Toolkit};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let access = Access::open("access.toml").await?;
/// let toolkit = Toolkit::builder().builtins(false).mcp_config("mcp.json").access(&access);
/// let config = McpServerConfig::http(([127, 0, 0, 1], 8080)).access(&access);
/// let server = McpServer::start(toolkit.build().await?, config).await?;
/// # Ok(()) }
/// ```
#[cfg(feature = "mcp-server")]
pub trait ServeAccess {
    /// Identifies the sender of each request by its bearer token, and tells a client that has none
    /// where to sign in. For roles to apply, the toolkit needs [`ToolkitBuilder::access`] too.
    #[must_use]
    fn access(self, access: &Access) -> Self;
}

#[cfg(feature = "mcp-server")]
impl ServeAccess for toolnexus_mcp::McpServerConfig {
    fn access(self, access: &Access) -> Self {
        let (callers, provider) = (access.clone(), access.clone());
        self.resource_metadata(move || provider.resource_metadata())
            .identify_borrowed(move |request| {
                let callers = callers.clone();
                Box::pin(async move { Ok(callers.identify(&request.headers).await?) })
            })
    }
}

impl Roles for Access {
    fn allows(&self, cx: &Context, tool: &ToolSpec) -> bool {
        Self::allows(self, cx, tool)
    }

    fn allows_source(&self, cx: &Context, source: &SourceId, tools: &[Arc<dyn Tool>]) -> bool {
        Self::allows_source(self, cx, source, tools)
    }

    fn may_reach(&self, cx: &Context, source: &dyn ToolSource) -> bool {
        Self::may_reach(self, cx, source)
    }

    fn hides_nothing(&self, cx: &Context) -> bool {
        Self::hides_nothing(self, cx)
    }

    fn changes(&self) -> Changes {
        Self::changes(self)
    }

    fn notices(&self, sources: Option<&[Listed<'_>]>) -> Vec<Notice> {
        let mut notices = Self::notices(self);
        notices.extend(sources.into_iter().flat_map(|it| self.unmatched(it)));
        notices
    }
}
