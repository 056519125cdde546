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
    /// The question that we have answered. For a moment, the task may still show it.
    answered: Option<Status>,
    artifacts: Vec<Artifact>,
    /// The place of each artifact, by its id.
    places: HashMap<String, usize>,
    /// What the agent has said since our last message. For some agents, this is the answer.
    remarks: Vec<Message>,
}

impl Task {
    /// Takes an update in, and tells whether it was news.
    pub(crate) fn apply(&mut self, update: Update) -> bool {
        let change = match update {
            Update::Message(message) => {
                self.context_id = self.context_id.take().or(message.context_id.clone());
                self.remarks.extend((!message.is_ours()).then_some(message));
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
        if since_ours.len() > self.remarks.len() {
            self.remarks = since_ours.to_vec();
        }
        let mut is_news = status.is_some_and(|status| self.note(status));
        for artifact in artifacts.into_iter().chain(artifact) {
            is_news |= self.keep(artifact, append);
        }
        is_news
    }

    fn note(&mut self, status: Status) -> bool {
        // The Python SDK moves the question into the history as the answer arrives.
        let is_stale = |old: &Status| {
            (old.state, &old.timestamp) == (status.state, &status.timestamp)
                && (status.message.is_none() || status.message == old.message)
        };
        if self.answered.as_ref().is_some_and(is_stale) {
            return false;
        }
        // A new timestamp alone is no news, or a task that is stuck would never time out.
        let is_news = (self.status.state, &self.status.message) != (status.state, &status.message);
        if status.message.as_ref() != self.remarks.last() {
            self.remarks
                .extend(status.message.clone().filter(|message| !message.is_ours()));
        }
        (self.status, self.answered) = (status, None);
        is_news
    }

    fn keep(&mut self, artifact: Artifact, append: bool) -> bool {
        let place = *self
            .places
            .entry(artifact.artifact_id.clone())
            .or_insert(self.artifacts.len());
        match self.artifacts.get_mut(place) {
            Some(known) if append => known.parts.extend(artifact.parts),
            Some(known) if *known == artifact || artifact.parts.is_empty() => return false,
            Some(known) => *known = artifact,
            None => self.artifacts.push(artifact),
        }
        true
    }

    /// Its question has an answer, so it counts as working again.
    pub(crate) fn resume(&mut self) {
        self.answered = Some(std::mem::take(&mut self.status));
        self.remarks.clear();
    }

    /// Whether its question has an answer that it has not acted on.
    pub(crate) fn still_waits(&self) -> bool {
        self.answered.is_some()
    }

    /// Ends a call that the agent has answered with messages and no task. Tells whether it was one.
    pub(crate) fn complete_if_direct(&mut self) -> bool {
        let is_direct = self.id.is_none() && !self.remarks.is_empty();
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

    /// The message of its status, for a person.
    pub(crate) fn words(&self) -> String {
        part::words(self.last_word().unwrap_or_default())
    }

    fn last_word(&self) -> Option<&[Part]> {
        Some(&*self.status.message.as_ref()?.parts).filter(|parts| !parts.is_empty())
    }

    pub(crate) fn result(&self, agent: &str) -> ToolResult {
        let failure = match self.state() {
            State::Completed => None,
            State::Rejected => Some("rejected the task"),
            State::Cancelled => Some("cancelled the task"),
            // What it said while it worked is no reason.
            State::Failed if self.last_word().is_none() => {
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
        let said: Vec<&[Part]> = match self.last_word() {
            Some(parts) => vec![parts],
            None if made.is_empty() => self.remarks.iter().map(|remark| &*remark.parts).collect(),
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
        // A model sees only the content, and needs this to go on with the conversation.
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
