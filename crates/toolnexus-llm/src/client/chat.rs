use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{Answer, Bounded, Content, Context, Error, ToolSource};

use super::event::Sink;
use super::turns::{self, Run};
use super::{Conversation, Events, Outcome, Settings};

/// A conversation with a model and its tools, one run at a time. Clones share it.
///
/// Dropping or cancelling a run cancels its tools. The conversation is valid at every moment, and
/// the next run goes on from it.
///
/// ```no_run
/// use toolnexus_core::Answer;
/// use toolnexus_llm::{Chat, Ending};
///
/// # async fn talk(chat: Chat) -> anyhow::Result<()> {
/// let mut outcome = chat.run("Deploy it.").await?;
/// while let Ending::Pending(request) = outcome.ending() {
///     outcome = chat.run(Answer::accept(request.id())).await?;
/// }
/// std::fs::write("chat.json", serde_json::to_vec(&chat.conversation())?)?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Chat(pub(super) Arc<State>);

pub(super) struct State {
    pub(super) settings: Arc<Settings>,
    pub(super) source: Arc<dyn ToolSource>,
    pub(super) bounded: Option<Bounded>,
    pub(super) conversation: Mutex<Conversation>,
    /// The run that waits for an answer. The run in progress holds the lock.
    pub(super) pending: tokio::sync::Mutex<Option<Run>>,
    pub(super) sink: Sink,
}

/// What starts a run. Text, content and an [`Answer`] all convert to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// The user's next message. It cancels the calls that wait for an answer.
    Prompt(Vec<Content>),
    /// The answer that a [pending](super::Ending::Pending) run waits for.
    Answer(Answer),
    /// Nothing new: the model is asked again, as after an error or the last turn.
    Continue,
}

impl Chat {
    pub(super) fn new(
        settings: Arc<Settings>,
        source: Arc<dyn ToolSource>,
        conversation: Conversation,
    ) -> Self {
        let bound = |bytes| Bounded::new(Arc::clone(&source)).max_bytes(bytes);
        Self(Arc::new(State {
            bounded: settings.max_result_bytes.map(bound),
            settings,
            source,
            conversation: Mutex::new(conversation),
            pending: tokio::sync::Mutex::default(),
            sink: Sink::default(),
        }))
    }

    /// Loops until the model is done.
    ///
    /// # Errors
    ///
    /// If the model cannot be asked, or a hook says so.
    /// [`InvalidStep`](toolnexus_core::ErrorKind::InvalidStep) during another run, or for an
    /// answer to no open request. Neither changes anything.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Outcome, Error> {
        self.run_with(input, Context::new()).await
    }

    /// [`run`](Self::run), with cancellation, and a caller or a `wait_for` for each call.
    pub async fn run_with(&self, input: impl Into<Input>, cx: Context) -> Result<Outcome, Error> {
        Box::pin(turns::take(self, input.into(), &cx, None)).await
    }

    /// [`run`](Self::run), with each [`Event`](super::Event) as it happens.
    pub fn stream(&self, input: impl Into<Input>) -> Events {
        self.stream_with(input, Context::new())
    }

    /// [`stream`](Self::stream), with cancellation, and a caller or a `wait_for` for each call.
    pub fn stream_with(&self, input: impl Into<Input>, cx: Context) -> Events {
        let (chat, input) = (self.clone(), input.into());
        Events::new(|listener| async move { turns::take(&chat, input, &cx, Some(listener)).await })
    }

    /// The conversation as it is now. A call that has not ended stands in it as interrupted.
    pub fn conversation(&self) -> Conversation {
        self.0.conversation.lock().clone()
    }
}

impl State {
    /// Where a call's name is looked up.
    pub(super) fn door(&self) -> &dyn ToolSource {
        match &self.bounded {
            Some(bounded) => bounded,
            None => &self.source,
        }
    }
}

impl fmt::Debug for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("model", &self.0.settings.model)
            .field("source", self.0.source.id())
            .finish_non_exhaustive()
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        Self::Prompt(vec![Content::text(text)])
    }
}

impl From<&String> for Input {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self::Prompt(vec![Content::text(text)])
    }
}

impl From<Vec<Content>> for Input {
    fn from(content: Vec<Content>) -> Self {
        Self::Prompt(content)
    }
}

impl From<Answer> for Input {
    fn from(answer: Answer) -> Self {
        Self::Answer(answer)
    }
}
