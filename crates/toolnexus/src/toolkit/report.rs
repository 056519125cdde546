use std::collections::HashMap;

use toolnexus_core::{Notice, NoticeKind, Report, SourceId, Status};

use super::Toolkit;
use super::managed::ManagedSource;
use super::merge::Snapshot;
use super::source_set::SourceSet;
use crate::availability::State;

/// How many of a source's tools a notice names.
const MAX_NAMED: usize = 10;

impl Toolkit {
    /// Returns the status of each source, and what was left out and why.
    ///
    /// A toolkit builds in spite of sources that fail, so show [`Report::problems`] to your user.
    pub fn report(&self) -> Report {
        let (rules, merged) = (
            self.shared.rules.get(),
            self.with_sources(SourceSet::preview),
        );
        let mut counts: HashMap<&SourceId, usize> = HashMap::new();
        for (entry, verdict) in self.verdicts(&rules, &merged) {
            *counts.entry(&entry.source).or_default() += usize::from(verdict.state != State::Off);
        }
        let sources = self.sources();
        let reports = sources.iter().map(|source| {
            let shadowed = merged
                .shadowed
                .iter()
                .filter(|it| *it.source == *source.id());
            let shadowed = shadowed.map(|it| {
                let message = format!(
                    "`{}` is left out: {} has a tool of that name",
                    it.name, it.by
                );
                Notice::new(NoticeKind::Shadowed, message)
            });
            let count = counts.get(source.id()).copied().unwrap_or_default();
            source
                .report()
                .with_tool_count(count)
                .with_notices(shadowed)
                .with_notices(lock_notices(source, &merged))
        });
        let status = match self.shared.closed.is_cancelled() {
            true => Status::Closed,
            false => Status::Ready,
        };
        let mut notices = self.shared.notices.lock().clone();
        notices.extend(self.shared.rules.broken.lock().values().cloned());
        notices.extend(self.role_notices());
        let report = Report::new(self.view.id.clone(), status)
            .with_notices(notices)
            .with_notices(self.unknown_ids().into_iter().map(|(_, notice)| notice))
            .with_sources(reports);
        self.restricted(report)
    }

    /// Each source's status, without the cost of a whole report.
    pub(crate) fn statuses(&self) -> impl Iterator<Item = (SourceId, Status)> {
        let sources = self.sources().to_vec().into_iter();
        sources.map(|source| (source.id().clone(), source.report().status().clone()))
    }
}

/// Says what the lock holds back of a source.
fn lock_notices(source: &ManagedSource, merged: &Snapshot) -> Vec<Notice> {
    if source.lock().is_none() {
        return Vec::new();
    }
    let refused = merged.entries.iter();
    let refused = refused.filter(|it| it.refusal.is_some() && *it.source == *source.id());
    let named = refused.clone().take(MAX_NAMED);
    let mut held = Vec::from_iter(named.map(|it| format!("`{}`", it.name())));
    let more = refused.count().saturating_sub(MAX_NAMED);
    held.extend((more > 0).then(|| format!("{more} more tools")));
    if source.instructions().is_none() && source.serving().instructions().is_some() {
        held.push("its instructions".to_owned());
    }
    let message = format!(
        "new or changed, and off until locked again: {}",
        held.join(", ")
    );
    Vec::from_iter((!held.is_empty()).then(|| Notice::new(NoticeKind::Skipped, message)))
}
