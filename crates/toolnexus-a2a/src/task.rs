//! What is known of a remote task, as its updates come in. No I/O.

use std::collections::HashMap;

use serde_json::Value;
use toolnexus_core::{Content, ToolResult};

use crate::part::{self, Part};
use crate::protocol::{Artifact, Change, Message, State, Status, Update};

#[derive(Default)]
pub(crate) struct Task {
    pub(crate) id: Option<String>,
    pub(crate) context_id: Option<String>,
    status: Status,
    /// The status whose question we have answered. The task may go on reporting it for a moment.
    answered: Option<Status>,
    artifacts: Vec<Artifact>,
    /// The index in `artifacts` of each artifact, by its id.
    artifact_indexes: HashMap<String, usize>,
    /// What the agent has said since our last message. For some agents, this is the answer.
    messages: Vec<Message>,
}

impl Task {
    /// Applies an update, and returns whether it changed anything.
    pub(crate) fn apply(&mut self, update: Update) -> bool {
        let change = match update {
            Update::Message(message) => {
                self.context_id = self.context_id.take().or(message.context_id.clone());
                self.messages
                    .extend((!message.is_ours()).then_some(message));
                return true;
            }
            Update::Status(change) => {
                self.answered = None;
                change
            }
            Update::Task(change) | Update::Artifact(change) => change,
        };
        let Change {
            id,
            task_id,
            context_id,
            status,
            artifacts,
            artifact,
            append,
            history,
        } = change;
        self.id = self.id.take().or(task_id).or(id);
        self.context_id = self.context_id.take().or(context_id);
        let since_ours = history.rsplit(Message::is_ours).next().unwrap_or_default();
        if since_ours.len() > self.messages.len() {
            self.messages = since_ours.to_vec();
        }
        let mut is_changed = status.is_some_and(|status| self.set_status(status));
        for artifact in artifacts.into_iter().chain(artifact) {
            is_changed |= self.store_artifact(artifact, append);
        }
        is_changed
    }

    fn set_status(&mut self, status: Status) -> bool {
        // A status without a message may still be the answered one, because the Python SDK moves
        // the question into the history when the answer arrives.
        let is_stale = |old: &Status| {
            (old.state, &old.timestamp) == (status.state, &status.timestamp)
                && (status.message.is_none() || status.message == old.message)
        };
        if self.answered.as_ref().is_some_and(is_stale) {
            return false;
        }
        // A new timestamp alone does not count as a change, or a task that is stuck would never
        // time out.
        let is_changed =
            (self.status.state, &self.status.message) != (status.state, &status.message);
        if status.message.as_ref() != self.messages.last() {
            self.messages
                .extend(status.message.clone().filter(|message| !message.is_ours()));
        }
        (self.status, self.answered) = (status, None);
        is_changed
    }

    fn store_artifact(&mut self, artifact: Artifact, append: bool) -> bool {
        let index = *self
            .artifact_indexes
            .entry(artifact.artifact_id.clone())
            .or_insert(self.artifacts.len());
        match self.artifacts.get_mut(index) {
            Some(known) if append => known.parts.extend(artifact.parts),
            Some(known) if *known == artifact || artifact.parts.is_empty() => return false,
            Some(known) => *known = artifact,
            None => self.artifacts.push(artifact),
        }
        true
    }

    /// Records that the task's question has been answered, so that it counts as working again.
    pub(crate) fn resume(&mut self) {
        self.answered = Some(std::mem::take(&mut self.status));
        self.messages.clear();
    }

    /// Returns whether we have answered a question and the agent has not yet acted on the answer.
    pub(crate) fn has_pending_answer(&self) -> bool {
        self.answered.is_some()
    }

    /// Marks the call as completed if the agent has replied with messages and no task. Returns
    /// whether it did.
    pub(crate) fn complete_if_direct(&mut self) -> bool {
        let is_direct = self.id.is_none() && !self.messages.is_empty();
        if is_direct {
            self.status.state = State::Completed;
        }
        is_direct
    }

    pub(crate) fn has_artifacts(&self) -> bool {
        !self.artifacts.is_empty()
    }

    pub(crate) fn state(&self) -> State {
        self.status.state
    }

    /// Returns the message of the task's status, as text to show to a person.
    pub(crate) fn status_text(&self) -> String {
        part::display_text(self.status_parts().unwrap_or_default())
    }

    fn status_parts(&self) -> Option<&[Part]> {
        Some(&*self.status.message.as_ref()?.parts).filter(|parts| !parts.is_empty())
    }

    pub(crate) fn result(&self, agent: &str) -> ToolResult {
        let failure = match self.state() {
            State::Completed => None,
            State::Rejected => Some("rejected the task"),
            State::Cancelled => Some("cancelled the task"),
            // Say that no reason was given, so that the agent's earlier messages are not mistaken
            // for one.
            State::Failed if self.status_parts().is_none() => {
                Some("failed at the task, and its status gives no reason")
            }
            State::Failed => Some("failed at the task"),
            _ => Some("had not finished when the call was stopped"),
        };
        let made: Vec<&[Part]> = self
            .artifacts
            .iter()
            .map(|artifact| &*artifact.parts)
            .collect();
        let said: Vec<&[Part]> = match self.status_parts() {
            Some(parts) => vec![parts],
            None if made.is_empty() => self
                .messages
                .iter()
                .map(|message| &*message.parts)
                .collect(),
            None => Vec::new(),
        };
        let mut content: Vec<Content> = made.iter().flat_map(|parts| part::joined(parts)).collect();
        let mut words: Vec<Content> = said
            .iter()
            .flat_map(|parts| part::separate(parts))
            .collect();
        if words == content {
            words.clear();
        }
        match failure {
            Some(failure) => drop(
                content.splice(
                    ..0,
                    [Content::text(format!("{agent} {failure}."))]
                        .into_iter()
                        .chain(words),
                ),
            ),
            None => content.extend(words),
        }
        if content.is_empty() {
            content.push(Content::text(format!(
                "{agent} completed the task, and said nothing."
            )));
        }
        // A model sees only the content, and needs the context id to continue the conversation.
        content.extend(
            self.context_id
                .iter()
                .map(|id| Content::text(format!("[contextId: {id}]"))),
        );

        let mut result = ToolResult::new(content).with_error(failure.is_some());
        let data: Vec<&Value> = made
            .iter()
            .chain(&said)
            .flat_map(|parts| *parts)
            .filter_map(|part| part.data.as_ref())
            .collect();
        if let [only @ Value::Object(_)] = data[..] {
            result = result.with_structured_content(only.clone());
        }
        for (key, id) in [("contextId", &self.context_id), ("taskId", &self.id)] {
            result = id
                .iter()
                .fold(result, |result, id| result.with_metadata(key, id.as_str()));
        }
        result
    }
}
