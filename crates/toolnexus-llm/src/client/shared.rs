//! What the clones of a chat, its runs and its sub-agents share.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use toolnexus_core::{Bounded, Context, Error, ErrorKind, ToolSource};

use super::batch::PausedCalls;
use super::budget::{Budget, Spent};
use super::event::EventSender;
use super::exchange::Memory;
use super::inner_hooks::WithInnerHooks;
use super::resources::WithReader;
use super::state::State;
use super::{Conversation, ConversationStore, Settings, Usage};

pub(super) struct Shared {
    pub(super) settings: Arc<Settings>,
    source: Arc<dyn ToolSource>,
    /// Where the calls go: the same source, with the limit on results and the hooks for inner calls.
    pub(super) call_target: Arc<dyn ToolSource>,
    state: Mutex<State>,
    /// A run holds this lock while it is in progress, which is how a second, concurrent run is
    /// detected.
    paused: tokio::sync::Mutex<PausedCalls>,
    pub(super) events: EventSender,
    pub(super) memory: Mutex<Memory>,
    pub(super) store: Mutex<Option<Arc<dyn ConversationStore>>>,
    /// The revision that the store has. It is locked during a save, so that saves keep their order.
    saved: tokio::sync::Mutex<u64>,
    /// The chat that this one is a sub-agent of. It is weak, since that chat may hold our call.
    pub(super) parent: Weak<Self>,
}

impl Shared {
    pub(super) fn new(
        settings: Arc<Settings>,
        source: Arc<dyn ToolSource>,
        conversation: Conversation,
    ) -> Self {
        let source = match settings.reads_resources {
            true => {
                let recipient = settings.endpoint.recipient(&settings.model);
                let room = recipient.map_or(usize::MAX, |it| it.rules.max_tools.saturating_sub(1));
                Arc::new(WithReader { source, room })
            }
            false => source,
        };
        let mut call_target = Arc::clone(&source);
        if !settings.hooks.is_empty() {
            call_target = Arc::new(WithInnerHooks::new(call_target, &settings.hooks));
        }
        if let Some(bytes) = settings.max_result_bytes {
            call_target = Arc::new(Bounded::new(call_target).max_bytes(bytes));
        }
        Self {
            call_target,
            settings,
            source,
            state: Mutex::new(State::new(conversation)),
            paused: tokio::sync::Mutex::default(),
            events: EventSender::default(),
            memory: Mutex::default(),
            store: Mutex::default(),
            saved: tokio::sync::Mutex::default(),
            parent: Weak::new(),
        }
    }

    /// Returns the user's source, as this caller sees it.
    pub(super) fn source(&self, cx: &Context) -> Arc<dyn ToolSource> {
        let own = self.source.for_caller(cx);
        own.unwrap_or_else(|| Arc::clone(&self.source))
    }

    pub(super) fn lock_for_run(&self) -> Result<tokio::sync::MutexGuard<'_, PausedCalls>, Error> {
        self.paused.try_lock().map_err(|_| {
            let message = "this chat is in another run: finish or drop that first";
            Error::new(ErrorKind::InvalidStep, message)
        })
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.lock())
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        state.revision += 1;
        change(&mut state)
    }

    /// Makes a change, and waits until the store has it.
    ///
    /// The change waits for a save that is under way. That save shares the messages with this chat,
    /// and changing them meanwhile would copy them all.
    pub(super) async fn commit(&self, change: impl FnOnce(&mut State)) -> Result<(), Error> {
        let mut saved = self.saved.lock().await;
        self.update(change);
        self.save_locked(&mut saved).await.map(drop)
    }

    pub(super) async fn save(&self) -> Result<(), Error> {
        let mut saved = self.saved.lock().await;
        self.save_locked(&mut saved).await.map(drop)
    }

    /// Saves, and tells the store that the run has ended or paused.
    pub(super) async fn flush(&self) -> Result<(), Error> {
        let mut saved = self.saved.lock().await;
        match self.save_locked(&mut saved).await? {
            Some(store) => store.flush(&self.read(State::snapshot)).await,
            None => Ok(()),
        }
    }

    async fn save_locked(
        &self,
        saved: &mut u64,
    ) -> Result<Option<Arc<dyn ConversationStore>>, Error> {
        let store = self.store.lock().clone();
        if let Some(store) = &store
            && self.read(|it| it.revision) != *saved
        {
            let (revision, conversation) = self.read(|it| (it.revision, it.snapshot()));
            store.save(&conversation).await?;
            *saved = revision;
        }
        Ok(store)
    }

    /// The chats that this one works for, the nearest first.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = Arc<Self>> {
        std::iter::successors(self.parent.upgrade(), |chat| chat.parent.upgrade())
    }

    /// Whether the budgets of this run and of each that it works for pass a check.
    pub(super) fn may(&self, check: fn(&Budget, &Spent) -> bool) -> bool {
        let passes = |chat: &Self| chat.read(|it| check(&chat.settings.budget, &it.run.spent));
        passes(self) && self.ancestors().all(|chat| passes(&chat))
    }

    /// Counts something for this run, and for each that it works for.
    pub(super) fn count(&self, add: impl Fn(&mut Spent)) {
        self.update(|it| add(&mut it.run.spent));
        for chat in self.ancestors() {
            chat.update(|it| add(&mut it.run.spent));
        }
    }

    /// Counts tokens. `is_in_reply` says whether a reply of this conversation records them.
    pub(super) fn spend(&self, usage: Usage, is_in_reply: bool) {
        self.count(|spent| spent.usage += usage);
        let record = |state: &mut State| state.conversation.progress.other_usage += usage;
        if !is_in_reply {
            self.update(record);
        }
        self.ancestors().for_each(|chat| chat.update(record));
    }

    /// Whether a setting depends on counts of tokens, so that a provider's silence must not pass
    /// for zero.
    pub(super) fn needs_counts(&self) -> bool {
        let needs = |it: &Settings| it.budget.counts_tokens() || it.compaction.is_some();
        needs(&self.settings) || self.ancestors().any(|chat| needs(&chat.settings))
    }
}
