//! Measures the context, and decides what to take out of it. Nothing here has an effect.
//!
//! Each change to the start of a request costs the provider's cache. So compaction comes seldom,
//! and then frees much.

use super::window;
use crate::client::estimate;
use crate::{Message, ModelRequest};

/// Compaction begins at this share of the limit, in percent.
const NEAR: u64 = 90;
/// Dropping results is enough if it brings the context down to this share.
const AFTER_DROPPING: u64 = 40;
/// The recent turns, which stay as they are, may take this share.
const RECENT: u64 = 15;
/// The share that a summary may take.
pub(super) const SUMMARY: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::client) enum Cause {
    NearLimit,
    /// The provider has refused the request as too long.
    Full,
    /// The host has asked for it.
    Asked,
}

/// The size of a request in tokens.
#[derive(Clone)]
pub(in crate::client) struct Sizes {
    /// The tools and the system prompt.
    fixed: u64,
    messages: Vec<u64>,
    /// What the provider counts for each token of our estimate.
    scale: f64,
}

pub(in crate::client) struct Plan {
    /// The index in the view of the first message that stays as it is.
    pub(super) cut: usize,
    /// Whether all before it is summarized. Otherwise only its results are dropped.
    pub(super) is_summary: bool,
    /// The size of the context that the plan is for.
    pub(super) limit: u64,
    pub(super) sizes: Sizes,
}

impl Sizes {
    /// Estimates each part, and corrects all that came before the last reply by the count in that
    /// reply. The counts in the first `stale` messages are from before a compaction.
    pub(in crate::client) fn of(request: &ModelRequest, stale: usize) -> Self {
        let mut sizes = Self {
            fixed: estimate::of_bytes(request.system().len()) + request.snapshot.tokens,
            messages: Vec::from_iter(request.messages().iter().map(estimate::of_message)),
            scale: 1.0,
        };
        let mut fresh = request.messages().iter().enumerate().skip(stale).rev();
        let counted = fresh.find_map(|(at, message)| match message {
            Message::Assistant(reply) if !reply.usage().is_estimate() => {
                Some((at, reply.usage().input_tokens())).filter(|(_, tokens)| *tokens > 0)
            }
            _ => None,
        });
        if let Some((at, tokens)) = counted {
            let estimated = sizes.fixed + sizes.messages[..at].iter().sum::<u64>();
            // Some servers count only what was not in their cache, so a low count is not believed.
            // The upper bound keeps an absurd count from overflowing the sums.
            let scale = (tokens as f64 / estimated.max(1) as f64).clamp(0.5, 1000.0);
            for size in sizes.messages[..at].iter_mut().chain([&mut sizes.fixed]) {
                *size = scaled(*size, scale);
            }
            sizes.scale = scale;
        }
        sizes
    }

    pub(in crate::client) fn total(&self) -> u64 {
        self.fixed + self.messages.iter().sum::<u64>()
    }

    /// The size of the same request with other messages.
    pub(super) fn total_of(&self, messages: &[Message]) -> u64 {
        self.fixed + scaled(messages.iter().map(estimate::of_message).sum(), self.scale)
    }
}

impl Plan {
    /// `task` gives the size of the prompts that a summary would leave, for a cut and a limit.
    pub(super) fn new(
        view: &[Message],
        sizes: &Sizes,
        limit: Option<u64>,
        cause: Cause,
        task: impl FnOnce(usize, u64) -> u64,
    ) -> Option<Self> {
        let (total, of_messages) = (sizes.total(), sizes.total() - sizes.fixed);
        let limit = match cause {
            Cause::NearLimit => limit.filter(|limit| total >= percent(*limit, NEAR))?,
            Cause::Full | Cause::Asked => limit.map_or(total, |limit| limit.min(total)),
        };
        let cut = first_recent(view, sizes, percent(limit.min(of_messages), RECENT));
        let cut = cut.unwrap_or(view.len());
        let plan = |cut, is_summary| Self {
            cut,
            is_summary,
            limit,
            sizes: sizes.clone(),
        };
        let left = scaled(task(cut, limit), sizes.scale) + percent(limit, SUMMARY);
        let by_summary = sizes.messages[..cut]
            .iter()
            .sum::<u64>()
            .saturating_sub(left);
        let has_old_turns = view[..cut].iter().any(is_reply);
        let summary = |least| {
            let is_worth_it = has_old_turns || view.len() > 1 && by_summary >= least;
            is_worth_it.then(|| plan(cut, true))
        };
        let by_dropping = |messages| scaled(droppable(messages), sizes.scale);
        let enough = total.saturating_sub(percent(limit, AFTER_DROPPING));
        // If half cannot be freed, less will do, provided that it makes the request short enough.
        let least = match cause {
            Cause::NearLimit if total <= limit => limit / 2,
            Cause::NearLimit => (total - limit).clamp(limit / 10, limit / 2),
            Cause::Full | Cause::Asked => limit / 10,
        };
        let least = least.max(1);
        let is_all_prompt = matches!(view.last(), Some(Message::User(_)))
            && sizes.messages.last() > Some(&percent(total, NEAR));

        if cause == Cause::Asked {
            summary((limit / 2).max(1))
        } else if by_dropping(&view[..cut]) >= enough.max(limit / 2).max(1) {
            Some(plan(cut, false))
        } else if by_summary >= least {
            summary(least)
        } else if cause == Cause::NearLimit || is_all_prompt {
            None
        } else if by_dropping(view) >= least {
            // The newest results are themselves too large. The model is told to ask for less.
            Some(plan(view.len(), false))
        } else {
            // Rather than leave the conversation stuck, give up the last turn too.
            summary(least).or_else(|| (view.len() > 1).then(|| plan(view.len(), true)))
        }
    }
}

/// Returns the index of the oldest reply from which on all fits into `room`, or else that of the
/// last reply. A cut before a reply never parts a call from its result.
fn first_recent(view: &[Message], sizes: &Sizes, room: u64) -> Option<usize> {
    let (mut size, mut first) = (0, None);
    for (at, message) in view.iter().enumerate().rev() {
        size += sizes.messages[at];
        if size > room && first.is_some() {
            break;
        } else if is_reply(message) {
            first = Some(at);
        }
    }
    first
}

fn droppable(messages: &[Message]) -> u64 {
    let results = messages.iter().flat_map(Message::results);
    results.map(|(_, result)| window::droppable(result)).sum()
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(_))
}

pub(super) fn percent(tokens: u64, percent: u64) -> u64 {
    tokens.saturating_mul(percent) / 100
}

fn scaled(tokens: u64, scale: f64) -> u64 {
    (tokens as f64 * scale).round() as u64
}
