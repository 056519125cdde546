//! The members of a toolkit, and their merged list as it changes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{CancellationToken, ChangeNotifier, Error, ErrorKind, Guards, SourceId, Tool};

use super::member::Member;
use super::merge::{List, Snapshot};
use crate::wiring::Kind;

pub(super) struct Roster {
    pub(super) changes: ChangeNotifier,
    pub(super) closed: CancellationToken,
    pub(super) guards: Guards,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In order of precedence.
    members: Vec<Arc<Member>>,
    replacements: HashMap<String, Arc<dyn Tool>>,
    /// It is merged when somebody looks, so a name counts as in use only once it has been seen.
    seen: Arc<Snapshot>,
    is_stale: bool,
}

impl State {
    fn merge(&self) -> Arc<Snapshot> {
        let list = |member: &Arc<Member>| List {
            source: member.id().clone(),
            tools: member.tools(),
        };
        match self.is_stale {
            true => Arc::new(self.seen.next(
                &self.members.iter().map(list).collect::<Vec<_>>(),
                &self.replacements,
            )),
            false => Arc::clone(&self.seen),
        }
    }
}

impl Roster {
    pub(super) fn new(guards: Guards, changes: ChangeNotifier) -> Self {
        Self {
            changes,
            closed: CancellationToken::new(),
            guards,
            state: Mutex::default(),
        }
    }

    pub(super) fn members(&self) -> Vec<Arc<Member>> {
        self.state.lock().members.clone()
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        let mut state = self.state.lock();
        (state.seen, state.is_stale) = (state.merge(), false);
        Arc::clone(&state.seen)
    }

    /// The list as it would be. This is not looking: it puts no name in use.
    pub(super) fn preview(&self) -> Arc<Snapshot> {
        self.state.lock().merge()
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        state.is_stale = true;
        drop(state);
        self.changes.notify();
        outcome
    }

    pub(super) fn change_members<T>(&self, change: impl FnOnce(&mut Vec<Arc<Member>>) -> T) -> T {
        self.change(|state| {
            let outcome = change(&mut state.members);
            let is_there =
                |source: &SourceId| state.members.iter().any(|member| member.id() == source);
            state.replacements.retain(|_, tool| {
                tool.spec()
                    .origin()
                    .is_some_and(|origin| is_there(origin.source()))
            });
            state.members.sort_by_key(|member| member.kind);
            outcome
        })
    }

    pub(super) fn replace(&self, tool: Arc<dyn Tool>) {
        let (name, tool) = (tool.spec().name().to_owned(), self.guards.wrap(tool));
        self.change(|state| state.replacements.insert(name, tool));
    }

    /// Under the lock, so that whoever learns of the load also gets its tools.
    fn keep(&self, member: &Member, listed: Result<Vec<Arc<dyn Tool>>, String>) {
        self.change(|_| member.keep(listed, &self.guards));
    }

    /// Loads a member, and loads it again on each of its changes.
    pub(super) async fn follow(&self, member: &Member, cancel_signal: &CancellationToken) {
        let changes = member.source.changes();
        let Some(listed) = cancel_signal.run_until_cancelled(member.list()).await else {
            self.keep(member, Err("its loading was cancelled".to_owned()));
            return drop(member.source.close().await);
        };
        self.keep(member, listed);
        let Some(mut changes) = changes else { return };
        while changes.changed().await {
            self.keep(member, member.list().await);
        }
    }

    /// Gives a member its chance to bring a tool. An error is why it cannot.
    pub(super) async fn ask(&self, member: Arc<Member>, name: &str) -> Result<(), Error> {
        if member.kind != Kind::Server {
            member.loaded().await;
        }
        if !member.kind.explains_absence() {
            return Ok(());
        }
        match member.source.resolve(name).await {
            Ok(_) => self.keep(&member, member.list().await),
            Err(error) if error.kind() == ErrorKind::UnknownTool => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
