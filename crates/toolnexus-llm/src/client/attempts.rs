//! Follows the attempts at one reply: what the host has been shown, and what they have cost.
//!
//! A provider bills an attempt that breaks off, but reports usage only at the end. So the cost of
//! such an attempt is an estimate.

use std::time::Duration;

use parking_lot::Mutex;
use toolnexus_core::Error;

use super::event::EventSender;
use super::{Event, Reply, Usage, estimate};

pub(super) struct Attempts {
    pub(super) events: EventSender,
    /// The estimated size of the request, in tokens.
    pub(super) input: u64,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// The text that the host has had since it was last told to discard it.
    text: String,
    /// The bytes that the attempt under way has streamed. It is `None` between attempts.
    streamed: Option<usize>,
    /// The usage of the attempts that succeeded. A reply that comes in pieces has several.
    of_reply: Usage,
    wasted: Usage,
    /// The part of `wasted` that no event has told of.
    unreported: Usage,
}

impl Attempts {
    pub(super) fn new(events: EventSender, input: u64) -> Self {
        let tally = Mutex::default();
        Self {
            events,
            input,
            tally,
        }
    }

    pub(super) fn begin(&self) {
        self.tally.lock().streamed = Some(0);
    }

    /// Sends a piece of text or reasoning, unless it is empty.
    pub(super) fn show(&self, event: Event) {
        if let Event::Text(piece) | Event::Reasoning(piece) = &event {
            if piece.is_empty() {
                return;
            }
            let mut tally = self.tally.lock();
            tally.streamed = tally.streamed.map(|bytes| bytes + piece.len());
            if matches!(event, Event::Text(_)) {
                tally.text.push_str(piece);
            }
        }
        self.events.send(|| event);
    }

    /// Sends the reasoning and the text of a reply that was not streamed.
    pub(super) fn show_reply(&self, reply: &Reply) {
        if self.events.is_connected() {
            self.show(Event::Reasoning(reply.reasoning().to_owned()));
            self.show(Event::Text(reply.text().to_owned()));
        }
    }

    pub(super) fn succeeded(&self, usage: Usage) {
        let mut tally = self.tally.lock();
        tally.streamed = None;
        tally.of_reply += usage;
    }

    /// `is_billed` says whether the model may have begun its work.
    pub(super) fn failed(&self, is_billed: bool) {
        let mut tally = self.tally.lock();
        if let Some(bytes) = tally.streamed.take().filter(|it| is_billed || *it > 0) {
            let usage = self.estimate(bytes);
            tally.wasted += usage;
            tally.unreported += usage;
        }
    }

    /// Tells the host to discard all of this turn.
    pub(super) fn retry(&self, error: Error, wait: Duration) {
        let mut tally = self.tally.lock();
        let usage = std::mem::take(&mut tally.unreported);
        tally.text.clear();
        self.events.send(|| Event::Retry { error, wait, usage });
    }

    /// Returns the text that the host has had, and the usage of that reply so far.
    pub(super) fn cancel(&self) -> (String, Usage) {
        let mut tally = self.tally.lock();
        let mut usage = tally.of_reply;
        usage += (tally.streamed).map_or_else(Usage::default, |bytes| self.estimate(bytes));
        (std::mem::take(&mut tally.text), usage)
    }

    pub(super) fn of_reply(&self) -> Usage {
        self.tally.lock().of_reply
    }

    pub(super) fn wasted(&self) -> Usage {
        self.tally.lock().wasted
    }

    /// What a call that has failed has cost since the last event.
    pub(super) fn unreported(&self) -> Usage {
        let tally = self.tally.lock();
        let mut usage = tally.unreported;
        usage += tally.of_reply;
        usage
    }

    fn estimate(&self, bytes: usize) -> Usage {
        Usage::estimate(self.input, estimate::of_bytes(bytes))
    }
}
