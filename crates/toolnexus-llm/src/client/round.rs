//! The calls of one reply.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use toolnexus_core::{Answer, Context, Error, Handler, Request, Step, ToolResult, ToolSourceExt};

use super::Event;
use super::chat::State;
use super::offer::Offer;
use super::turns::unless_cancelled;
use crate::ToolCall;

/// What a call stands as until it has its result, so that the conversation is always valid.
pub(super) const NOT_RUN: &str = "This call did not run: the run ended before it.";
const RUNNING: &str = "This call was interrupted. It may or may not have had its effect.";
const WAITING: &str = "This call was interrupted while it waited for the user's answer.";

#[derive(Default)]
pub(super) struct Round {
    /// The calls of one group run together: neighbours that are read-only, or any other alone.
    groups: VecDeque<Vec<Task>>,
    waiting: Vec<(Task, Handler)>,
}

struct Task {
    index: usize,
    call: ToolCall,
}

impl Round {
    pub(super) fn new(calls: &[ToolCall], offer: &Offer) -> Self {
        let is_read_only = |call: &ToolCall| offer.read_only.contains(call.name());
        let mut tasks = (0..)
            .zip(calls.iter().cloned())
            .map(|(index, call)| Task { index, call });
        let groups = calls.chunk_by(|a, b| is_read_only(a) && is_read_only(b));
        Self {
            groups: groups
                .map(|group| tasks.by_ref().take(group.len()).collect())
                .collect(),
            waiting: Vec::new(),
        }
    }

    /// The open requests, in the order of their calls.
    pub(super) fn requests(&self) -> impl Iterator<Item = &Request> {
        self.waiting
            .iter()
            .filter_map(|(_, handler)| handler.request())
    }

    /// Runs on until every call has ended, or those that are left wait for an answer.
    pub(super) async fn advance(&mut self, chat: &State, cx: &Context) {
        while self.waiting.is_empty()
            && let Some(group) = self.groups.pop_front()
        {
            let steps = stream::iter(group).map(|task| task.start(chat, cx));
            let steps = steps.buffer_unordered(chat.settings.max_parallel_calls);
            self.waiting = steps.filter_map(std::future::ready).collect().await;
        }
        self.waiting.sort_by_key(|(task, _)| task.index);
    }

    pub(super) async fn answer(&mut self, answer: Answer, chat: &State, cx: &Context) {
        let Some(at) = self
            .requests()
            .position(|request| request.id() == answer.id())
        else {
            return;
        };
        let (task, mut handler) = self.waiting.remove(at);
        task.stand_as(RUNNING, chat);
        // The call has the context of the run that started it, and would not hear this one's end.
        let step = unless_cancelled(cx, handler.answer(answer)).await;
        let step = step.unwrap_or_else(|| Err(Error::cancelled()));
        self.waiting
            .extend(task.settle(step, Some(handler), chat).await);
    }
}

impl Task {
    /// Gives the task back if it waits.
    async fn start(mut self, chat: &State, cx: &Context) -> Option<(Self, Handler)> {
        let mut instead = None;
        let before = async {
            for hook in &chat.settings.hooks {
                if instead.is_none() {
                    instead = hook.before_tool(&mut self.call).await;
                }
            }
        };
        unless_cancelled(cx, before).await?;
        chat.sink.send(|| Event::ToolCall(self.call.clone()));
        if let Some(result) = instead {
            return self.settle(Ok(Step::Done(result)), None, chat).await;
        }

        self.stand_as(RUNNING, chat);
        let (sink, call, outer) = (chat.sink.clone(), Arc::new(self.call.clone()), cx.clone());
        let cx = cx.clone().with_progress(move |progress| {
            sink.send(|| Event::Progress {
                call: Arc::clone(&call),
                progress: progress.clone(),
            });
            outer.progress(progress);
        });
        let arguments = self.call.arguments().clone();
        let (step, handler) = match chat.door().handler_with(self.call.name(), cx).await {
            Ok(handler) if handler.has_wait_for() => {
                (handler.run(arguments).await.map(Step::Done), None)
            }
            Ok(mut handler) => (handler.start(arguments).await, Some(handler)),
            Err(error) => (Err(error), None),
        };
        self.settle(step, handler, chat).await
    }

    async fn settle(
        self,
        step: Result<Step, Error>,
        handler: Option<Handler>,
        chat: &State,
    ) -> Option<(Self, Handler)> {
        let mut result = match step {
            Ok(Step::Done(result)) => result,
            Ok(Step::Ask(_)) => {
                self.stand_as(WAITING, chat);
                return Some((self, handler?));
            }
            Err(error) => error.into(),
        };
        drop(handler);
        for hook in &chat.settings.hooks {
            hook.after_tool(&self.call, &mut result).await;
        }
        chat.sink.send(|| Event::ToolResult {
            call: self.call.clone(),
            result: result.clone(),
        });
        chat.conversation.lock().set_result(self.index, result);
        None
    }

    fn stand_as(&self, text: &str, chat: &State) {
        chat.conversation
            .lock()
            .set_result(self.index, ToolResult::error(text));
    }
}
