//! What a caller's roles hide from it, beyond the tools themselves.

use std::sync::{Arc, Weak};

use toolnexus_core::{
    Changes, Context, Error, Notice, Report, SourceId, Status, Tool, ToolSource, ToolSpec,
};
use toolnexus_io::per_caller::ExistingOnly;

use super::follow::RunningSource;
use super::hidden_names::HiddenNames;
use super::merge::Snapshot;
use super::{Shared, Toolkit};

/// A source with its tools.
pub(crate) type Listed<'a> = (&'a dyn ToolSource, &'a [Arc<dyn Tool>]);

/// Says what each caller may have. The answers may change at any time.
pub(crate) trait Roles: Send + Sync {
    fn allows(&self, cx: &Context, tool: &ToolSpec) -> bool;

    /// Whether the caller has the source as a whole, with its prompts and resources.
    fn allows_source(&self, cx: &Context, source: &SourceId, tools: &[Arc<dyn Tool>]) -> bool;

    /// Whether the source could have a tool for the caller. If not, the caller cannot make it start
    /// or list.
    fn may_reach(&self, cx: &Context, source: &dyn ToolSource) -> bool;

    fn hides_nothing(&self, cx: &Context) -> bool;

    fn changes(&self) -> Changes;

    /// What is wrong with the roles. The sources are given once all have loaded.
    fn notices(&self, sources: Option<&[Listed<'_>]>) -> Vec<Notice>;
}

/// Announces each change of the roles, and has each caller's sources chosen anew.
pub(super) async fn follow(mut changes: Changes, toolkit: Weak<Shared>) {
    while changes.changed().await
        && let Some(toolkit) = toolkit.upgrade()
    {
        toolkit.set.renew();
    }
}

impl Toolkit {
    /// The roles and the caller to whom they apply. The host itself, whose view is for no caller,
    /// sees everything.
    pub(super) fn roles(&self) -> Option<(&dyn Roles, &Context)> {
        self.shared.roles.as_deref().zip(self.view.caller.as_ref())
    }

    /// Like [`roles`](Self::roles), if they hide anything.
    fn restricting_roles(&self) -> Option<(&dyn Roles, &Context)> {
        self.roles().filter(|(roles, cx)| !roles.hides_nothing(cx))
    }

    pub(super) fn has_whole(&self, source: &RunningSource) -> bool {
        self.roles()
            .is_none_or(|(roles, cx)| roles.allows_source(cx, source.id(), &source.tools().0))
    }

    pub(super) fn may_reach(&self, source: &RunningSource) -> bool {
        self.roles()
            .is_none_or(|(roles, cx)| roles.may_reach(cx, &*source.new.source))
    }

    /// Whether the caller may know that the source exists.
    pub(super) fn knows_of(&self, source: &RunningSource) -> bool {
        let is_allowed = |tool: &Arc<dyn Tool>| self.passes_caller_filter(tool.spec());
        self.has_whole(source) || source.tools().0.iter().any(is_allowed)
    }

    pub(super) fn is_own(&self, source: &Arc<RunningSource>) -> bool {
        let own = self.caller_sources().map(|it| it.own()).unwrap_or_default();
        own.iter().any(|it| Arc::ptr_eq(it, source))
    }

    pub(super) fn without_hidden_names(&self, error: Error, source: &RunningSource) -> Error {
        let snapshot = self.snapshot();
        let hidden = self.hidden_names(&snapshot);
        match hidden.replace_all(&format!("{error:#}"), source.id()) {
            Some(message) => Error::new(error.kind(), message),
            None => error,
        }
    }

    pub(super) fn hidden_names<'a>(&self, snapshot: &'a Snapshot) -> HiddenNames<'a> {
        let Some((roles, cx)) = self.restricting_roles() else {
            return HiddenNames::default();
        };
        let specs = snapshot.entries.iter().map(|entry| entry.tool.spec());
        HiddenNames::of(specs.filter(|spec| !roles.allows(cx, spec)))
    }

    /// Cuts a report down to the caller's sources and their status, if its roles hide anything.
    /// Notices, details and the causes of failures can quote any tool, so they are left out.
    pub(super) fn restricted(&self, report: Report) -> Report {
        let is_filtered = self.is_filtered_for_monitoring();
        if self.restricting_roles().is_none() && !is_filtered {
            return report;
        }
        let (sources, snapshot) = (self.sources(), self.with_sources(|set| set.preview()));
        let hidden = self.hidden_names(&snapshot);
        let known = sources.iter().filter(|source| self.knows_of(source));
        let known = known.filter_map(|source| {
            let whole = report.source(source.id().as_str())?;
            // The caller needs to know why a connection of its own has failed.
            let status = match whole.status() {
                Status::Failed(cause) if self.is_own(source) => {
                    Status::Failed(hidden.remove_from(cause.clone(), source.id()))
                }
                Status::Failed(_) => Status::Failed("its operator can see why".to_owned()),
                status => status.clone(),
            };
            let count = whole.tool_count().unwrap_or_default();
            if is_filtered && count == 0 {
                return None;
            }
            let part = Report::new(source.id().clone(), status).with_tool_count(count);
            Some(part.with_awaited(whole.is_awaited()))
        });
        Report::new(report.id().clone(), report.status().clone()).with_sources(known)
    }

    /// Whether a server's `/status` or `/metrics` asks, for a caller from whom the host's filter
    /// hides a tool. A view that the host makes for itself keeps the whole report.
    fn is_filtered_for_monitoring(&self) -> bool {
        let (Some(filter), Some(cx)) = (&self.shared.caller_filter, &self.view.caller) else {
            return false;
        };
        let is_hidden = |tool: &Arc<dyn Tool>| !filter(cx, tool.spec());
        let hides_one = |source: &Arc<RunningSource>| source.tools().0.iter().any(is_hidden);
        cx.extension::<ExistingOnly>().is_some() && self.sources().iter().any(hides_one)
    }

    pub(super) fn role_notices(&self) -> Vec<Notice> {
        let Some(roles) = &self.shared.roles else {
            return Vec::new();
        };
        let sources = self.sources();
        let lists = Vec::from_iter(sources.iter().map(|source| source.tools().0));
        let pairs = sources.iter().zip(&lists);
        let pairs = Vec::from_iter(pairs.map(|(source, tools)| (&*source.new.source, &**tools)));
        roles.notices(sources.iter().all(|it| it.is_loaded()).then_some(&pairs))
    }
}
