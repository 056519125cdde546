//! What a refresh of a server's tokens leaves behind, which must outlast the connection.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::token_store::Credentials;

/// How long closing a source waits for the answer to a refresh.
const MAX_CLOSE_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct TokenRefreshes {
    /// A refresh runs as a task, because its answer may be the only copy of the next refresh token.
    pub(super) tasks: TaskTracker,
    /// By their key in the store. A caller's are kept even when that caller is forgotten.
    pub(super) unsaved: Mutex<HashMap<String, Unsaved>>,
}

/// Refreshed tokens that the store has failed to take.
pub(super) struct Unsaved {
    /// The token response that is still in the store. Once it has another, these tokens are void.
    pub(super) replaces: Value,
    pub(super) credentials: Credentials,
}

impl TokenRefreshes {
    /// Lets no refresh start, and waits for any that is under way.
    pub(super) async fn finish(&self) {
        self.tasks.close();
        drop(tokio::time::timeout(MAX_CLOSE_WAIT, self.tasks.wait()).await);
    }
}
