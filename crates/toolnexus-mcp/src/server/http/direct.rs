//! Answers an HTTP request [directly](crate::server::direct), if it is a plain call.
//!
//! It takes only the headers that the SDKs send. Anything else is for rmcp to accept or refuse.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::http::header::{ACCEPT, AsHeaderName, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use rmcp::model::ProtocolVersion;

use super::json_only::{BOTH, EVENT_STREAM, JsonOnly};
use super::protocol::Protocol;
use super::sessions::{SESSION_ID, Session};
use crate::server::caller::Identity;
use crate::server::direct::{CallMessage, Ending, MAX_SIZE};
use crate::server::handler::Handler;

const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

/// Answers a call that needs nothing of rmcp. Otherwise it returns the body, for rmcp to read.
pub(super) async fn answer(
    protocol: &Protocol,
    request: &mut Parts,
    body: Body,
    (session, identity): (Option<Arc<Session>>, Option<&Identity>),
) -> ControlFlow<Response, Body> {
    let limit = MAX_SIZE.min(protocol.gateway.settings.max_message_size);
    let is_small = (body.size_hint().exact()).is_some_and(|size| size <= limit as u64);
    if !is_small || !may_be_call(request) {
        return ControlFlow::Continue(body);
    }
    if let Some(refusal) = protocol.refuse_host_or_origin(request).await {
        return ControlFlow::Break(refusal);
    }
    let Ok(message) = axum::body::to_bytes(body, limit).await else {
        let refusal = (StatusCode::BAD_REQUEST, "the body cannot be read\n");
        return ControlFlow::Break(refusal.into_response());
    };
    // In a session every reply is an event, whether it is quick or not. A client may count on that.
    let takes_events = request.extensions.get::<JsonOnly>().is_none();
    let as_event = session.is_some() && takes_events;
    let (kind, reply) = match call(protocol, request, &message, (session, identity)).await {
        Some(Ending::Reply(reply)) if as_event => {
            (EVENT_STREAM, [b"data: ", &reply[..], b"\n\n"].concat())
        }
        Some(Ending::Reply(reply)) => ("application/json", reply),
        Some(Ending::Withdrawn) if takes_events => (EVENT_STREAM, Vec::new()),
        Some(Ending::Withdrawn) => return ControlFlow::Break(JsonOnly::no_reply()),
        Some(Ending::HandOver(message, call)) => {
            request.extensions.insert(call);
            return ControlFlow::Continue(serde_json::to_vec(&message).unwrap_or_default().into());
        }
        None => return ControlFlow::Continue(message.into()),
    };
    let mut response = Response::new(reply.into());
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    ControlFlow::Break(response)
}

/// Returns `None` if the message is not a call that can start here.
async fn call(
    protocol: &Protocol,
    request: &Parts,
    message: &[u8],
    (session, identity): (Option<Arc<Session>>, Option<&Identity>),
) -> Option<Ending> {
    let message = CallMessage::parse(message)?;
    let revision = revision(&request.headers, &message)?;
    let (handler, sessionless, patience) =
        if revision.has_initialize() && !protocol.gateway.settings.is_stateless {
            let session = session?;
            let patience = protocol.sessions.note_call(&session).await?;
            (session.handler.upgrade()?, None, Some(patience))
        } else {
            (Handler::new(&protocol.gateway), Some(revision), None)
        };
    let call = handler.direct_call(message, Some(request), identity, sessionless)?;
    // A session ends its calls when its handler is dropped, so a call must not keep that.
    drop(handler);
    Some(call.run(patience).await)
}

/// Whether the request may be a call, so that its body is worth reading.
fn may_be_call(request: &Parts) -> bool {
    let headers = &request.headers;
    let is_repeated = |name: HeaderName| headers.get_all(name).iter().nth(1).is_some();
    request.method == Method::POST
        && is_only(headers, ACCEPT, BOTH)
        && ["application/json", "application/json; charset=utf-8"]
            .iter()
            .any(|json| is_only(headers, CONTENT_TYPE, json))
        && !is_repeated(VERSION)
        && !is_repeated(SESSION_ID)
}

/// Returns the revision that the headers name, if they say the same as the message.
fn revision(headers: &HeaderMap, call: &CallMessage) -> Option<ProtocolVersion> {
    let named = match headers.get(VERSION) {
        Some(named) => (ProtocolVersion::KNOWN_VERSIONS.iter()).find(|it| named == it.as_str())?,
        // This header came after that revision.
        None => &ProtocolVersion::V_2025_03_26,
    };
    let agrees = match call.params.meta.protocol_version() {
        None => named.has_initialize(),
        Some(own) => {
            own == *named
                && is_only(headers, "mcp-method", "tools/call")
                && is_only(headers, "mcp-name", &call.params.name)
        }
    };
    agrees.then(|| named.clone())
}

fn is_only(headers: &HeaderMap, name: impl AsHeaderName, value: &str) -> bool {
    headers.get_all(name).iter().eq([value])
}
