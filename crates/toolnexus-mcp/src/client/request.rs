//! Sends one request on a connection, and waits for its reply.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rmcp::model::{
    CancelledNotificationParam, ClientRequest, CustomRequest, CustomResult, ErrorData,
    GetExtensions, RequestId, RequestMetaObject, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::transport::DynamicTransportError;
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;
use toolnexus_core::Context;

use super::connection::Connection;
use super::in_flight::{InFlightCall, Registration};
use super::transport::{Child, Fault, FaultKind, StdioTransport, TOO_LARGE};
use super::unanswered::Outcome;

/// How long a question may still come from a call that was cancelled.
const LATE_QUESTION_WINDOW: Duration = Duration::from_secs(10);

/// Why a request has no result.
pub(super) enum RequestError {
    /// The server answered with an error.
    Rejected(ErrorData),
    Fault(Fault),
}

/// A request's id, and its reply to come.
type Sent = (RequestId, oneshot::Receiver<Outcome>);

#[derive(Serialize)]
struct Message<'a> {
    jsonrpc: &'static str,
    id: &'a RequestId,
    method: &'a str,
    params: Params<'a>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(flatten)]
    own: &'a Value,
    #[serde(rename = "_meta")]
    meta: RequestMetaObject,
}

/// Sends one request. Dropping the future cancels it on the server too.
///
/// Progress and questions go to `cx`. With `None`, the request is not linked to any call.
pub(super) async fn send(
    connection: &Connection,
    method: &str,
    params: &Value,
    cx: Option<&Context>,
) -> Result<ServerResult, RequestError> {
    let handler = &connection.handler;
    let mut pending = Pending {
        connection,
        id: None,
        registration: cx.map(|cx| handler.in_flight.register(cx)),
    };
    let call = pending.registration.as_ref().map(|it| &it.call);
    let sent = match &connection.child {
        Some(child) => write(connection, child, method, params, call).await,
        None => Box::pin(pass_to_rmcp(connection, method, params, call)).await,
    };
    let undelivered = || RequestError::Fault(Fault::new(FaultKind::Undelivered, "it hung up"));
    let (id, reply) = sent.ok_or_else(undelivered)?;
    pending.id = Some(id);
    let reply = tokio::select! {
        biased;
        reply = reply => reply.ok(),
        _ = connection.ended.wait() => None,
    };
    pending.id = None;
    let was_sent = call.is_none_or(|call| call.was_sent());
    match reply.unwrap_or(Err(ServiceError::TransportClosed)) {
        Ok(result) => Ok(match call.and_then(|call| call.result.lock().take()) {
            Some(direct) => ServerResult::CustomResult(CustomResult(direct)),
            None => result,
        }),
        Err(ServiceError::McpError(refusal)) if refusal.code == TOO_LARGE => {
            Err(RequestError::Fault(Fault::new(FaultKind::TooLarge, "")))
        }
        Err(ServiceError::McpError(refusal)) => Err(RequestError::Rejected(refusal)),
        Err(ServiceError::TransportClosed) if !was_sent && handler.hung_up.is_cancelled() => {
            Err(undelivered())
        }
        Err(error) => Err(RequestError::Fault(Fault::of_request(&error))),
    }
}

/// Writes a request to a local server.
async fn write(
    connection: &Connection,
    child: &Child,
    method: &str,
    own: &Value,
    call: Option<&Arc<InFlightCall>>,
) -> Option<Sent> {
    let permit = tokio::select! {
        biased;
        permit = Arc::clone(&connection.unsent).acquire_owned() => permit.ok()?,
        _ = connection.ended.wait() => return None,
    };
    let handler = Arc::clone(&connection.handler);
    let (id, reply) = handler.unanswered.add()?;
    let mut meta = RequestMetaObject::default();
    if let Some(info) = (connection.info.as_ref()).filter(|_| connection.is_stateless()) {
        // Without a handshake, each request says what the handshake would have.
        let us = handler.get_info();
        meta.set_protocol_version(info.protocol_version.clone());
        meta.set_client_info(us.client_info);
        meta.set_client_capabilities(us.capabilities);
    }
    if let Some(call) = call {
        meta.extend(meta_of_call(connection, call));
        meta.set_progress_token(call.progress_token());
        call.mark_sent(id.clone());
    }
    let message = serde_json::to_vec(&Message {
        jsonrpc: "2.0",
        id: &id,
        method,
        params: Params { own, meta },
    });
    let (write, sent) = (child.stdin.clone().write(message, true), id.clone());
    let mut write = Box::pin(async move {
        let _until_written = permit;
        let outcome = tokio::select! {
            biased;
            outcome = write => outcome,
            () = handler.hung_up.cancelled() => Ok(()),
        };
        if let Err(error) = outcome
            && let Some(caller) = handler.unanswered.remove(&sent)
        {
            let error = DynamicTransportError::new::<StdioTransport, RoleClient>(error);
            drop(caller.send(Err(ServiceError::TransportSend(error))));
        }
    });
    // A write that has to wait goes on in a task, since the caller may give up, and half a line
    // would spoil the next message.
    if write.as_mut().now_or_never().is_none() {
        tokio::spawn(write);
    }
    Some((id, reply))
}

async fn pass_to_rmcp(
    connection: &Connection,
    method: &str,
    params: &Value,
    call: Option<&Arc<InFlightCall>>,
) -> Option<Sent> {
    let mut request =
        ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.clone())));
    let mut options = PeerRequestOptions::no_options();
    if let Some(call) = call {
        // The interceptor gives the request this call's progress token.
        request.extensions_mut().insert(Arc::clone(call));
        options.meta = Some(meta_of_call(connection, call));
    }
    let sent = connection.peer.send_request_with_option(request, options);
    sent.await.ok().map(|handle| (handle.id, handle.rx))
}

fn meta_of_call(connection: &Connection, call: &InFlightCall) -> RequestMetaObject {
    let mut meta = match connection.is_stateless() {
        true => connection.handler.request_meta(&call.cx),
        false => RequestMetaObject::default(),
    };
    for (name, value) in toolnexus_core::trace::outgoing() {
        meta.insert(name.to_owned(), value.into());
    }
    meta
}

/// A request that awaits its reply. Dropping it while it has an id cancels the request on the
/// server.
struct Pending<'a> {
    connection: &'a Connection,
    id: Option<RequestId>,
    registration: Option<Registration>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let registration = self.registration.take();
        if let Some(registration) = &registration {
            registration.call.finished.cancel();
        }
        if let Some(id) = self.id.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let server = self.connection.peer.clone();
            runtime.spawn(async move {
                let reason = "the caller stopped waiting".to_owned();
                let cancel = CancelledNotificationParam::new(Some(id), Some(reason));
                drop(server.notify_cancelled(cancel).await);
                // Keep the call registered for a while, so that a late question from it is not
                // given to another caller.
                tokio::time::sleep(LATE_QUESTION_WINDOW).await;
                drop(registration);
            });
        }
    }
}
