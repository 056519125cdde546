//! Tells whether an HTTP request is a call that can be [answered directly](crate::server::direct).
//!
//! It takes only the headers that the SDKs send. Anything else is for rmcp to accept or refuse.

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use rmcp::model::ProtocolVersion;

use super::json_only::BOTH;
use super::sessions::SESSION_ID;
use crate::server::direct::CallMessage;

const VERSION: &str = "mcp-protocol-version";

/// Whether the request may be a call, so that its body is worth reading.
pub(super) fn may_be_call(request: &Parts) -> bool {
    let headers = &request.headers;
    let is_repeated = |name| headers.get_all(name).iter().nth(1).is_some();
    request.method == Method::POST
        && is_only(headers, ACCEPT.as_str(), BOTH)
        && ["application/json", "application/json; charset=utf-8"]
            .iter()
            .any(|json| is_only(headers, CONTENT_TYPE.as_str(), json))
        && !is_repeated(VERSION)
        && !is_repeated(SESSION_ID)
}

/// Returns the revision that the headers name, if they say the same as the message.
pub(super) fn revision(headers: &HeaderMap, call: &CallMessage) -> Option<ProtocolVersion> {
    let named = match headers.get(VERSION) {
        Some(named) => (ProtocolVersion::KNOWN_VERSIONS.iter()).find(|it| named == it.as_str())?,
        // This header came after that revision.
        None => &ProtocolVersion::V_2025_03_26,
    };
    let agrees = match call.meta.protocol_version() {
        None => named.has_initialize(),
        Some(own) => {
            own == *named
                && is_only(headers, "mcp-method", "tools/call")
                && is_only(headers, "mcp-name", &call.params.name)
        }
    };
    agrees.then(|| named.clone())
}

fn is_only(headers: &HeaderMap, name: &str, value: &str) -> bool {
    headers.get_all(name).iter().eq([value])
}
