//! The loop itself: ask the model, run the tools that it calls, and repeat.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::MutexGuard;
use tokio::sync::mpsc::UnboundedSender;
use toolnexus_core::{Answer, Content, Context, Error, ErrorKind, ToolSource};
use tracing::Instrument;

use super::batch::{Batch, PausedCalls};
use super::shared::Shared;
use super::state::{State, Waiting};
use super::turn::Turn;
use super::{Chat, Ending, Event, Input, Outcome, Reason, span, unless_cancelled};

/// How a run is watched.
#[derive(Default)]
pub(super) struct Options {
    pub(super) listener: Option<UnboundedSender<Event>>,
    /// Whether replies are streamed, and a person may have seen the start of one.
    pub(super) is_streamed: bool,
    /// The name of the tool, if this is the run of a sub-agent.
    pub(super) agent: Option<Arc<str>>,
}

/// A run in progress. However it ends, it leaves the chat ready for the next one.
struct Run<'a> {
    chat: &'a Arc<Shared>,
    paused: MutexGuard<'a, PausedCalls>,
    is_pending: bool,
    is_flushed: bool,
}

pub(super) async fn run(
    chat: &Chat,
    input: Input,
    cx: &Context,
    options: Options,
) -> Result<Outcome, Error> {
    let (shared, mut paused) = (&chat.0, chat.0.lock_for_run()?);
    let answer = begin(shared, input, &mut paused)?;
    shared.events.connect(options.listener);
    let mut run = Run {
        chat: shared,
        paused,
        is_pending: false,
        is_flushed: false,
    };
    let mut turn = Turn::new(shared, cx, options.is_streamed);
    let span = span::run(&shared.settings, options.agent.as_deref());
    let usage_before = shared.read(|state| state.run.spent.usage);

    let ending = run.finish(answer, &mut turn).instrument(span.clone()).await;
    run.is_pending = matches!(ending, Ok(Ending::Pending(_)));
    run.end();
    let flushed = shared.flush().await;
    run.is_flushed = true;

    let usage = shared.read(|state| state.run.spent.usage);
    span::record_usage(&span, usage.since(usage_before));
    let ending = ending.and_then(|ending| flushed.map(|()| ending));
    let ending = ending.inspect_err(|error| span::record_error(&span, error.kind()))?;
    span.record("toolnexus.ending", ending.name());
    if let Ending::Pending(request) = &ending {
        shared.events.send(|| Event::Pending(request.clone()));
    }
    Ok(Outcome {
        messages: shared.read(|it| it.conversation.messages()[it.run.first_message..].to_vec()),
        answer: turn.answer.filter(|_| ending == Ending::Done),
        chat: chat.clone(),
        usage,
        ending,
    })
}

/// Starts a new run, or returns the call that the input answers. It changes nothing if it fails.
fn begin(
    chat: &Shared,
    input: Input,
    paused: &mut PausedCalls,
) -> Result<Option<(Waiting, Answer)>, Error> {
    let prompt = match input {
        Input::Answer(answer) => {
            let awaits = |it: &&Waiting| it.request.id() == answer.id();
            let waiting = chat.read(|state| state.run.waiting.iter().find(awaits).cloned());
            let unknown = || invalid(format!("no call in this chat waits for `{}`", answer.id()));
            return Ok(Some((waiting.ok_or_else(unknown)?, answer)));
        }
        Input::Prompt(content) => {
            check_prompt(chat, &content)?;
            Some(content)
        }
        Input::Continue if chat.read(|state| state.conversation.messages().is_empty()) => {
            return Err(invalid("there is nothing to continue: give a prompt"));
        }
        Input::Continue => None,
    };
    paused.clear();
    chat.update(|state| state.begin(prompt));
    Ok(None)
}

