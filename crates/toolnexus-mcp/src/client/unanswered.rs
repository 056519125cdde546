//! The requests to a local server that await their replies.
//!
//! After the handshake, a caller writes its own request and gets the reply from the task that reads
//! it. Going through rmcp would pass each request through two more tasks.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::{NumberOrString, RequestId, ServerResult};
use tokio::sync::oneshot;

/// rmcp numbers its own requests from zero, and ours stay clear of those. Some servers keep an id in
/// 32 bits, so ours start again before they outgrow that.
const FIRST_ID: i64 = 1 << 30;

pub(super) type Outcome = Result<ServerResult, ServiceError>;

#[derive(Default)]
pub(super) struct Unanswered(Mutex<State>);

#[derive(Default)]
struct State {
    /// Where each reply goes. `None` marks a request that rmcp has sent, and whose reply it gets.
    requests: BTreeMap<i64, Option<oneshot::Sender<Outcome>>>,
    count: i64,
    is_closed: bool,
}

impl Unanswered {
    /// Returns the id for a new request, and its reply. It returns `None` if the server has hung up.
    pub(super) fn add(&self) -> Option<(RequestId, oneshot::Receiver<Outcome>)> {
        let mut state = self.0.lock();
        if state.is_closed {
            return None;
        }
        state.count = (state.count + 1) % FIRST_ID;
        let (id, (sender, reply)) = (FIRST_ID + state.count, oneshot::channel());
        state.requests.insert(id, Some(sender));
        Some((NumberOrString::Number(id), reply))
    }

    /// Notes a request that rmcp has sent.
    pub(super) fn add_of_rmcp(&self, id: &RequestId) {
        self.0
            .lock()
            .requests
            .extend(number(id).map(|id| (id, None)));
    }

    /// Forgets a request, and returns where its reply goes if it is one of ours.
    pub(super) fn remove(&self, id: &RequestId) -> Option<oneshot::Sender<Outcome>> {
        self.0.lock().requests.remove(&number(id)?).flatten()
    }

    /// Returns the id of the request, if there is exactly one.
    pub(super) fn only(&self) -> Option<RequestId> {
        let requests = &self.0.lock().requests;
        let first = requests.keys().next().filter(|_| requests.len() == 1);
        first.copied().map(NumberOrString::Number)
    }

    /// Ends the wait of every request, and takes no more.
    pub(super) fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.requests.clear();
    }
}

/// Reads an id or a progress token of ours. Some servers send a number back as a string.
pub(super) fn number(id: &NumberOrString) -> Option<i64> {
    match id {
        NumberOrString::Number(number) => Some(*number),
        NumberOrString::String(text) => text.parse().ok(),
    }
}
