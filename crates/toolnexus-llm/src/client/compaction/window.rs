//! What of a conversation the model gets.

use serde::{Deserialize, Serialize};
use toolnexus_core::{Content, ToolResult};

use crate::client::estimate;
use crate::{Conversation, Finish, Message, ToolCall};

const DROPPED: &str = "[This call has run. Its result is left out to make room. If the tool only \
    reads, call it again, and ask for less.]";
/// A result of up to this many tokens stays, since the note in its place would be about as long.
const SMALL_RESULT: u64 = 40;

/// The part of a conversation that the model gets. Its numbers are indices of messages. The default
/// is all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::client) struct Window {
    /// The message that follows the summary, or 0 if there is no summary.
    start: usize,
    #[serde(skip_serializing_if = "String::is_empty")]
    summary: String,
    /// The user's messages before `start` that the model still gets word for word.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    prompts: Vec<usize>,
    /// The results before this message are dropped.
    results_from: usize,
    /// How many messages there were when the window last moved.
    moved_at: usize,
}

impl Window {
    pub(in crate::client) fn is_whole(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it can belong to these messages. A stored one that does not could part a call from
    /// its result.
    pub(in crate::client) fn fits(&self, messages: &[Message]) -> bool {
        let is_prompt = |at: &usize| matches!(messages.get(*at), Some(Message::User(_)));
        !matches!(messages.get(self.start), Some(Message::Tool(_)))
            && self.prompts.iter().all(is_prompt)
            && self.start.max(self.results_from).max(self.moved_at) <= messages.len()
    }

    /// Returns the messages for the model. The number says how many of them were there before the
    /// window last moved, so that their usage no longer tells the size of the context.
    pub(in crate::client) fn view(&self, messages: &[Message]) -> (Vec<Message>, usize) {
        let rest = messages.iter().enumerate().skip(self.start);
        let rest = rest.map(|(at, message)| match message {
            Message::Tool(results) if at < self.results_from => {
                Message::Tool(results.iter().map(dropped).collect())
            }
            other => other.clone(),
        });
        let view = Vec::from_iter(self.head(messages).into_iter().chain(rest));
        let stale = view.len().saturating_sub(messages.len() - self.moved_at);
        (view, stale)
    }

    /// The task and the summary are one message, since some models need the roles to alternate.
    fn head(&self, messages: &[Message]) -> Option<Message> {
        if self.start == 0 {
            return None;
        }
        let prompts = self.prompts.iter().filter_map(|at| messages.get(*at));
        let mut content = Vec::from_iter(prompts.flat_map(Message::content).cloned());
        content.push(Content::text(format!(
            "[The turns so far are left out to make room. Above are the user's own words, and this \
             is your summary of the rest.]\n{}",
            self.summary
        )));
        Some(Message::User(content))
    }

    /// Returns the window without the results before `cut`, which is an index into the view.
    pub(super) fn without_results(&self, cut: usize, messages: &[Message]) -> Self {
        Self {
            results_from: self.index_of(cut).max(self.results_from),
            moved_at: messages.len(),
            ..self.clone()
        }
    }

    fn index_of(&self, in_view: usize) -> usize {
        self.start + in_view - usize::from(self.start > 0)
    }
}

/// Returns the window with a summary in place of all before `cut`, which is an index into the view.
/// `limit` is the size of the context in tokens.
pub(super) fn summarized(
    conversation: &Conversation,
    cut: usize,
    summary: String,
    limit: u64,
) -> Window {
    let window = &conversation.progress.window;
    Window {
        start: window.index_of(cut),
        summary,
        prompts: task(conversation, cut, limit),
        results_from: window.results_from,
        moved_at: conversation.messages().len(),
    }
}

pub(super) fn size_of_task(conversation: &Conversation, cut: usize, limit: u64) -> u64 {
    let prompts = task(conversation, cut, limit).into_iter();
    prompts
        .map(|at| estimate::of_message(&conversation.messages()[at]))
        .sum()
}

/// The user's messages before `cut` that stay word for word. The newest prompt does, whatever its
/// size. As far as they fit, so do the first prompt and all that the model has not finished answering.
fn task(conversation: &Conversation, cut: usize, limit: u64) -> Vec<usize> {
    let (messages, progress) = (conversation.messages(), &conversation.progress);
    let start = progress.window.index_of(cut);
    let is_users = |at: &usize| matches!(messages[*at], Message::User(_));
    let is_answer = |message: &Message| {
        matches!(message, Message::Assistant(reply)
            if reply.calls().is_empty() && *reply.finish() == Finish::Complete && !reply.is_blank())
    };
    let newest = (0..messages.len()).rfind(|at| is_users(at) && !progress.mid_run.contains(at));
    let answered = messages[..start].iter().rposition(is_answer).unwrap_or(0);
    let open = (answered.min(newest.unwrap_or(start))..start).filter(is_users);
    let (mut kept, mut room) = (Vec::from_iter(newest.filter(|at| *at < start)), limit / 8);
    for at in (0..start).find(is_users).into_iter().chain(open.rev()) {
        let size = estimate::of_message(&messages[at]);
        if room > 0 && size <= room.max(SMALL_RESULT) && !kept.contains(&at) {
            room = room.saturating_sub(size);
            kept.push(at);
        }
    }
    kept.sort_unstable();
    kept
}

/// How many tokens dropping this result frees.
pub(super) fn droppable(result: &ToolResult) -> u64 {
    estimate::of_result(result).saturating_sub(SMALL_RESULT)
}

fn dropped((call, result): &(ToolCall, ToolResult)) -> (ToolCall, ToolResult) {
    if droppable(result) == 0 {
        return (call.clone(), result.clone());
    }
    // A tool that the call has loaded stays where the provider was given it.
    let note = ToolResult::text(DROPPED).with_loaded_tools(result.loaded_tools());
    (call.clone(), note.with_error(result.is_error()))
}
