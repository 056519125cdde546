//! The members of a toolkit, and their merged list as it changes.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use toolnexus_core::{
    CancellationToken, ChangeNotifier, Error, ErrorKind, Guards, Notice, NoticeKind, Report, Tool,
};

use super::member::{Kind, Member};
use super::merge::Snapshot;

pub(super) struct Roster {
    pub(super) members: Vec<Member>,
    pub(super) changes: ChangeNotifier,
    pub(super) closed: CancellationToken,
    guards: Guards,
    disabled: HashSet<String>,
    /// It is merged when somebody looks, so a name counts as in use only once it has been seen.
    seen: Mutex<Arc<Snapshot>>,
    is_stale: AtomicBool,
}

impl Roster {
    pub(super) fn new(members: Vec<Member>, guards: Guards, disabled: HashSet<String>) -> Self {
        Self {
            members,
            changes: ChangeNotifier::new(),
            closed: CancellationToken::new(),
            guards,
            disabled,
            seen: Mutex::default(),
            is_stale: AtomicBool::new(true),
        }
    }

    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        let mut seen = self.seen.lock();
        if self.is_stale.swap(false, Ordering::AcqRel) {
            *seen = Arc::new(self.merge(&seen));
        }
        Arc::clone(&seen)
    }

    fn merge(&self, last: &Snapshot) -> Snapshot {
        let lists: Vec<_> = self.members.iter().map(Member::tools).collect();
        last.next(&lists, &self.disabled)
    }

    fn keep(&self, member: &Member, listed: Result<Vec<Arc<dyn Tool>>, String>) {
        // Under the lock, so that whoever learns of the load also gets its tools.
        let seen = self.seen.lock();
        self.is_stale.store(true, Ordering::Release);
        member.keep(listed, &self.guards);
        drop(seen);
        self.changes.notify();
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

    pub(super) async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        if let Some(outcome) = self.look_up(name) {
            return outcome;
        }
        // It may belong to a source that is still loading, or to a server that is down.
        let mut answers: FuturesUnordered<_> = self
            .members
            .iter()
            .map(|member| self.ask(member, name))
            .collect();
        let mut failure = None;
        while let Some(answer) = answers.next().await {
            failure = failure.or(answer.err());
            if let Some(outcome) = self.look_up(name) {
                return outcome;
            }
        }
        Err(failure.unwrap_or_else(|| self.unknown(name)))
    }

    fn look_up(&self, name: &str) -> Option<Result<Arc<dyn Tool>, Error>> {
        if self.closed.is_cancelled() {
            return Some(Err(Error::new(ErrorKind::Closed, "the toolkit is closed")));
        }
        let snapshot = self.snapshot();
        let disabled = || {
            Error::new(
                ErrorKind::Disabled,
                format!("the tool `{name}` is disabled. Use another."),
            )
        };
        snapshot
            .get(name)
            .map(Ok)
            .or_else(|| snapshot.disabled.contains(name).then(|| Err(disabled())))
    }

    /// Gives a member its chance to bring the tool. An error is why it cannot.
    async fn ask(&self, member: &Member, name: &str) -> Result<(), Error> {
        if member.kind != Kind::Server {
            self.closed.run_until_cancelled(member.loaded()).await;
            return Ok(());
        }
        match member.source.resolve(name).await {
            Ok(_) => self.keep(member, member.list().await),
            Err(error) if error.kind() == ErrorKind::UnknownTool => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn unknown(&self, name: &str) -> Error {
        let unknown = Error::unknown_tool(name, &self.snapshot().tools);
        let failed = self.members.iter().filter(|member| {
            member.tools().is_empty() && member.report().status().cause().is_some()
        });
        let failed: Vec<&str> = failed.map(|member| member.source.id().as_str()).collect();
        match failed.is_empty() {
            true => unknown,
            false => Error::new(
                unknown.kind(),
                format!("{unknown} Not loaded: {}.", failed.join(", ")),
            ),
        }
    }

    /// Reporting is not looking: it puts no name in use.
    pub(super) fn reports(&self) -> Vec<Report> {
        let merged = self.merge(&self.seen.lock());
        let report = |(index, member): (usize, &Member)| {
            let losers = merged
                .losers
                .iter()
                .filter(|loser| loser.list == index)
                .map(|loser| {
                    let winner = self.members[loser.lost_to].source.id();
                    let message = format!(
                        "`{}` is left out: {winner} has a tool of that name",
                        loser.name
                    );
                    Notice::new(NoticeKind::Shadowed, message)
                });
            member
                .report()
                .with_tool_count(merged.count(index))
                .with_notices(losers)
        };
        self.members.iter().enumerate().map(report).collect()
    }
}
