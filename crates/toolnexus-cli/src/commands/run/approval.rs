//! Decides which calls of `run` need no approval, and asks about the others.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use toolnexus::{
    Answer, Approval, CancellationToken, Decision, Request, RequestKind, SourceId, Toolkit, name,
};

use crate::args::Run;
use crate::{ask, output};

const NO_TERMINAL: &str =
    "it is not read-only, and there is no terminal to ask at; --yes would allow it, or --allow ID";

/// The tools that may run without a question: those of `--allow`, and those for which the user has
/// said "always".
#[derive(Clone)]
pub(super) struct Allowed {
    is_all: bool,
    /// Names of tools, ids of sources, and kinds of source.
    ids: Arc<Mutex<BTreeSet<String>>>,
}

impl Allowed {
    pub(super) fn new(args: &Run) -> Self {
        let ids = args.allowed.iter().map(|id| id.trim().to_owned());
        Self {
            is_all: args.yes,
            ids: Arc::new(Mutex::new(ids.filter(|id| !id.is_empty()).collect())),
        }
    }

    pub(super) fn policy(&self) -> Approval {
        let (allowed, can_ask) = (self.clone(), crate::is_interactive());
        Approval::new(move |tool, _, _| {
            let source = tool.origin().map(|origin| origin.source());
            match tool.hints().is_read_only() || allowed.has(tool.name(), source) {
                true => Decision::Allow,
                false if can_ask => Decision::Ask,
                false => Decision::Deny(NO_TERMINAL.to_owned()),
            }
        })
    }

    /// Warns of each id that allows nothing, which is probably a slip.
    pub(super) fn warn_of_unknown_ids(&self, toolkit: &Toolkit) {
        let tools = toolkit.availability();
        let known = tools.iter();
        let known = known.flat_map(|it| [it.name(), it.source().as_str(), it.source().kind()]);
        let known = BTreeSet::from_iter(known);
        for id in self.ids().iter() {
            if !known.contains(id.as_str()) {
                let advice = name::did_you_mean(id, known.iter().copied()).unwrap_or_default();
                let warning = format!("warning: --allow {id} matches no tool or source. {advice}");
                output::note(warning.trim_end());
            }
        }
    }

    /// Gets the answer to a question of a pending run. Ctrl-C at the terminal cancels `stop`.
    pub(super) async fn answer(&self, request: Request, stop: &CancellationToken) -> Answer {
        let data = request.data().unwrap_or(&Value::Null);
        let tool = data["tool"].as_str().map(str::to_owned);
        let tool = tool.filter(|_| request.kind() == RequestKind::Approval);
        let source = data["source"]
            .as_str()
            .map(|it| SourceId::from(it.to_owned()));
        match tool {
            // A session that is resumed can hold a question from before the tool was allowed.
            Some(tool) if self.has(&tool, source.as_ref()) => Answer::accept(request.id()),
            _ if !crate::is_interactive() => {
                Answer::cancel(request.id(), "there is no terminal to ask at")
            }
            Some(tool) => {
                let allowed = self.clone();
                let always = move || allowed.ids().extend([tool]);
                ask::about_call(request, stop.clone(), always).await
            }
            None => ask::at_terminal(request, stop.clone()).await,
        }
    }

    fn has(&self, tool: &str, source: Option<&SourceId>) -> bool {
        let (ids, of_source) = (self.ids(), source.map(|it| [it.as_str(), it.kind()]));
        self.is_all || ids.contains(tool) || of_source.iter().flatten().any(|id| ids.contains(*id))
    }

    fn ids(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.ids.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
