use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;

use crate::{Changes, Error, Library, Report, Status, Tool};

/// A list of tools: one MCP server, a set of skills, or a whole toolkit.
///
/// Only [`id`](Self::id) and [`tools`](Self::tools) are required. Calling a tool by name comes
/// with [`ToolSourceExt`](crate::ToolSourceExt).
///
/// ```
/// use std::sync::Arc;
/// use toolnexus_core::{Arguments, Error, FnTool, SourceId, Tool, ToolSource, async_trait};
///
/// struct Dice;
///
/// #[async_trait]
/// impl ToolSource for Dice {
///     fn id(&self) -> &SourceId {
///         const { &SourceId::from_static("dice") }
///     }
///
///     async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
///         let roll = FnTool::new("roll", "Rolls a die.", |_: Arguments| 4);
///         Ok(vec![Arc::new(roll)])
///     }
/// }
/// ```
#[async_trait]
#[diagnostic::on_unimplemented(
    note = "in place of `&toolkit`, pass `toolkit.clone()`, which is cheap; put any other source into an `Arc`"
)]
pub trait ToolSource: Send + Sync {
    /// Names this source in reports.
    fn id(&self) -> &SourceId;

    /// The tools, in an order that is the same on every run.
    ///
    /// A source that has to connect or scan does so on the first call.
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error>;

    /// The tool of this name, or the reason why it cannot be called.
    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        let tools = self.tools().await?;
        match tools.iter().find(|tool| tool.spec().name() == name) {
            Some(tool) => Ok(Arc::clone(tool)),
            None => Err(Error::unknown_tool(name, &tools)),
        }
    }

    /// Text for the system prompt, known once [`tools`](Self::tools) has returned.
    fn instructions(&self) -> Option<String> {
        None
    }

    /// Fires when the tools or the [`library`](Self::library) may have changed. `None` if they never do.
    fn changes(&self) -> Option<Changes> {
        None
    }

    /// The source's status, and what it skipped and why.
    fn report(&self) -> Report {
        Report::new(self.id().clone(), Status::Ready)
    }

    /// The source's prompts and resources, known once [`tools`](Self::tools) has returned.
    fn library(&self) -> Option<Arc<dyn Library>> {
        None
    }

    /// What a server offers in this source's place, if a call can change this one's list. One
    /// client must not change what another sees.
    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        None
    }

    /// Releases connections and child processes. Closing twice is harmless.
    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

#[async_trait]
impl<S: ToolSource + ?Sized> ToolSource for Arc<S> {
    fn id(&self) -> &SourceId {
        S::id(self)
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        S::tools(self).await
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        S::resolve(self, name).await
    }

    fn instructions(&self) -> Option<String> {
        S::instructions(self)
    }

    fn changes(&self) -> Option<Changes> {
        S::changes(self)
    }

    fn report(&self) -> Report {
        S::report(self)
    }

    fn library(&self) -> Option<Arc<dyn Library>> {
        S::library(self)
    }

    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        S::for_many_clients(self)
    }

    async fn close(&self) -> Result<(), Error> {
        S::close(self).await
    }
}

impl fmt::Debug for dyn ToolSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ToolSource").field(self.id()).finish()
    }
}

/// The name of a source: a kind, such as `skills`, or a kind and a name, such as `mcp:github`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct SourceId(Cow<'static, str>);

impl SourceId {
    /// An id from any text.
    pub fn new(id: impl Into<String>) -> Self {
        Self(Cow::Owned(id.into()))
    }

    /// An id that can stand in a `static`.
    pub const fn from_static(id: &'static str) -> Self {
        Self(Cow::Borrowed(id))
    }

    /// The whole id.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part before the first colon, or the whole id.
    pub fn kind(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(kind, _)| kind)
    }

    /// The part after the first colon, or the whole id.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, name)| name)
    }
}

impl From<&str> for SourceId {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<String> for SourceId {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
