#![doc = include_str!("../README.md")]

mod client;
mod config;

pub use crate::client::{Credentials, FileTokenStore, McpOptions, McpSource, TokenStore};
pub use crate::config::{ConfigInput, McpConfig};
