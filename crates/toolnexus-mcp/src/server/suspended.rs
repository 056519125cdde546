//! Calls that wait for a client of revision 2026-07-28 to come back with an answer.
//!
//! Such a client gets a question as a result, and sends the call again with the answer. The call
//! must not run twice, so it waits here under a `requestState` that nobody can guess.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitRequest, ElicitRequestParams, InputRequest,
    InputRequiredResult,
};
use tokio_util::task::AbortOnDropHandle;
use toolnexus_core::{Error, ErrorKind};

use super::call::ClientCall;
use super::caller::Client;
use super::gateway::Gateway;
use super::question::Question;

const KEY: &str = "question";

#[derive(Default)]
pub(super) struct SuspendedCalls(Mutex<HashMap<String, SuspendedCall>>);

struct SuspendedCall {
    call: ClientCall,
    question: Question,
    _expiry: AbortOnDropHandle<()>,
}

impl SuspendedCalls {
    pub(super) fn suspend(
        &self,
        gateway: &Arc<Gateway>,
        call: ClientCall,
        question: Question,
        params: ElicitRequestParams,
    ) -> CallToolResponse {
        let state = uuid::Uuid::new_v4().simple().to_string();
        let mut all = self.0.lock();
        let expiry = tokio::spawn(expire(Arc::clone(gateway), state.clone()));
        all.insert(
            state.clone(),
            SuspendedCall {
                call,
                question,
                _expiry: AbortOnDropHandle::new(expiry),
            },
        );
        let questions = [(
            KEY.to_owned(),
            InputRequest::Elicitation(ElicitRequest::new(params)),
        )];
        CallToolResponse::InputRequired(InputRequiredResult::new(
            Some(questions.into()),
            Some(state),
        ))
    }

    /// Gives the waiting call its answer. A retry without one cancels the question.
    pub(super) fn resume(
        &self,
        state: &str,
        client: &Client,
        params: &CallToolRequestParams,
    ) -> Result<ClientCall, Error> {
        let mut all = self.0.lock();
        let is_its_call = all.get(state).is_some_and(|waiting| {
            waiting.call.name == params.name && waiting.call.caller == client.verified
        });
        let Some(SuspendedCall { call, question, .. }) =
            is_its_call.then(|| all.remove(state)).flatten()
        else {
            let message =
                "the question has expired, or another replica asked it. Call the tool anew.";
            return Err(Error::new(ErrorKind::TimedOut, message));
        };
        let answer = params
            .input_responses
            .as_ref()
            .and_then(|answers| answers.get(KEY));
        if let Some(Ok(result)) = answer.cloned().map(serde_json::from_value) {
            question.answer(result);
        }
        Ok(call)
    }
}

/// Drops a suspended call after the idle timeout. It does so at a shutdown too, since the client
/// would find no server to come back to.
async fn expire(gateway: Arc<Gateway>, state: String) {
    let ending = async {
        tokio::select! {
            () = gateway.draining.cancelled() => {}
            () = gateway.cancelled.cancelled() => {}
        }
    };
    let _ = tokio::time::timeout(gateway.settings.idle_timeout, ending).await;
    let expired = gateway.suspended.0.lock().remove(&state);
    drop(expired);
}
