//! Identifies the sender of a request.

use std::sync::{Arc, LazyLock};

use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use toolnexus_core::Context;
use uuid::Uuid;

use crate::client::Unverified;

/// The host's way to tell who sends an HTTP request.
pub(super) type Identify =
    Arc<dyn Fn(&Parts) -> BoxFuture<'_, anyhow::Result<Context>> + Send + Sync>;

/// What [`Identify`] said of one HTTP request. It reaches rmcp's handler in that request's extensions.
#[derive(Clone)]
pub(super) struct Identity(pub(super) Arc<Context>);

/// Waits until the host revokes the client's identity. Without one, it never returns.
pub(super) async fn until_revoked(identity: Option<&Identity>) {
    match identity {
        Some(identity) => identity.0.cancelled().await,
        None => std::future::pending().await,
    }
}

/// Who makes one request.
#[derive(Clone)]
pub(super) struct Client {
    /// The name that the client's program gives itself.
    pub(super) name: String,
    /// The name that the host has verified, if it identifies callers.
    pub(super) verified: Option<String>,
    /// The context for this client's calls. It always names a caller: without a verified name, each
    /// session counts as a separate caller.
    pub(super) context: Context,
}

impl Client {
    /// Creates a client. `session` must be unique, since it keeps anonymous callers apart.
    pub(super) fn new(name: String, session: u64, identity: Option<&Identity>) -> Self {
        let context = identity.map(|it| Context::clone(&it.0)).unwrap_or_default();
        let verified = context.caller().map(str::to_owned);
        let context = match (&verified, identity) {
            (Some(_), _) => context,
            // A client chooses its own name, and could otherwise choose that of a verified caller.
            (None, Some(_)) => unverified(context, anonymous(session)),
            (None, None) => unverified(context, format!("{name}#{session}")),
        };
        Self {
            name,
            verified,
            context,
        }
    }
}

fn unverified(context: Context, name: String) -> Context {
    context.with_caller(&name).with_extension(Unverified(name))
}

/// Returns a caller's name that no user can have, since a part of it is random.
fn anonymous(session: u64) -> String {
    static RANDOM: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
    format!("anonymous#{session}#{}", RANDOM.simple())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_without_a_verified_name_cannot_choose_that_of_a_user() {
        let unnamed = Identity(Arc::default());
        let caller = |session| Client::new("ada".to_owned(), session, Some(&unnamed)).context;
        assert!(!caller(7).caller().unwrap().starts_with("ada"));
        assert_eq!(caller(7).caller(), caller(7).caller());
        assert_ne!(caller(7).caller(), caller(8).caller());
    }
}
