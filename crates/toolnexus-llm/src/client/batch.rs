//! Runs the tool calls of one reply.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use toolnexus_core::{
    Answer, Context, Error, Handler, Notice, NoticeKind, Request, Step, ToolSourceExt,
};

use super::budget::Budget;
use super::shared::Shared;
use super::state::Waiting;
use super::tool_cache::ToolSnapshot;
use super::{Event, hook, unless_cancelled};
use crate::ToolCall;

/// How long a call has to end on a refusal, in a run that is cancelled.
const REFUSAL_WAIT: Duration = Duration::from_millis(200);

/// The calls that wait for an answer in this process, by their index in the reply.
pub(super) type PausedCalls = HashMap<usize, (ToolCall, Handler)>;

/// The call that a context was made for. A sub-agent finds its parent by this extension.
pub(super) struct ParentCall {
    pub(super) chat: Weak<Shared>,
    pub(super) call: Arc<ToolCall>,
}

pub(super) struct Batch<'a> {
    pub(super) chat: &'a Arc<Shared>,
    pub(super) cx: &'a Context,
}

struct Task {
    index: usize,
    /// The call as the hooks have left it.
    call: ToolCall,
    answered: Vec<(Request, Answer)>,
}

enum Started {
    Finished,
    Paused(usize, Box<(ToolCall, Handler)>),
    /// The run was cancelled, or its budget has no more calls.
    Skipped,
}

/// Divides calls into groups that run one after another. A group is either consecutive read-only
/// calls, which run in parallel, or any other call on its own.
pub(super) fn groups(calls: &[ToolCall], snapshot: &ToolSnapshot) -> VecDeque<Vec<usize>> {
    let is_read_only = |call: &ToolCall| snapshot.read_only.contains(call.name());
    let (groups, mut indices) = (
        calls.chunk_by(|a, b| is_read_only(a) && is_read_only(b)),
        0..,
    );
    groups
        .map(|group| indices.by_ref().take(group.len()).collect())
        .collect()
}