/// Refuses what a provider would. Once in the history, it would make every later request fail too.
pub(super) fn check_prompt(chat: &Shared, content: &[Content]) -> Result<(), Error> {
    let is_blank = |part: &Content| part.as_text().is_some_and(|text| text.trim().is_empty());
    if content.iter().all(is_blank) {
        return Err(invalid("the prompt is empty"));
    }
    if content.iter().any(|part| part.as_text().is_none()) {
        let recipient = chat.settings.endpoint.recipient(&chat.settings.model)?;
        crate::fit::check_prompt(content, &recipient.rules)?;
    }
    Ok(())
}

impl Run<'_> {
    async fn finish(
        &mut self,
        answer: Option<(Waiting, Answer)>,
        turn: &mut Turn<'_>,
    ) -> Result<Ending, Error> {
        let (chat, cx) = (self.chat, turn.cx);
        let batch = Batch { chat, cx };
        let restored = unless_cancelled(cx, restore_loaded_tools(chat, cx)).await;
        restored.transpose()?;
        if let Some((waiting, answer)) = answer {
            batch.answer(waiting, answer, &mut self.paused).await?;
        }
        loop {
            let all_started = batch.advance(&mut self.paused).await?;
            let open = chat.read(|state| Some(state.run.waiting.first()?.request.clone()));
            if cx.is_cancelled() {
                return Ok(Ending::Incomplete(Reason::Cancelled));
            } else if let Some(request) = open {
                return Ok(Ending::Pending(request));
            } else if !all_started {
                return Ok(Ending::Incomplete(Reason::Budget));
            } else if chat.read(|state| state.run.turns) >= chat.settings.max_turns {
                return Ok(Ending::Incomplete(Reason::MaxTurns));
            }
            chat.events.let_listener_catch_up().await;
            for message in chat.update(State::join_steering) {
                chat.events.send(|| Event::Steering(message));
            }
            chat.save().await?;
            let ending = unless_cancelled(cx, turn.take()).await.transpose()?;
            chat.events.let_listener_catch_up().await;
            match ending {
                Some(Some(Ending::Done)) if !chat.update(State::end_unless_steered) => {}
                Some(Some(ending)) => return Ok(ending),
                Some(None) | None => {}
            }
        }
    }

    fn end(&mut self) {
        if !self.is_pending {
            self.paused.clear();
            self.chat.update(State::end);
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if self.is_flushed {
            return;
        }
        self.end();
        // A host drops the run when its user leaves, and what has happened should still be saved.
        let has_store = self.chat.store.lock().is_some();
        if let (true, Ok(runtime)) = (has_store, tokio::runtime::Handle::try_current()) {
            let chat = Arc::clone(self.chat);
            runtime.spawn(async move {
                if let Err(error) = chat.flush().await {
                    tracing::warn!("{error:#}");
                }
            });
        }
    }
}

/// Gives the model back the tools that it had discovered, the first time that a chat runs.
async fn restore_loaded_tools(chat: &Shared, cx: &Context) -> Result<(), Error> {
    if chat.memory.lock().has_restored_tools {
        return Ok(());
    }
    let conversation = chat.read(State::snapshot);
    if conversation.results().next().is_some() {
        let source = chat.source(cx);
        let tools = source.tools().await?;
        let specs = tools.iter().map(|tool| tool.spec());
        let loaders = specs.clone().filter(|it| it.loads_tools());
        let loaders: HashSet<&str> = loaders.map(|it| it.name()).collect();
        let loads = conversation.results();
        let loads = loads.filter(|(call, _)| loaders.contains(call.name()));
        // A tool that another chat of the same toolkit had loaded shows only in the calls to it.
        let used = conversation.results().filter(|it| !it.1.is_error());
        let used = used.map(|(call, _)| call);
        let used = used.chain(conversation.open_requests().map(|(call, _)| call));
        let names = loads.flat_map(|(_, result)| result.loaded_tools());
        let mut known: HashSet<&str> = specs.map(|it| it.name()).collect();
        let names = names.chain(used.map(|call| call.name()));
        let missing = Vec::from_iter(names.filter(|it| known.insert(it)).map(str::to_owned));
        if !loaders.is_empty() {
            source.restore_loaded_tools(&missing);
        }
    }
    chat.memory.lock().has_restored_tools = true;
    Ok(())
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidStep, message)
}
