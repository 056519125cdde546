//! The MCP client. Each module uses only those that are named before it here.
//!
//! An entry and the `options` become a `launch`. A `transport` reaches its server, with `oauth` if
//! need be, and over that the `handshake` opens a `connection`, on which each `request` is
//! sent. What the server lists is its
//! `catalog`, which the entry turns into a `listing`. The `supervisor` holds that and the current
//! `session`, and `lifecycle` runs each session, whose lists `refresh` keeps up to date. An
//! `exchange` is one request, with any `sign_in` on the way, and a `task` takes several. The
//! `source` offers it all as `tool`s and a `library` of `items`, and gives a `report`.
//!
//! A server that is per caller has a supervisor for each `owner`, whose sessions share a `pool`. The
//! `sign_in_tools` run a `caller_sign_in`, whose browser comes back to `sign_ins`.

mod cache;
mod caller_sign_in;
mod catalog;
mod client_credentials;
mod connection;
mod digest;
mod elicitation;
mod exchange;
mod failure;
mod handler;
mod handshake;
mod in_flight;
mod items;
mod launch;
mod library;
mod lifecycle;
mod listing;
mod needed;
mod oauth;
mod options;
mod owner;
mod pool;
mod refresh;
mod reply;
mod report;
mod request;
mod session;
mod sign_in;
mod sign_in_tools;
mod sign_ins;
mod signing_key;
mod source;
mod supervisor;
mod task;
mod token_refreshes;
mod token_store;
mod tool;
mod transport;
mod unanswered;

pub use self::client_credentials::ClientCredentials;
pub use self::needed::Needed;
pub use self::options::McpOptions;
#[cfg(feature = "server")]
pub(crate) use self::owner::Unverified;
#[cfg(feature = "server")]
pub(crate) use self::reply::PassesThrough;
pub use self::sign_ins::SignIns;
#[cfg(feature = "server")]
pub(crate) use self::sign_ins::{CALLBACK_PATH, Visit};
pub use self::source::McpSource;
pub use self::token_store::{Credentials, FileTokenStore, TokenStore};