impl Batch<'_> {
    /// Runs the groups in order, until all have finished or one has calls that wait for an answer.
    /// Returns `false` if it stopped at a call that may not start.
    pub(super) async fn advance(&self, paused: &mut PausedCalls) -> Result<bool, Error> {
        while let Some(group) = self.chat.read(|state| state.next_group()) {
            let steps = stream::iter(group).map(|index| self.start(index, Vec::new()));
            let steps = steps.buffer_unordered(self.chat.settings.max_parallel_calls);
            let mut all_started = true;
            for started in steps.collect::<Vec<_>>().await {
                all_started &= started?.keep_in(paused);
            }
            if !all_started {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives a call its answer. If another process asked the question, the call starts again.
    pub(super) async fn answer(
        &self,
        waiting: Waiting,
        answer: Answer,
        paused: &mut PausedCalls,
    ) -> Result<(), Error> {
        let (index, mut answered) = (waiting.call, waiting.answered);
        answered.push((waiting.request, answer.clone()));
        let started = match paused.remove(&index) {
            None => self.start(index, answered).await?,
            Some((call, mut handler)) => {
                self.set_running(index).await?;
                let step = self.go_on(&mut handler, answer).await;
                let step = step.unwrap_or_else(|| Err(Error::cancelled()));
                let task = Task {
                    index,
                    call,
                    answered,
                };
                self.record(task, step, Some(handler)).await?
            }
        };
        started.keep_in(paused);
        Ok(())
    }

    /// Runs the hooks and the call. `answered` is empty unless the call starts for a second time.
    async fn start(
        &self,
        index: usize,
        answered: Vec<(Request, Answer)>,
    ) -> Result<Started, Error> {
        let (chat, cx, is_new) = (self.chat, self.cx, answered.is_empty());
        let call = chat.read(|state| state.conversation.last_call(index).cloned());
        let is_allowed = !cx.is_cancelled() && (!is_new || chat.may(Budget::allows_tool_call));
        let Some(mut call) = call.filter(|_| is_allowed) else {
            return Ok(Started::Skipped);
        };
        chat.count(|spent| spent.tool_calls = spent.tool_calls.saturating_add(is_new.into()));
        let hooks = hook::before_tool(&chat.settings.hooks, &mut call, cx);
        let Some(hook_result) = unless_cancelled(cx, hooks).await else {
            return Ok(Started::Skipped);
        };
        chat.events.send(|| Event::ToolCall(call.clone()));
        let task = Task {
            index,
            call,
            answered,
        };
        if let Some(result) = hook_result {
            return self.record(task, Ok(Step::Done(result)), None).await;
        }

        self.set_running(index).await?;
        let (name, arguments) = (task.call.name(), task.call.arguments().clone());
        let handler = chat.call_target.handler_with(name, self.context(&task));
        let (step, handler) = match handler.await {
            Ok(handler) if handler.has_wait_for() => {
                (handler.run(arguments).await.map(Step::Done), None)
            }
            Ok(mut handler) => (handler.start(arguments).await, Some(handler)),
            Err(error) => (Err(error), None),
        };
        if let (Ok(Step::Ask(request)), Some((earlier, _))) = (&step, task.answered.last())
            && request.kind() == earlier.kind()
        {
            let message =
                format!("`{name}` asks again, since the call or what it would do has changed");
            chat.events
                .send(|| Event::Notice(Notice::new(NoticeKind::Warning, message)));
        }
        self.record(task, step, handler).await
    }

    /// Returns `None` if the run is cancelled. The call still has the context of the run that started
    /// it, and so may not notice that itself.
    async fn go_on(&self, handler: &mut Handler, answer: Answer) -> Option<Result<Step, Error>> {
        // Whoever stops a script at a question still needs to hear what it has done so far.
        if self.cx.is_cancelled() && !answer.is_accepted() {
            let step = tokio::time::timeout(REFUSAL_WAIT, handler.answer(answer)).await;
            return step.ok();
        }
        unless_cancelled(self.cx, handler.answer(answer)).await
    }

    /// The store must have this before the call goes on. Otherwise a crash would leave the call's
    /// question open, and a second answer would run it again.
    async fn set_running(&self, index: usize) -> Result<(), Error> {
        let saved = self.chat.commit(|state| state.set_running(index)).await;
        saved.inspect_err(|_| self.chat.update(|state| state.set_not_run(index)))
    }

    fn context(&self, task: &Task) -> Context {
        let (events, outer) = (self.chat.events.clone(), self.cx.clone());
        let call = Arc::new(task.call.clone());
        let mut cx = self.cx.clone().with_extension(ParentCall {
            chat: Arc::downgrade(self.chat),
            call: Arc::clone(&call),
        });
        if !task.answered.is_empty() {
            cx = cx.with_earlier_answers(task.answered.clone());
        }
        cx.with_progress(move |progress| {
            events.send(|| Event::Progress {
                call: Arc::clone(&call),
                progress: progress.clone(),
            });
            outer.progress(progress);
        })
    }

    /// Records the result of a finished call, or the question of one that has paused.
    async fn record(
        &self,
        task: Task,
        step: Result<Step, Error>,
        handler: Option<Handler>,
    ) -> Result<Started, Error> {
        let (chat, index, call) = (self.chat, task.index, task.call);
        let mut result = match (step, handler) {
            (Ok(Step::Ask(request)), Some(handler)) => {
                let waiting = Waiting {
                    call: index,
                    request,
                    answered: task.answered,
                    is_mid_call: !handler.is_resumable(),
                };
                chat.commit(|state| state.set_waiting(waiting)).await?;
                return Ok(Started::Paused(index, Box::new((call, handler))));
            }
            (Ok(Step::Ask(_)), None) => Error::cancelled().into(),
            (Ok(Step::Done(result)), _) => result,
            (Err(error), _) => error.into(),
        };
        hook::after_tool(&chat.settings.hooks, &call, &mut result, self.cx).await;
        let event = chat.events.is_connected().then(|| result.clone());
        let saved = chat.commit(|state| state.set_result(index, result)).await;
        if let Some(result) = event {
            chat.events.send(|| Event::ToolResult { call, result });
        }
        saved.map(|()| Started::Finished)
    }
}

impl Started {
    /// Keeps the handler of a call that has paused. Returns whether the call has started.
    fn keep_in(self, paused: &mut PausedCalls) -> bool {
        match self {
            Self::Finished => {}
            Self::Paused(index, call) => drop(paused.insert(index, *call)),
            Self::Skipped => return false,
        }
        true
    }
}
