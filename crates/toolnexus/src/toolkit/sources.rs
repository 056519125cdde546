//! Sources that come, go and change while the toolkit runs.

use std::sync::Arc;

use futures_util::future::join_all;
use toolnexus_core::{
    CancellationToken, Error, ErrorKind, Notice, NoticeKind, Origin, Override, SourceId, Tool,
    ToolSource,
};

use super::member::Member;
use super::task::OwnedTask;
use super::{Owner, Toolkit};
use crate::wiring::Kind;

impl Toolkit {
    /// Adds a source, and waits until it has loaded or failed. A name that is in use keeps its tool.
    ///
    /// # Errors
    ///
    /// If its id is taken, or the toolkit is closed.
    pub async fn add_source(&self, source: impl ToolSource + 'static) -> Result<(), Error> {
        let member = Arc::new(Member::new(source, Kind::Custom));
        {
            let _turn = self.owner.turn().await?;
            if self.source_ids().contains(member.id()) {
                return Err(Error::invalid_config(format!(
                    "there is a source `{}` already",
                    member.id()
                )));
            }
            self.shared()
                .roster
                .change_members(|members| members.push(Arc::clone(&member)));
            self.owner.follow(&member, CancellationToken::new());
        }
        member.loaded().await;
        Ok(())
    }

    /// Takes a source out and closes it, which may cut its calls in flight. Tells whether it was there.
    pub async fn remove_source(&self, id: &str) -> Result<bool, Error> {
        let _turn = self.owner.turn().await?;
        let is_it = |member: &mut Arc<Member>| member.id().as_str() == id;
        let removed: Vec<_> = self
            .shared()
            .roster
            .change_members(|members| members.extract_if(.., is_it).collect());
        self.owner.dismiss(&removed).await?;
        Ok(!removed.is_empty())
    }

    /// Puts a tool in place of the one with its name. It keeps that one's place and source, also
    /// when the source lists its tools again.
    pub fn replace(&self, tool: impl Tool + 'static) -> Result<(), Error> {
        let (name, snapshot) = (tool.spec().name(), self.shared().roster.snapshot());
        let old = snapshot
            .get(name)
            .ok_or_else(|| Error::unknown_tool(name, &self.tools()))?;
        let origin = Origin::new(SourceId::clone(&old.source), name);
        self.shared().roster.replace(Arc::new(
            Override::new(tool).map_spec(|spec| spec.with_origin(origin)),
        ));
        Ok(())
    }

    /// Reads the scope files, configs, skills, OpenAPI documents and scripts again. Only a server
    /// whose entry has changed restarts, and it joins when it has connected. An agent is fetched again
    /// if its entry has changed, or if it had failed.
    ///
    /// # Errors
    ///
    /// For a config that has become missing or broken. The sources then stay as they are. A broken
    /// scope file keeps its last good state, and is in the [report](Self::report).
    pub async fn reload(&self) -> Result<(), Error> {
        self.shared().board.read_files().await;
        self.owner.rewire().await
    }

    /// The source with this id, as the type that it has.
    ///
    /// An MCP server is an `McpSource`, which can sign in. `skills` is a `SkillsSource`, which has
    /// the inventory, and `scripts` a `ScriptRegistry`.
    pub fn source<S: ToolSource + 'static>(&self, id: &str) -> Option<Arc<S>> {
        let member = self
            .shared()
            .roster
            .members()
            .into_iter()
            .find(|member| member.id().as_str() == id)?;
        Arc::clone(&member.concrete).downcast().ok()
    }

    pub(super) fn source_ids(&self) -> Vec<SourceId> {
        self.shared()
            .roster
            .members()
            .iter()
            .map(|member| member.id().clone())
            .collect()
    }
}

impl Owner {
    /// One change of the sources at a time, and none after the close.
    async fn turn(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Error> {
        let turn = self.turn.lock().await;
        match self.shared.roster.closed.is_cancelled() {
            true => Err(Error::new(ErrorKind::Closed, "the toolkit is closed")),
            false => Ok(turn),
        }
    }

    pub(super) fn follow(&self, member: &Arc<Member>, cancel_signal: CancellationToken) {
        let (shared, followed) = (Arc::clone(&self.shared), Arc::clone(member));
        let task = OwnedTask::spawn(async move {
            followed
                .dismissed
                .run_until_cancelled(shared.roster.follow(&followed, &cancel_signal))
                .await;
        });
        self.followers.lock().push((Arc::clone(member), task));
    }

    /// The first error is given, and every member is closed all the same.
    pub(super) async fn dismiss(&self, members: &[Arc<Member>]) -> Result<(), Error> {
        let closed = join_all(members.iter().map(|member| member.close())).await;
        self.followers
            .lock()
            .retain(|(member, _)| !member.dismissed.is_cancelled());
        closed.into_iter().collect()
    }

    /// Wires the sources anew, and keeps each whose version is the same.
    pub(super) async fn rewire(&self) -> Result<(), Error> {
        let _turn = self.turn().await?;
        let wired = self.wiring.wire().await.inspect_err(|error| {
            let message = format!("the sources stay as they were: {error:#}");
            tracing::warn!("{message}");
            *self.notices.lock() = vec![Notice::new(NoticeKind::Skipped, message)];
        })?;
        *self.notices.lock() = wired.notices;

        let roster = &self.shared.roster;
        let (own, mut old): (Vec<_>, Vec<_>) = roster
            .members()
            .into_iter()
            .partition(|member| matches!(member.kind, Kind::Custom | Kind::Extra));
        let (mut next, mut new) = (own, Vec::new());
        for member in wired.members.into_iter().map(Arc::new) {
            let is_same = |old: &Arc<Member>| {
                old.id() == member.id()
                    && old.version.is_some()
                    && old.version == member.version
                    && !old.is_stuck()
            };
            match old.iter().position(is_same) {
                Some(index) => next.push(old.swap_remove(index)),
                None => {
                    next.push(Arc::clone(&member));
                    new.push(member);
                }
            }
        }
        // What loads quickly does so before it takes over, so that its tools are never missing.
        let (servers, quick): (Vec<_>, Vec<_>) =
            new.iter().partition(|member| member.kind == Kind::Server);
        quick
            .iter()
            .for_each(|member| self.follow(member, CancellationToken::new()));
        roster
            .closed
            .run_until_cancelled(join_all(quick.iter().map(|member| member.loaded())))
            .await;
        roster.change_members(|members| *members = next);
        // A server may hold a port or a lock that its successor needs.
        let closed = self.dismiss(&old).await;
        servers
            .iter()
            .for_each(|member| self.follow(member, CancellationToken::new()));
        closed
    }
}
