//! Answers a call that sends nothing but a small result, without rmcp.
//!
//! rmcp gives each request tasks and channels, and in an HTTP session an event stream that it keeps
//! for resuming. That costs several times what the call does. So a transport starts a call here, and
//! hands it over to rmcp, still running, if it turns out to need any of that. A message that is not
//! plainly a valid call goes to rmcp from the start, and gets rmcp's errors.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientRequest, GetMeta,
    JsonRpcRequest, JsonRpcVersion2_0, ProtocolVersion, RequestId, RequestMetaObject,
    ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;
use toolnexus_core::{Arguments, ToolResult};

use super::call::ClientCall;
use super::caller::{self, Identity};
use super::convert;
use super::envelope::Envelope;
use super::gateway::Gateway;

/// A result of more bytes than this is left to rmcp.
pub(super) const MAX_SIZE: usize = 128 << 10;

/// A `tools/call` request.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CallMessage {
    #[serde(rename = "jsonrpc")]
    _jsonrpc: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    pub(super) id: RequestId,
    pub(super) params: CallParams,
}

#[derive(Deserialize)]
pub(super) struct CallParams {
    pub(super) name: String,
    #[serde(default)]
    pub(super) arguments: Arguments,
    #[serde(default, rename = "_meta")]
    pub(super) meta: RequestMetaObject,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl CallMessage {
    /// Returns `None` for any other message, and for a call with further parameters, such as answers.
    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        // serde would also take a list of the fields.
        message.starts_with(b"{").then_some(())?;
        let call: Self = serde_json::from_slice(message).ok()?;
        call.params.others.is_empty().then_some(call)
    }
}

/// The direct calls of one session. rmcp does not know of them, so it cannot cancel them.
#[derive(Default)]
pub(super) struct DirectCalls(Mutex<HashMap<RequestId, CancellationToken>>);

impl DirectCalls {
    pub(super) fn cancel(&self, id: &RequestId) {
        let call = self.0.lock().remove(id);
        call.inspect(|call| call.cancel());
    }

    pub(super) fn cancel_all(&self) {
        let calls = std::mem::take(&mut *self.0.lock());
        calls.values().for_each(CancellationToken::cancel);
    }
}

impl Drop for DirectCalls {
    fn drop(&mut self) {
        self.cancel_all();
    }
}

/// A call's entry in [`DirectCalls`], which is removed when this is dropped.
struct Registration {
    calls: Weak<DirectCalls>,
    id: RequestId,
    cancellation: CancellationToken,
}

impl Registration {
    /// Whether the client has cancelled the call, or ended its session.
    fn is_withdrawn(&self) -> bool {
        let is_listed = |calls: Arc<DirectCalls>| self.is_in(&calls.0.lock());
        !self.calls.upgrade().is_some_and(is_listed)
    }

    /// After a cancellation, the client may have used the id again.
    fn is_in(&self, calls: &HashMap<RequestId, CancellationToken>) -> bool {
        calls.get(&self.id) == Some(&self.cancellation)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(calls) = self.calls.upgrade()
            && let mut calls = calls.0.lock()
            && self.is_in(&calls)
        {
            calls.remove(&self.id);
        }
    }
}

/// A call that rmcp has not been told of.
pub(super) struct DirectCall {
    /// It is `None` once the call has ended, or rmcp has taken it.
    call: Option<ClientCall>,
    id: RequestId,
    pub(super) meta: RequestMetaObject,
    version: Option<ProtocolVersion>,
    identity: Option<Identity>,
    /// It is there if the call is a session's, and so can be cancelled by a later message.
    registration: Option<Registration>,
    /// A shutdown waits until the call has been answered, or is in rmcp's hands.
    _work: TaskTrackerToken,
}

pub(super) enum Ending {
    /// The encoded reply.
    Reply(Vec<u8>),
    /// The client has cancelled the call, and gets no reply.
    Withdrawn,
    /// Give rmcp this request, with the call attached to it.
    HandOver(Box<JsonRpcRequest<ClientRequest>>, HandOver),
}

/// A running call, on its way to rmcp's handler.
#[derive(Clone)]
pub(super) struct HandOver(Arc<Mutex<Option<DirectCall>>>);

