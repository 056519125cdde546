#![doc = include_str!("../README.md")]

mod client;
mod config;
mod json_repair;
#[cfg(feature = "server")]
mod server;

pub use crate::client::{Credentials, FileTokenStore, McpOptions, McpSource, TokenStore};
pub use crate::config::{ConfigInput, McpConfig};
#[cfg(feature = "server")]
pub use crate::server::{McpServer, McpServerConfig, McpService};
