//! One reader for the MCP configs of all clients.

mod entry;
mod input;
mod oauth;
mod per_caller;
mod presentation;

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use toolnexus_core::{Error, Notice, NoticeKind};
use toolnexus_io::config::{Config, title};
pub(crate) use toolnexus_io::fields::Problem;
use toolnexus_io::section::Section;
use toolnexus_io::variables::Variables;

pub(crate) use self::entry::{Endpoint, Entry, Local, Remote};
pub use self::input::ConfigInput;
pub(crate) use self::oauth::{Grant, OAuthEntry};
pub(crate) use self::per_caller::{
    CHOOSES_PROGRAM, CallerSettings, HAS_OTHER_CREDENTIALS, SignInTools,
};
pub(crate) use self::presentation::Presentation;

/// The servers of one or more configs, in order.
///
/// It reads the configs of Claude, Cursor, VS Code, Codex and the other clients as they are, with
/// comments and trailing commas. Reading starts nothing: [`sources`](Self::sources) gives the servers
/// as tool sources. Variables in an entry are expanded each time that its server starts, so pass
/// text that must stay as it is through [`literal`](toolnexus_core::literal).
///
/// ```
/// use toolnexus_mcp::McpConfig;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let config = McpConfig::load(r#"{"mcpServers": {
///     "time": {"command": "uvx mcp-server-time"}, // Comments are fine.
///     "docs": {"url": "https://example.com/mcp"},
/// }}"#).await?;
/// assert!(config.names().eq(["time", "docs"]));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct McpConfig {
    pub(crate) servers: Vec<Arc<ServerConfig>>,
    pub(crate) sections: Vec<Section>,
    notices: Vec<Notice>,
}

/// One server of a config.
pub(crate) struct ServerConfig {
    pub(crate) name: String,
    /// The parsed entry, or `Ok(None)` if the server is turned off.
    pub(crate) entry: Result<Option<Entry>, Problem>,
    /// The entry as it was written.
    pub(crate) written: Value,
    pub(crate) file: Option<PathBuf>,
    pub(crate) variables: Arc<Variables>,
}

impl McpConfig {
    /// Reads a path, JSON text or a JSON value.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](toolnexus_core::ErrorKind::InvalidConfig) if it cannot be read, does not parse or is not
    /// a config. A bad entry is no error here: it fails its own server.
    pub async fn load(input: impl Into<ConfigInput>) -> Result<Self, Error> {
        let config = Config::load(input.into().into_inner()).await?;
        Ok(Self::from_parsed(config))
    }

    /// The servers of a config that a toolkit has read.
    #[doc(hidden)]
    pub fn from_parsed(config: Config) -> Self {
        let servers = config.servers.into_iter().map(|server| {
            Arc::new(ServerConfig {
                entry: match server.is_excluded {
                    true => Ok(None),
                    false => Entry::read(&server.name, &server.entry),
                },
                name: server.name,
                written: server.entry,
                file: config.file.clone(),
                variables: Arc::clone(&config.variables),
            })
        });
        // Merging reports a server that appears under two wrapper keys, such as `mcpServers` and
        // `servers`.
        Self::default().merge(Self {
            servers: servers.collect(),
            sections: config.sections,
            notices: config.notices,
        })
    }

    /// Adds the servers of a later config. If two have the same name, the first is kept, and the
    /// other is reported in [`notices`](Self::notices).
    pub fn merge(mut self, later: Self) -> Self {
        self.notices.extend(later.notices);
        let mut taken: HashSet<String> = self.names().map(str::to_owned).collect();
        for server in later.servers {
            if taken.insert(server.name.clone()) {
                self.servers.push(server);
            } else {
                let message = format!("an earlier server is called `{}` too", server.name);
                let notice = Notice::new(NoticeKind::Shadowed, message);
                self.notices
                    .push(notice.at(title(server.file.as_deref()), None));
            }
        }
        self.sections.extend(later.sections);
        self
    }

    /// Returns the names of the servers in order, including disabled and invalid ones.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|server| server.name.as_str())
    }

    /// Returns the warnings from reading, such as a key that is given twice, or a server that was
    /// left out because an earlier one has its name.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }
}

/// Entries may hold secrets, so only their names are shown.
impl fmt::Debug for McpConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.names().collect();
        f.debug_struct("McpConfig")
            .field("servers", &names)
            .finish_non_exhaustive()
    }
}
