//! Who sends a request, and which session is whose.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use toolnexus_core::Context;

/// The host's way to tell who sends an HTTP request.
pub(super) type Identify =
    Arc<dyn Fn(Parts) -> BoxFuture<'static, anyhow::Result<Context>> + Send + Sync>;

/// What [`Identify`] said of one HTTP request. It travels in that request's extensions.
#[derive(Clone)]
pub(super) struct Identity(pub(super) Arc<Context>);

/// Who makes one request.
pub(super) struct Client {
    /// The name that the client's program gives itself.
    pub(super) name: String,
    /// The name that the host has verified, if it identifies callers.
    pub(super) verified: Option<String>,
    /// It always names a caller. Without a verified name, each session is a caller of its own.
    pub(super) context: Context,
}

impl Client {
    /// `session` is a number that no other session has.
    pub(super) fn new(name: String, session: u64, identity: Option<&Identity>) -> Self {
        let context = identity.map(|it| Context::clone(&it.0)).unwrap_or_default();
        let verified = context.caller().map(str::to_owned);
        let context = match verified {
            Some(_) => context,
            None => context.with_caller(format!("{name}#{session}")),
        };
        Self {
            name,
            verified,
            context,
        }
    }
}

/// The caller who opened each HTTP session.
///
/// A session's handler holds the identity that opened it, so an entry here dies with its session.
#[derive(Default)]
pub(super) struct SessionOwners(Mutex<HashMap<Vec<u8>, Weak<Context>>>);

impl SessionOwners {
    pub(super) fn insert(&self, session: &[u8], owner: &Identity) {
        let mut owners = self.0.lock();
        owners.retain(|_, owner| owner.strong_count() > 0);
        owners.insert(session.to_owned(), Arc::downgrade(&owner.0));
    }

    pub(super) fn is_owner(&self, session: &[u8], caller: &Identity) -> bool {
        let owner = self.0.lock().get(session).and_then(Weak::upgrade);
        owner.is_some_and(|owner| owner.caller() == caller.0.caller())
    }
}
