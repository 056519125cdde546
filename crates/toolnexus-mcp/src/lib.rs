#![doc = include_str!("../README.md")]

mod backlog;
mod client;
mod config;
mod json_repair;
#[cfg(feature = "server")]
mod server;

#[doc(hidden)]
pub use crate::client::Needed;
pub use crate::client::{
    ClientCredentials, Credentials, FileTokenStore, McpOptions, McpSource, SignIns, TokenStore,
};
pub use crate::config::{ConfigInput, McpConfig};
#[cfg(feature = "server")]
pub use crate::server::{McpServer, McpServerConfig, McpService};

/// The id of the MCP Apps extension, and the media type of its pages.
const APPS: &str = "io.modelcontextprotocol/ui";
const APP_MEDIA_TYPE: &str = "text/html;profile=mcp-app";
