//! OAuth for one remote server. Each module uses only those that are named before it here.
//!
//! Requests pass the `address_filter` on their way to the `network`. A server's `challenge` and
//! `metadata` lead `discovery` to its authorization server, whose `token_endpoint` gives tokens.
//! The `stored` record keeps them, and the `account` binds each client to its issuer. With a
//! `registration`, an `authorization` grants the first tokens of a `person`. At this machine, the
//! `callback` waits for the `browser`. A gateway's caller has a `pending` sign-in, whose steps are
//! `expiring` values. A `service` asks for its own tokens. The transport sees any as `tokens`.
//!
//! rmcp's own flow is not used. It cannot choose among several issuers, its client sends no
//! `User-Agent`, and it refreshes again what another process has just refreshed.

mod account;
mod address_filter;
mod authorization;
mod browser;
mod callback;
mod challenge;
mod discovery;
mod expiring;
mod metadata;
mod network;
mod pending;
mod person;
mod registration;
mod service;
mod stored;
mod token_endpoint;
mod tokens;

pub(super) use self::account::Account;
pub(super) use self::authorization::SIGN_IN_TIMEOUT;
pub(super) use self::browser::authorize;
pub(super) use self::expiring::StoreFailed;
pub(super) use self::pending::{Arrival, Confirmation, Link, MAX_TRIES, Progress};
pub(super) use self::token_endpoint::TokenError;
pub(super) use self::tokens::{NoToken, Tokens};
