//! Keeps a long conversation within the model's context.
//!
//! The conversation keeps every message, and a `window` says what of them the model gets. A `plan`
//! decides how the window moves, and a `summary` stands for the turns that leave it.

mod plan;
mod summary;
mod window;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use toolnexus_core::{Context, Error};

pub(super) use self::plan::{Cause, Plan, Sizes};
pub(super) use self::window::Window;
use super::shared::Shared;
use super::{Message, ModelRequest, Reply, Usage};

type Summarizer =
    dyn Fn(Vec<Message>, Context) -> BoxFuture<'static, Result<Reply, Error>> + Send + Sync;

/// When and how a conversation is shortened for the model.
///
/// Turn it on with [`LlmClient::compaction`](super::LlmClient::compaction). When the context nears
/// its [limit](Self::limit), or the provider says that it is full, the results of old calls are
/// dropped. If that does not free half of it, the old turns are replaced by a summary. The task and
/// the recent turns stay word for word, and the [`Conversation`](super::Conversation) keeps everything.
///
/// # Examples
///
/// ```
/// use toolnexus_llm::{Compaction, LlmClient, Style};
///
/// let client = LlmClient::new(Style::Anthropic, "claude-sonnet-5-6")
///     .max_turns(1000)
///     .compaction(Compaction::new().limit(150_000));
/// ```
#[derive(Clone, Default)]
pub struct Compaction {
    pub(super) limit: Option<u64>,
    summarizer: Option<Arc<Summarizer>>,
}

impl Compaction {
    /// Creates settings that compact only when the provider says that the context is full, with
    /// summaries by the client's own model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the size in tokens that a request should stay under, with its tools and its system
    /// prompt. Compaction begins at nine tenths of it.
    ///
    /// Leave room for the reply. Set it for a server that cuts a long request without saying so, as
    /// Ollama does.
    pub fn limit(mut self, tokens: u64) -> Self {
        self.limit = Some(tokens);
        self
    }

    /// Writes summaries with your own function, for example by a cheaper model.
    ///
    /// It gets the messages that leave the context, of which the first holds the task and any
    /// earlier summary. The text of its reply is the summary, and the usage of that reply counts for
    /// the run. An error fails the run, and leaves the context as it was.
    ///
    /// ```
    /// use toolnexus_llm::{Compaction, Reply};
    ///
    /// let compaction = Compaction::new().summarize_with(|messages, _cx| async move {
    ///     Ok(Reply::new(format!("{} messages are left out. See NOTES.md.", messages.len())))
    /// });
    /// ```
    pub fn summarize_with<F>(
        mut self,
        summarize: impl Fn(Vec<Message>, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply, Error>> + Send + 'static,
    {
        self.summarizer = Some(Arc::new(move |old, cx| Box::pin(summarize(old, cx))));
        self
    }
}

impl fmt::Debug for Compaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compaction")
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}

/// What one compaction has done.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Compacted {
    tokens_before: u64,
    tokens_after: u64,
    summary: Option<String>,
    usage: Usage,
}

impl Compacted {
    /// Returns the estimated size of the context before.
    pub fn tokens_before(&self) -> u64 {
        self.tokens_before
    }

    /// Returns the estimated size of the context now.
    pub fn tokens_after(&self) -> u64 {
        self.tokens_after
    }

    /// Returns the new summary, or `None` if it was enough to drop results.
    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    /// Returns the tokens that writing the summary used.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

/// Returns `None` if there is no need to compact, or nothing worth taking out.
pub(super) fn plan(
    chat: &Shared,
    request: &ModelRequest,
    sizes: &Sizes,
    cause: Cause,
) -> Option<Plan> {
    let limit = chat.settings.compaction.as_ref().and_then(|it| it.limit);
    let task = |cut, limit| chat.read(|it| window::size_of_task(&it.conversation, cut, limit));
    Plan::new(request.messages(), sizes, limit, cause, task)
}

/// Carries out a plan. The window moves only once the summary is there.
pub(super) async fn apply(
    chat: &Shared,
    plan: Plan,
    is_streamed: bool,
    cx: &Context,
) -> Result<Compacted, Error> {
    let conversation = chat.read(|state| state.snapshot());
    let (messages, window) = (conversation.messages(), &conversation.progress.window);
    let (mut old, _) = window.view(messages);
    let (next, summary, usage) = match plan.is_summary {
        false => (
            window.without_results(plan.cut, messages),
            None,
            Usage::default(),
        ),
        true => {
            old.truncate(plan.cut);
            let (text, usage) = summary::write(chat, old, plan.limit, is_streamed, cx).await?;
            let next = window::summarized(&conversation, plan.cut, text.clone(), plan.limit);
            (next, Some(text), usage)
        }
    };
    let tokens_after = plan.sizes.total_of(&next.view(messages).0);
    tracing::info!(
        before = plan.sizes.total(),
        after = tokens_after,
        "compacted"
    );
    chat.update(|state| state.conversation.progress.window = Arc::new(next));
    Ok(Compacted {
        tokens_before: plan.sizes.total(),
        tokens_after,
        summary,
        usage,
    })
}

/// Tells the host if a request is about to go out that compaction could not bring under the limit.
pub(super) fn warn_if_over_limit(chat: &Shared, sizes: &Sizes) {
    let limit = chat.settings.compaction.as_ref().and_then(|it| it.limit);
    if let Some(limit) = limit.filter(|limit| sizes.total() > *limit) {
        let warning = format!(
            "the context is over its limit of {limit} tokens: the tools, the system prompt, the \
             task and the last turn take too much of it"
        );
        chat.memory.lock().tell(&warning, &chat.events);
    }
}
