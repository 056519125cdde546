//! The requests in flight on one connection, so that progress and questions find their caller.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rmcp::model::{NumberOrString, ProgressToken, RequestId};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolnexus_core::Context;

use super::unanswered::number;

#[derive(Default)]
pub(super) struct InFlight {
    next: AtomicI64,
    by_token: Mutex<BTreeMap<i64, Arc<InFlightCall>>>,
}

pub(super) struct InFlightCall {
    token: i64,
    id: OnceLock<RequestId>,
    pub(super) cx: Context,
    /// Cancelled once the caller has its answer, or has stopped waiting.
    pub(super) finished: CancellationToken,
    /// The result, if the transport has passed it on directly and given rmcp an empty one.
    pub(super) result: Mutex<Option<Value>>,
}

/// Keeps a call registered in [`InFlight`] until it is dropped.
pub(super) struct Registration {
    in_flight: Arc<InFlight>,
    pub(super) call: Arc<InFlightCall>,
}

impl InFlight {
    pub(super) fn register(self: &Arc<Self>, cx: &Context) -> Registration {
        let call = Arc::new(InFlightCall {
            token: self.next.fetch_add(1, Ordering::Relaxed),
            id: OnceLock::new(),
            cx: cx.clone(),
            finished: CancellationToken::new(),
            result: Mutex::default(),
        });
        self.by_token.lock().insert(call.token, Arc::clone(&call));
        let in_flight = Arc::clone(self);
        Registration { in_flight, call }
    }

    pub(super) fn by_progress_token(&self, token: &ProgressToken) -> Option<Arc<InFlightCall>> {
        let call = self.by_token.lock().get(&number(&token.0)?).cloned();
        call.filter(|call| !call.finished.is_cancelled())
    }

    /// Returns the calls that a question may belong to, oldest first. The list is empty if they
    /// have different callers, since the question might then reach the wrong person.
    pub(super) fn candidates_for_question(&self, id: Option<&RequestId>) -> Vec<Arc<InFlightCall>> {
        let is_possible = |call: &&Arc<InFlightCall>| id.is_none_or(|id| call.id.get() == Some(id));
        let mut calls: Vec<_> = self
            .by_token
            .lock()
            .values()
            .filter(is_possible)
            .cloned()
            .collect();
        let has_one_caller = calls
            .windows(2)
            .all(|pair| pair[0].cx.caller() == pair[1].cx.caller());
        if !has_one_caller {
            tracing::warn!(
                "a server's question is declined: it does not say which caller it is for"
            );
        }
        calls.retain(|call| has_one_caller && !call.finished.is_cancelled());
        calls
    }
}

impl InFlightCall {
    pub(super) fn progress_token(&self) -> ProgressToken {
        ProgressToken(NumberOrString::Number(self.token))
    }

    pub(super) fn mark_sent(&self, id: RequestId) {
        self.id.get_or_init(|| id);
    }

    pub(super) fn was_sent(&self) -> bool {
        self.id.get().is_some()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.in_flight.by_token.lock().remove(&self.call.token);
    }
}