impl HandOver {
    /// Returns the call, and what is left of its `DirectCall`. Hold that while the call runs: it lets
    /// the end of the session cancel the call, and makes a shutdown wait for it.
    pub(super) fn take(&self) -> Option<(ClientCall, DirectCall)> {
        let mut direct = self.0.lock().take()?;
        Some((direct.call.take()?, direct))
    }
}

impl DirectCall {
    /// Returns `None` if the session has a call with this id already. `call` has then not begun.
    pub(super) fn new(
        gateway: &Gateway,
        (id, call): (RequestId, ClientCall),
        request: Envelope<'_>,
        session: Option<&Arc<DirectCalls>>,
    ) -> Option<Self> {
        let register = |calls: &Arc<DirectCalls>| {
            let mut all = calls.0.lock();
            let Entry::Vacant(entry) = all.entry(id.clone()) else {
                return None;
            };
            Some(Registration {
                calls: Arc::downgrade(calls),
                id: id.clone(),
                cancellation: entry.insert(call.cancellation.clone()).clone(),
            })
        };
        Some(Self {
            registration: match session {
                Some(calls) => Some(register(calls)?),
                None => None,
            },
            call: Some(call),
            id,
            meta: RequestMetaObject::default(),
            identity: request.identity.cloned(),
            version: request.version,
            _work: gateway.work.token(),
        })
    }

    /// Runs the call until it ends, has something else to send, or has taken `patience`.
    pub(super) async fn run(mut self, patience: Option<Duration>) -> Ending {
        let Some(call) = &mut self.call else {
            return Ending::Withdrawn;
        };
        let impatience = async {
            match patience {
                Some(patience) => tokio::time::sleep(patience).await,
                None => pending().await,
            }
        };
        let result = tokio::select! {
            biased;
            result = call.result_if_silent() => result,
            () = caller::until_revoked(self.identity.as_ref()) => None,
            () = impatience => None,
        };
        match result {
            Some(result) if result.is_larger_than(MAX_SIZE) => call.keep(result),
            Some(result) => {
                self.call = None;
                return self.reply(result);
            }
            None => {}
        }
        let params = CallToolRequestParams::new(call.name.clone());
        if self.is_withdrawn() {
            return Ending::Withdrawn;
        }
        // The request is made anew and without arguments, so that rmcp cannot refuse what has begun.
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        *request.get_meta_mut() = std::mem::take(&mut self.meta);
        let request = Box::new(JsonRpcRequest::new(self.id.clone(), request));
        Ending::HandOver(request, HandOver(Arc::new(Mutex::new(Some(self)))))
    }

    fn is_withdrawn(&self) -> bool {
        (self.registration.as_ref()).is_some_and(Registration::is_withdrawn)
    }

    fn reply(&self, result: ToolResult) -> Ending {
        if self.is_withdrawn() {
            return Ending::Withdrawn;
        }
        let version = self.version.as_ref();
        let mut result = ServerResult::CallToolResult(convert::result(result, version));
        // These are the steps by which rmcp fits a result to a revision.
        if version.is_none_or(ProtocolVersion::has_initialize) {
            result.strip_result_type_for_legacy_peer();
            result.strip_non_object_output_for_legacy_peer();
        } else {
            result.fill_missing_result_type();
        }
        let reply = ServerJsonRpcMessage::response(result, self.id.clone());
        serde_json::to_vec(&reply).map_or(Ending::Withdrawn, Ending::Reply)
    }
}

/// Lets a task finish a call whose client has hung up, so that it is audited. Without a session the
/// call is cancelled first. In a session it goes on, as MCP asks, and can still be cancelled.
impl Drop for DirectCall {
    fn drop(&mut self) {
        if let Some(call) = self.call.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (registration, identity) = (self.registration.take(), self.identity.take());
            let cancellation = call.cancellation.clone();
            let given_up = async move {
                if let Some(_stays_registered) = &registration {
                    caller::until_revoked(identity.as_ref()).await;
                }
                cancellation.cancel();
                pending::<()>().await;
            };
            runtime.spawn(async move {
                tokio::select! {
                    biased;
                    () = given_up => {}
                    _ = call.into_result() => {}
                }
            });
        }
    }
}
