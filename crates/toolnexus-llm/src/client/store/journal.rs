//! The journal of a conversation file: one line of JSON for each change since the file was written.
//! This module only reads and writes its text.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use toolnexus_core::ToolResult;

use crate::client::conversation::Progress;
use crate::fit::Digest;
use crate::{Conversation, Message};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Line<'a> {
    /// The lines that follow are changes to the file that has this digest.
    File(String),
    Change(Box<Change<'a>>),
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Change<'a> {
    /// New results in the message that was the last, each with the index of its call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<(usize, Cow<'a, ToolResult>)>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    messages: Cow<'a, [Message]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<Cow<'a, Progress>>,
}

/// As much of a saved conversation as it takes to tell what has changed since.
pub(super) struct Saved {
    lineage: u64,
    count: usize,
    last_results: Vec<ToolResult>,
    progress: Progress,
}

impl Saved {
    pub(super) fn of(conversation: &Conversation) -> Self {
        let last = conversation.messages().last().into_iter();
        let results = last.flat_map(Message::results);
        Self {
            lineage: conversation.lineage(),
            count: conversation.messages().len(),
            last_results: results.map(|(_, result)| result.clone()).collect(),
            progress: conversation.progress.clone(),
        }
    }

    /// Returns the line that brings the saved conversation up to `now`, which is empty if nothing
    /// has changed. It is `None` if `now` is not a later state of the same chat.
    pub(super) fn line_for(&self, now: &Conversation) -> Option<Vec<u8>> {
        let is_same_chat = self.lineage != 0 && self.lineage == now.lineage();
        let parts = now.messages().split_at_checked(self.count);
        let (old, new) = parts.filter(|_| is_same_chat)?;
        let results = old.last().into_iter().flat_map(Message::results);
        let results = results.zip(&self.last_results).enumerate();
        let changed = results.filter(|(_, ((_, now), then))| now != *then);
        let change = Change {
            results: Vec::from_iter(changed.map(|(at, ((_, now), _))| (at, Cow::Borrowed(now)))),
            messages: new.into(),
            progress: (now.progress != self.progress).then_some(Cow::Borrowed(&now.progress)),
        };
        Some(match change == Change::default() {
            true => Vec::new(),
            false => encode(&Line::Change(Box::new(change))),
        })
    }
}

/// Returns the line that names a file by its text.
pub(super) fn line_of_file(text: &str) -> Vec<u8> {
    encode(&Line::File(Digest::of(text).hex()))
}

/// Applies a journal to the conversation from the file with this text.
pub(super) fn replay(
    journal: &[u8],
    text: &str,
    conversation: Conversation,
) -> Result<Conversation, String> {
    // A last line without its end is from a save that never returned.
    let lines = journal.split_inclusive(|byte| *byte == b'\n');
    let lines = Vec::from_iter(lines.filter(|line| line.ends_with(b"\n")));
    let own = line_of_file(text);
    let Some(start) = lines.iter().rposition(|line| *line == own) else {
        return match lines.is_empty() {
            true => Ok(conversation),
            false => Err("the file has been changed since its journal was begun".to_owned()),
        };
    };
    let (mut messages, mut progress) = conversation.into_parts();
    for (at, line) in lines.iter().enumerate().skip(start) {
        let line = serde_json::from_slice(line);
        let line = line.map_err(|why| format!("line {} is damaged: {why}", at + 1))?;
        // Any other file that a line names was never written.
        let Line::Change(change) = line else { continue };
        for (index, result) in change.results {
            if let Some(Message::Tool(results)) = messages.last_mut()
                && let Some((_, slot)) = results.get_mut(index)
            {
                *slot = result.into_owned();
            }
        }
        messages.extend(change.messages.into_owned());
        progress = change.progress.map_or(progress, Cow::into_owned);
    }
    Conversation::from_parts(messages, progress).map_err(|why| why.to_string())
}

fn encode(line: &Line<'_>) -> Vec<u8> {
    // These types have only strings as keys, and so always serialize.
    let mut bytes = serde_json::to_vec(line).unwrap_or_default();
    bytes.push(b'\n');
    bytes
}
