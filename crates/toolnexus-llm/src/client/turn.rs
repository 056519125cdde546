//! One turn: a request that fits the context, and what its reply means for the run.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolnexus_core::{Content, Context, Error, ErrorKind, ToolSource};

use super::budget::Budget;
use super::compaction::{self, Cause, Plan, Sizes};
use super::fallback::Refusal;
use super::model_call::ModelCall;
use super::shared::Shared;
use super::tool_cache::ToolSnapshot;
use super::{Ending, Event, Finish, ModelRequest, Reason, Reply, ToolChoice, batch};

/// How often in a row the model is asked again after a reply that is of no use.
const MAX_SECOND_CHANCES: usize = 2;

pub(super) struct Turn<'a> {
    chat: &'a Shared,
    pub(super) cx: &'a Context,
    is_streamed: bool,
    /// The last final answer, if the client asks for one of a type.
    pub(super) answer: Option<Value>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(chat: &'a Shared, cx: &'a Context, is_streamed: bool) -> Self {
        Self {
            chat,
            cx,
            is_streamed,
            answer: None,
        }
    }

    /// Gets one reply from the model and records it. Returns `None` if the run continues.
    pub(super) async fn take(&mut self) -> Result<Option<Ending>, Error> {
        let (chat, cx, mut is_compacted) = (self.chat, self.cx, false);
        loop {
            if !chat.may(Budget::allows_model_call) {
                return Ok(Some(Ending::Incomplete(Reason::Budget)));
            }
            let (mut request, sizes) = self.request().await?;
            let is_on = chat.settings.compaction.is_some();
            let near_limit = || compaction::plan(chat, &request, &sizes, Cause::NearLimit);
            let plan = match (is_on && !is_compacted).then(near_limit).flatten() {
                Some(plan) => plan,
                None => {
                    compaction::warn_if_over_limit(chat, &sizes);
                    let can_shorten = is_on && request.messages().len() > 1;
                    self.run_hooks(&mut request).await?;
                    let call = ModelCall::for_turn(chat, sizes.total(), can_shorten);
                    match call.send(&mut request, cx).await {
                        Ok(reply) => return Ok(self.record(reply, &request.snapshot).await),
                        Err(refusal) if refusal.is_full && can_shorten => {
                            self.plan_after(*refusal).await?
                        }
                        Err(refusal) => return Err(refusal.error),
                    }
                }
            };
            let compacted = compaction::apply(chat, plan, self.is_streamed, cx).await?;
            chat.events.send(|| Event::Compacted(compacted));
            is_compacted = true;
        }
    }

    /// Returns how to make room after the provider has refused a request as too long, or else that
    /// refusal.
    async fn plan_after(&self, Refusal { error, usage, .. }: Refusal) -> Result<Plan, Error> {
        let (request, sizes) = self.request().await?;
        let Some(plan) = compaction::plan(self.chat, &request, &sizes, Cause::Full) else {
            return Err(error);
        };
        let wait = Duration::ZERO;
        self.chat
            .events
            .send(|| Event::Retry { error, wait, usage });
        Ok(plan)
    }

    /// Returns the next request as it is before the hooks, and its size.
    pub(super) async fn request(&self) -> Result<(ModelRequest, Sizes), Error> {
        let (settings, source) = (&self.chat.settings, self.chat.source(self.cx));
        let is_bounded = settings.max_result_bytes.is_some();
        let snapshot = settings.tool_cache.current(&source, is_bounded).await?;
        let answer = settings.answer.as_ref().map(|it| it.instruction());
        let prompts = [settings.system.clone(), source.instructions(), answer];
        let prompts = prompts.into_iter().flatten();
        let (turn, (messages, stale)) = self.chat.read(|state| {
            let window = &state.conversation.progress.window;
            (state.run.turns, window.view(state.conversation.messages()))
        });
        let request = ModelRequest {
            model: settings.model.clone(),
            system: Vec::from_iter(prompts.filter(|text| !text.trim().is_empty())).join("\n\n"),
            messages,
            snapshot,
            tool_choice: match &settings.tool_choice {
                ToolChoice::Required | ToolChoice::Tool(_) if turn > 0 => ToolChoice::Auto,
                choice => choice.clone(),
            },
            max_tokens: settings.max_tokens,
            is_streamed: self.is_streamed,
            answer: settings.answer.as_ref().map(Arc::clone),
            fitting: None,
        };
        let sizes = Sizes::of(&request, stale);
        Ok((request, sizes))
    }

    async fn run_hooks(&self, request: &mut ModelRequest) -> Result<(), Error> {
        for hook in &self.chat.settings.hooks {
            hook.before_model_with(request, self.cx).await?;
        }
        if let ToolChoice::Tool(name) = &request.tool_choice
            && request.tools().iter().all(|tool| tool.name() != name)
        {
            let message = format!("the tool choice is `{name}`, which is not in the list of tools");
            return Err(Error::new(ErrorKind::UnknownTool, message));
        }
        Ok(())
    }

    /// Stores a reply, and returns how it ends the run, or `None` if the model is to be asked again.
    async fn record(&mut self, reply: Reply, tools: &ToolSnapshot) -> Option<Ending> {
        let (chat, finish, is_blank) = (self.chat, reply.finish().clone(), reply.is_blank());
        let (usage, has_calls) = (reply.usage(), !reply.calls().is_empty());
        let to_check = chat.settings.answer.as_ref().filter(|_| !has_calls);
        let to_check = to_check.map(|expected| (expected, reply.text().to_owned()));
        chat.update(|state| {
            state.run.turns = state.run.turns.saturating_add(1);
            // If a reply was cut short, the arguments of its calls may be too. They then do not run.
            if matches!(finish, Finish::Complete | Finish::Paused) {
                state.run.queued = batch::groups(reply.calls(), tools);
            }
            state.push_reply(reply);
        });
        chat.events.send(|| Event::Usage(usage));

        let (reason, is_worth_asking_again) = match (&finish, to_check) {
            (Finish::Complete, _) if is_blank => (Reason::NoAnswer, true),
            (Finish::Complete, Some((expected, text))) => match expected.check(&text).await {
                Ok(answer) => {
                    self.answer = Some(answer);
                    return Some(Ending::Done);
                }
                Err(problem) => (Reason::InvalidAnswer(problem), true),
            },
            (Finish::Complete, None) if !has_calls => return Some(Ending::Done),
            (Finish::Complete | Finish::Paused, _) => {
                chat.update(|state| state.run.second_chances = 0);
                return None;
            }
            (Finish::MaxTokens, _) => (Reason::MaxTokens, false),
            (Finish::Stopped(reason), _) => (
                Reason::Stopped(reason.clone()),
                finish.is_malformed_call() || finish.is_continuation(),
            ),
        };
        chat.update(|state| {
            if !is_worth_asking_again || state.run.second_chances >= MAX_SECOND_CHANCES {
                return Some(Ending::Incomplete(reason));
            }
            state.run.second_chances += 1;
            if let Reason::InvalidAnswer(problem) = reason {
                let text = format!("That answer is not valid: {problem}\nGive the JSON again.");
                state.push_mid_run(vec![Content::text(text)]);
            }
            None
        })
    }
}
