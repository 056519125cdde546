//! What a chat knows at one moment: its conversation, and how far its run has got.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use toolnexus_core::{Answer, Content, Request, ToolResult};

use super::budget::Spent;
use super::{Conversation, Message, Reply};
use crate::ToolCall;

/// The placeholder result of a call that has not started. A call has this or one of those below
/// until it finishes, so the conversation is valid wherever the run is interrupted.
const NOT_RUN: &str = "This call did not run: the run ended before it.";
const RUNNING: &str = "This call was interrupted. It may or may not have had its effect.";
const WAITING: &str = "This call was interrupted while it waited for the user's answer.";
const WAITING_MID_CALL: &str = "This call was interrupted while it waited for the user's answer. \
    It may have had a part of its effect.";

pub(super) struct State {
    pub(super) conversation: Conversation,
    /// The run that is in progress or pending, or else the last one.
    pub(super) run: RunState,
    /// Whether a run is in progress or pending, and so will read a message that steers it.
    is_open: bool,
    /// It grows with each change, so that the same state is not saved twice.
    pub(super) revision: u64,
}

/// All that a run needs to go on. A conversation stores it while the run is pending.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RunState {
    /// The index of this run's first message in the conversation.
    pub(super) first_message: usize,
    pub(super) turns: usize,
    pub(super) second_chances: usize,
    pub(super) spent: Spent,
    /// The calls that wait for an answer, in their order.
    pub(super) waiting: Vec<Waiting>,
    /// The indices of the calls that have not started, in groups that run one after another.
    pub(super) queued: VecDeque<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Waiting {
    /// The index of the call among those of the last reply.
    pub(super) call: usize,
    pub(super) request: Request,
    /// What the call has asked before, which it asks again if it starts anew.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) answered: Vec<(Request, Answer)>,
    /// Whether the question is from the middle of the call, so that only this process can answer it.
    #[serde(skip)]
    pub(super) is_mid_call: bool,
}

impl State {
    pub(super) fn new(mut conversation: Conversation) -> Self {
        let pending = conversation.progress.pending.take();
        conversation.start_lineage();
        Self {
            conversation,
            is_open: pending.is_some(),
            run: pending.unwrap_or_default(),
            revision: 1,
        }
    }

    /// The conversation with the questions that another process could answer.
    pub(super) fn snapshot(&self) -> Conversation {
        let (mut conversation, mut run) = (self.conversation.clone(), self.run.clone());
        run.waiting.retain(|it| !it.is_mid_call);
        conversation.progress.pending = Some(run).filter(|it| !it.waiting.is_empty());
        conversation
    }

    /// Starts a new run, and gives up the calls of a pending one.
    pub(super) fn begin(&mut self, prompt: Option<Vec<Content>>) {
        self.end();
        self.run = RunState {
            first_message: self.conversation.messages().len(),
            ..RunState::default()
        };
        if let Some(prompt) = prompt {
            self.conversation.messages_mut().push(Message::User(prompt));
        }
        self.is_open = true;
    }

    /// Ends the run. Its calls keep their placeholders, and what was to steer it stays as a message.
    pub(super) fn end(&mut self) {
        self.run.waiting.clear();
        self.run.queued.clear();
        self.join_steering();
        self.is_open = false;
    }

    /// Ends the run unless a message waits to steer it, and returns whether it did. This is one
    /// step, so that no message is accepted which the model will not read.
    pub(super) fn end_unless_steered(&mut self) -> bool {
        self.is_open = !self.conversation.progress.steering.is_empty();
        !self.is_open
    }

    /// Returns `false` if there is no run to steer.
    pub(super) fn steer(&mut self, message: Vec<Content>) -> bool {
        let steering = &mut self.conversation.progress.steering;
        steering.extend(self.is_open.then_some(message));
        self.is_open
    }

    /// Moves the messages that steer the run into the conversation, and returns them.
    pub(super) fn join_steering(&mut self) -> Vec<Vec<Content>> {
        let steering = std::mem::take(&mut self.conversation.progress.steering);
        for message in &steering {
            self.push_mid_run(message.clone());
        }
        steering
    }

    pub(super) fn push_mid_run(&mut self, message: Vec<Content>) {
        let index = self.conversation.messages().len();
        self.conversation.progress.mid_run.push(index);
        let message = Message::User(message);
        self.conversation.messages_mut().push(message);
    }

    /// Adds a reply, and a placeholder as the result of each of its calls.
    pub(super) fn push_reply(&mut self, reply: Reply) {
        let not_run = |call: &ToolCall| (call.clone(), ToolResult::error(NOT_RUN));
        let results = Vec::from_iter(reply.calls().iter().map(not_run));
        let messages = self.conversation.messages_mut();
        messages.push(Message::Assistant(reply));
        messages.extend((!results.is_empty()).then_some(Message::Tool(results)));
    }

    /// The calls that are next to start. There are none while another waits for an answer.
    pub(super) fn next_group(&self) -> Option<Vec<usize>> {
        let group = self.run.queued.front();
        group.filter(|_| self.run.waiting.is_empty()).cloned()
    }

    pub(super) fn set_not_run(&mut self, call: usize) {
        self.set_result(call, ToolResult::error(NOT_RUN));
    }

    pub(super) fn set_running(&mut self, call: usize) {
        self.set_result(call, ToolResult::error(RUNNING));
    }

    pub(super) fn set_waiting(&mut self, waiting: Waiting) {
        let text = if waiting.is_mid_call {
            WAITING_MID_CALL
        } else {
            WAITING
        };
        self.set_result(waiting.call, ToolResult::error(text));
        self.run.waiting.push(waiting);
        self.run.waiting.sort_by_key(|it| it.call);
    }

    /// Sets the result of a call, which then is neither queued nor waiting.
    pub(super) fn set_result(&mut self, call: usize, result: ToolResult) {
        self.run.waiting.retain(|it| it.call != call);
        self.run.queued.retain_mut(|group| {
            group.retain(|it| *it != call);
            !group.is_empty()
        });
        if let Some(Message::Tool(results)) = self.conversation.messages_mut().last_mut()
            && let Some((_, slot)) = results.get_mut(call)
        {
            *slot = result;
        }
    }
}

impl RunState {
    /// Whether it can belong to these messages. A stored one that does not could run a call twice.
    pub(super) fn fits(&self, messages: &[Message]) -> bool {
        let Some(Message::Tool(results)) = messages.last() else {
            return false;
        };
        let waiting = self.waiting.iter().map(|it| it.call);
        let mut calls = Vec::from_iter(waiting.chain(self.queued.iter().flatten().copied()));
        calls.sort_unstable();
        self.first_message <= messages.len()
            && !self.waiting.is_empty()
            && self.queued.iter().all(|group| !group.is_empty())
            && calls.is_sorted_by(|a, b| a < b)
            && calls.iter().all(|call| *call < results.len())
    }
}
