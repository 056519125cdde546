//! The client, in the order that data flows: an entry becomes a `launch`, which opens a
//! `connection` over a `transport`. The `supervisor` keeps one open and holds the `catalog`,
//! and the `source` offers that as `tool`s and a `library`.

mod cache;
mod calls;
mod catalog;
mod connection;
mod digest;
mod elicitation;
mod exchange;
mod failure;
mod handshake;
mod host;
mod launch;
mod library;
mod oauth;
mod options;
mod reply;
mod session;
mod source;
mod supervisor;
mod tool;
mod transport;

pub use self::oauth::{Credentials, FileTokenStore, TokenStore};
pub use self::options::McpOptions;
pub use self::source::McpSource;
