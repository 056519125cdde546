//! Saves a conversation at each step of a run.

mod file;
mod journal;

use std::sync::Arc;

use toolnexus_core::{Error, async_trait};

pub use self::file::ConversationFile;
use super::Conversation;

/// Where a chat saves its conversation, such as a row in your database.
///
/// Give one to [`Chat::with_store`](super::Chat::with_store). The chat saves before each request to
/// the model, before each tool call starts, after each result and question, and at the end. It
/// waits for each save, so whenever the process dies, the stored conversation shows no call as
/// still to be run that has begun. [`ConversationFile`] stores it in a file.
///
/// Let only one chat at a time use a stored conversation. Two that load the same open approval
/// could each run its call.
///
/// # Examples
///
/// ```
/// use std::sync::Mutex;
///
/// use toolnexus_core::{Error, async_trait};
/// use toolnexus_llm::{Conversation, ConversationStore};
///
/// struct Row(Mutex<String>);
///
/// #[async_trait]
/// impl ConversationStore for Row {
///     async fn save(&self, conversation: &Conversation) -> Result<(), Error> {
///         let json = serde_json::to_string(conversation).map_err(anyhow::Error::from)?;
///         *self.0.lock().unwrap() = json;
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait ConversationStore: Send + Sync {
    /// Stores the conversation as it is now.
    ///
    /// Between two saves of one chat, messages are only added, and only the results in the last
    /// one change.
    ///
    /// # Errors
    ///
    /// An error ends the run. A call that was about to start does not.
    async fn save(&self, conversation: &Conversation) -> Result<(), Error>;

    /// Follows the last save of a run that has ended or paused. By default it does nothing.
    ///
    /// # Errors
    ///
    /// An error fails the run.
    async fn flush(&self, conversation: &Conversation) -> Result<(), Error> {
        let _ = conversation;
        Ok(())
    }
}

#[async_trait]
impl<S: ConversationStore + ?Sized> ConversationStore for Arc<S> {
    async fn save(&self, conversation: &Conversation) -> Result<(), Error> {
        S::save(self, conversation).await
    }

    async fn flush(&self, conversation: &Conversation) -> Result<(), Error> {
        S::flush(self, conversation).await
    }
}
