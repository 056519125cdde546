//! The progress and the questions of one call that wait to be sent to its client.

use std::collections::VecDeque;
use std::sync::Weak;

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolnexus_core::Progress;

use super::question::Question;

/// Past this many reports that a client has not taken, new ones are dropped.
const MAX_UNSENT_PROGRESS: usize = 256;
/// Past this many questions of one call that wait for their turn, new ones get no answer.
const MAX_QUESTIONS: usize = 1024;

/// Most calls send neither, so unlike a channel this allocates nothing until it is used.
#[derive(Default)]
pub(super) struct Outbox {
    progress: Mutex<VecDeque<Progress>>,
    questions: Mutex<VecDeque<Question>>,
    added: Notify,
}

pub(super) enum Outgoing {
    Progress(Progress),
    Question(Question),
}

impl Outbox {
    /// Adds a message, unless its queue is full or nobody is left to send it.
    pub(super) fn add(this: &Weak<Self>, message: Outgoing) {
        let Some(this) = this.upgrade() else { return };
        match message {
            Outgoing::Progress(it) => push(&this.progress, it, MAX_UNSENT_PROGRESS),
            Outgoing::Question(it) => push(&this.questions, it, MAX_QUESTIONS),
        }
        this.added.notify_one();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.progress.lock().is_empty() && self.questions.lock().is_empty()
    }

    pub(super) async fn until_not_empty(&self) {
        while self.is_empty() {
            self.added.notified().await;
        }
    }

    pub(super) fn take_progress(&self) -> Option<Progress> {
        self.progress.lock().pop_front()
    }

    /// Waits for the next message. Questions stay queued unless the client `can_be_asked` now.
    pub(super) async fn next(&self, can_be_asked: bool) -> Outgoing {
        loop {
            if let Some(progress) = self.take_progress() {
                return Outgoing::Progress(progress);
            }
            if can_be_asked && let Some(question) = self.questions.lock().pop_front() {
                return Outgoing::Question(question);
            }
            self.added.notified().await;
        }
    }
}

fn push<T>(queue: &Mutex<VecDeque<T>>, item: T, limit: usize) {
    let mut queue = queue.lock();
    if queue.len() < limit {
        queue.push_back(item);
    }
}
