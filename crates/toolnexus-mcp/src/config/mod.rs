//! One reader for the MCP configs of all clients.

mod entry;
mod input;
mod layout;
mod presentation;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use toolnexus_core::{Error, Notice, NoticeKind};
use toolnexus_io::fields::Fields;
pub(crate) use toolnexus_io::fields::Problem;
use toolnexus_io::section::Section;
use toolnexus_io::variables::Variables;

pub(crate) use self::entry::{Endpoint, Entry, Local, OAuthClient, Remote};
pub use self::input::ConfigInput;
use self::input::{Document, title};
use self::layout::{Layout, RESERVED};
pub(crate) use self::presentation::Presentation;
use crate::{McpOptions, McpSource};

/// The servers of one or more configs, in order. Reading them starts nothing.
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
    servers: Vec<Arc<ServerConfig>>,
    sections: Vec<Section>,
    notices: Vec<Notice>,
}

/// One server of a config.
pub(crate) struct ServerConfig {
    pub(crate) name: String,
    /// `None` if it is switched off.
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
        let input = input.into();
        let read = tokio::task::spawn_blocking(|| input.read());
        read.await.map_err(anyhow::Error::from)?
    }

    fn new(
        Document {
            root,
            file,
            mut notices,
        }: Document,
    ) -> Result<Self, Error> {
        let invalid = |problem: &str| {
            let message = format!("{} is not an MCP config: {problem}", title(file.as_deref()));
            Error::invalid_config(message)
        };
        let root = match &root {
            Value::Object(root) => root,
            Value::Null => return Err(invalid("it is empty")),
            _ => return Err(invalid("it must be an object")),
        };
        let layout = Layout::of(root).map_err(|problem| invalid(&problem))?;
        if layout.servers.is_empty() && Fields(root).find(&["mcpServer"]).is_some() {
            let notice = Notice::new(
                NoticeKind::Warning,
                "`mcpServer` is ignored. Did you mean `mcpServers`?",
            );
            notices.push(notice.at(title(file.as_deref()), None));
        }
        let folder = file.as_deref().and_then(Path::parent);
        let current = std::env::current_dir().unwrap_or_default();
        let variables = Arc::new(Variables {
            folder: folder.unwrap_or(&current).to_owned(),
            workspace: folder.and_then(project).unwrap_or(&current).to_owned(),
            inputs: layout.inputs.clone(),
            ..Variables::default()
        });
        let servers = layout.servers.iter().map(|&(name, value)| {
            Arc::new(ServerConfig {
                name: name.clone(),
                entry: if layout.excludes(name) {
                    Ok(None)
                } else {
                    Entry::read(name, value)
                },
                written: value.clone(),
                file: file.clone(),
                variables: Arc::clone(&variables),
            })
        });
        let section = |&key: &&'static str| {
            Some(Section {
                key,
                value: Fields(root).find(&[key])?.1.clone(),
                variables: Arc::clone(&variables),
            })
        };
        Ok(Self::default().merge(Self {
            servers: servers.collect(),
            sections: RESERVED.iter().filter_map(section).collect(),
            notices,
        }))
    }

    /// Adds a later config. The first server of a name wins.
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

    /// The names of the servers, disabled and broken ones too.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|server| server.name.as_str())
    }

    /// The reserved keys of every config, for the crates that read them.
    #[doc(hidden)]
    pub fn sections(&self, options: &McpOptions) -> Vec<Section> {
        let mut sections = self.sections.clone();
        for section in &mut sections {
            Arc::make_mut(&mut section.variables)
                .given
                .clone_from(&options.variables);
        }
        sections
    }

    /// The servers that lost their name, and the keys that were given twice.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// One source for each server. Each connects when it is first used.
    pub fn sources(&self, options: &McpOptions) -> Vec<McpSource> {
        let source = |server: &Arc<_>| McpSource::new(Arc::clone(server), options.clone());
        self.servers.iter().map(source).collect()
    }
}

/// The project of a config in this folder: `p` for `p/.vscode`. A user's global config has none.
fn project(folder: &Path) -> Option<&Path> {
    let editors = [
        ".vscode",
        ".cursor",
        ".zed",
        ".gemini",
        ".codex",
        ".windsurf",
    ];
    let project = match editors.iter().any(|editor| folder.ends_with(editor)) {
        true => folder.parent()?,
        false => folder,
    };
    (Some(project) != std::env::home_dir().as_deref()).then_some(project)
}

/// Entries may hold secrets.
impl fmt::Debug for McpConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.names().collect();
        f.debug_struct("McpConfig")
            .field("servers", &names)
            .finish_non_exhaustive()
    }
}
