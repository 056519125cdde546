//! Runs the tool calls of one reply.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use toolnexus_core::{Answer, Context, Error, Handler, Request, Step, ToolResult, ToolSourceExt};

use super::Event;
use super::chat::ChatState;
use super::tool_cache::ToolSnapshot;
use super::turns::unless_cancelled;
use crate::ToolCall;

/// The placeholder result of a call that has not started. A call has this or one of the two below
/// until it finishes, so the conversation is valid wherever the run is interrupted.
pub(super) const NOT_RUN: &str = "This call did not run: the run ended before it.";
const RUNNING: &str = "This call was interrupted. It may or may not have had its effect.";
const WAITING: &str = "This call was interrupted while it waited for the user's answer.";

#[derive(Default)]
pub(super) struct CallBatch {
    /// The calls that have not started, in groups that run one after another. A group is either
    /// consecutive read-only calls, which run in parallel, or any other call on its own.
    groups: VecDeque<Vec<Task>>,
    waiting: Vec<(Task, Handler)>,
}

struct Task {
    index: usize,
    call: ToolCall,
}

impl CallBatch {
    pub(super) fn new(calls: &[ToolCall], snapshot: &ToolSnapshot) -> Self {
        let is_read_only = |call: &ToolCall| snapshot.read_only.contains(call.name());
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

    /// Runs the groups in order, until all have finished or one has calls that wait for an answer.
    pub(super) async fn advance(&mut self, chat: &ChatState, cx: &Context) {
        while self.waiting.is_empty()
            && let Some(group) = self.groups.pop_front()
        {
            let steps = stream::iter(group).map(|task| task.start(chat, cx));
            let steps = steps.buffer_unordered(chat.settings.max_parallel_calls);
            self.waiting = steps.filter_map(std::future::ready).collect().await;
        }
        self.waiting.sort_by_key(|(task, _)| task.index);
    }

    pub(super) async fn answer(&mut self, answer: Answer, chat: &ChatState, cx: &Context) {
        let Some(at) = self
            .requests()
            .position(|request| request.id() == answer.id())
        else {
            return;
        };
        let (task, mut handler) = self.waiting.remove(at);
        task.set_placeholder(RUNNING, chat);
        // The call still has the context of the run that started it, so it would not notice if this
        // run were cancelled. Watch for that here.
        let step = unless_cancelled(cx, handler.answer(answer)).await;
        let step = step.unwrap_or_else(|| Err(Error::cancelled()));
        self.waiting
            .extend(task.record_step(step, Some(handler), chat).await);
    }
}

impl Task {
    /// Runs the hooks and the call. Returns the task and its handler if the call pauses for an
    /// answer.
    async fn start(mut self, chat: &ChatState, cx: &Context) -> Option<(Self, Handler)> {
        let mut hook_result = None;
        let before = async {
            for hook in &chat.settings.hooks {
                if hook_result.is_none() {
                    hook_result = hook.before_tool(&mut self.call).await;
                }
            }
        };
        unless_cancelled(cx, before).await?;
        chat.events.send(|| Event::ToolCall(self.call.clone()));
        if let Some(result) = hook_result {
            return self.record_step(Ok(Step::Done(result)), None, chat).await;
        }

        self.set_placeholder(RUNNING, chat);
        let (events, call, outer) = (chat.events.clone(), Arc::new(self.call.clone()), cx.clone());
        let cx = cx.clone().with_progress(move |progress| {
            events.send(|| Event::Progress {
                call: Arc::clone(&call),
                progress: progress.clone(),
            });
            outer.progress(progress);
        });
        let arguments = self.call.arguments().clone();
        let (step, handler) = match chat.call_target().handler_with(self.call.name(), cx).await {
            Ok(handler) if handler.has_wait_for() => {
                (handler.run(arguments).await.map(Step::Done), None)
            }
            Ok(mut handler) => (handler.start(arguments).await, Some(handler)),
            Err(error) => (Err(error), None),
        };
        self.record_step(step, handler, chat).await
    }

    /// Records the result of a finished call, or returns the task and its handler if the call has
    /// asked a question.
    async fn record_step(
        self,
        step: Result<Step, Error>,
        handler: Option<Handler>,
        chat: &ChatState,
    ) -> Option<(Self, Handler)> {
        let mut result = match step {
            Ok(Step::Done(result)) => result,
            Ok(Step::Ask(_)) => {
                self.set_placeholder(WAITING, chat);
                return Some((self, handler?));
            }
            Err(error) => error.into(),
        };
        drop(handler);
        for hook in &chat.settings.hooks {
            hook.after_tool(&self.call, &mut result).await;
        }
        chat.events.send(|| Event::ToolResult {
            call: self.call.clone(),
            result: result.clone(),
        });
        chat.conversation.lock().set_result(self.index, result);
        None
    }

    fn set_placeholder(&self, text: &str, chat: &ChatState) {
        chat.conversation
            .lock()
            .set_result(self.index, ToolResult::error(text));
    }
}
