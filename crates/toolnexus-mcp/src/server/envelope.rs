//! What is known of a request apart from its parameters, whether rmcp has read it or we have.

use axum::http::request::Parts;
use rmcp::RoleServer;
use rmcp::model::{ClientCapabilities, ProtocolVersion, RequestMetaObject};
use rmcp::service::RequestContext;

use super::caller::Identity;

/// Returns a value that our HTTP service has attached to a request that rmcp has read.
pub(super) fn attached<T: Send + Sync + 'static>(
    request: &RequestContext<RoleServer>,
) -> Option<&T> {
    request.extensions.get::<Parts>()?.extensions.get()
}

pub(super) struct Envelope<'a> {
    pub(super) meta: &'a RequestMetaObject,
    /// The head of the HTTP request that carried it.
    pub(super) http: Option<&'a Parts>,
    pub(super) identity: Option<&'a Identity>,
    pub(super) version: Option<ProtocolVersion>,
    pub(super) capabilities: Option<ClientCapabilities>,
}

impl<'a> Envelope<'a> {
    pub(super) fn of(request: &'a RequestContext<RoleServer>) -> Self {
        Self {
            meta: &request.meta,
            http: request.extensions.get(),
            identity: attached(request),
            version: request.protocol_version(),
            capabilities: request.client_capabilities(),
        }
    }

    /// Returns a value that our HTTP service has attached to the request.
    pub(super) fn attached<T: Send + Sync + 'static>(&self) -> Option<&'a T> {
        self.http?.extensions.get()
    }

    /// Returns whether questions must be sent as results. From revision 2026-07-28, a server cannot
    /// send requests to a client.
    pub(super) fn asks_by_result(&self) -> bool {
        self.version.as_ref().is_some_and(|it| !it.has_initialize())
    }
}
