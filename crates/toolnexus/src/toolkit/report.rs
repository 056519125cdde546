use std::collections::HashMap;

use toolnexus_core::{Notice, NoticeKind, Report, SourceId, Status};

use super::Toolkit;
use super::source_set::SourceSet;
use crate::availability::State;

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
        });
        let status = match self.shared.closed.is_cancelled() {
            true => Status::Closed,
            false => Status::Ready,
        };
        let mut notices = self.shared.notices.lock().clone();
        notices.extend(self.shared.rules.broken.lock().values().cloned());
        Report::new(self.view.id.clone(), status)
            .with_notices(notices)
            .with_notices(self.unknown_ids().into_iter().map(|(_, notice)| notice))
            .with_sources(reports)
    }

    /// Each source's status, without the cost of a whole report.
    pub(crate) fn statuses(&self) -> impl Iterator<Item = (SourceId, Status)> {
        let sources = self.sources().to_vec().into_iter();
        sources.map(|source| (source.id().clone(), source.report().status().clone()))
    }
}
