//! From a name to the tool that may be called, or to the reason why there is none.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use toolnexus_core::{Error, ErrorKind, Tool};

use super::active_lock::off;
use super::follow::RunningSource;
use super::{Toolkit, closed, discover};
use crate::availability::{State, Verdict};

type Resolved = Result<Arc<dyn Tool>, Error>;

/// Why a tool is wanted. Only a direct call needs it to be loaded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Call,
    InnerCall,
    Load,
}

impl Toolkit {
    pub(super) async fn resolve_for(&self, purpose: Purpose, name: &str) -> Resolved {
        if self.has_own_sources() {
            Box::pin(self.own_sources_loaded(Some(name))).await;
        }
        if self.shared.closed.is_cancelled() {
            return Err(closed());
        }
        match self.look_up(purpose, name) {
            Some(resolved) => resolved,
            None => Box::pin(self.ask_sources(purpose, name)).await,
        }
    }

    /// The listed tool, or the reason why it is not to be had. It is `None` if no list has a tool
    /// of this name that could be called.
    pub(super) fn look_up(&self, purpose: Purpose, name: &str) -> Option<Resolved> {
        let (rules, snapshot) = (self.shared.rules.get(), self.snapshot());
        if let Some(tool) = discover::tool(self, &rules, name) {
            return Some(Ok(self.bind(&tool)));
        }
        let entry = snapshot.get(name)?;
        // A host that shows the page of an app calls the page's tools by name.
        let is_for_host = purpose == Purpose::Call && !self.view.is_for_pages;
        let spec = entry.tool.spec();
        if !(self.is_visible(spec) || is_for_host && self.passes_caller_filter(spec)) {
            return None;
        }
        match self.check(purpose, name, self.view.verdict_of(&rules, entry)) {
            Ok(()) => entry.is_callable.then(|| Ok(self.bind(&entry.tool))),
            Err(refusal) => Some(Err(refusal)),
        }
    }

    fn check(&self, purpose: Purpose, name: &str, verdict: Verdict<'_>) -> Result<(), Error> {
        match verdict.state {
            State::Loaded => Ok(()),
            State::Discoverable if purpose != Purpose::Call => Ok(()),
            State::Discoverable => {
                let advice = discover::advice_to_load(
                    name,
                    discover::Reach::of(self, &self.shared.rules.get()),
                );
                Err(Error::new(ErrorKind::Disabled, advice))
            }
            State::Off => Err(off(name, &verdict.reason())),
        }
    }

    /// A name that is in no list may belong to a source that is still loading, is down, or has
    /// tools which it does not list.
    async fn ask_sources(&self, purpose: Purpose, name: &str) -> Resolved {
        let (rules, sources) = (self.shared.rules.get(), self.sources());
        let asked = sources
            .iter()
            .filter(|source| self.may_reach(source))
            .filter(|source| !self.view.verdict(&rules, name, source.id()).is_ruled_out());
        let is_inner_call = purpose == Purpose::InnerCall;
        let mut answers = FuturesUnordered::new();
        for source in asked {
            answers.push(async move { (source, source.resolve(name, is_inner_call).await) });
        }
        let mut refusal = None;
        while let Some((source, answer)) = answers.next().await {
            if self.shared.closed.is_cancelled() {
                return Err(closed());
            }
            if let Some(resolved) = self.look_up(purpose, name) {
                return resolved;
            }
            match answer {
                Ok(Some(tool)) if self.is_visible(tool.spec()) => {
                    // The name may be an alias, which must not get around the tool's own switch.
                    let rules = self.shared.rules.get();
                    for name in [name, tool.spec().name()] {
                        self.check(purpose, name, self.view.verdict(&rules, name, source.id()))?;
                    }
                    return match source.lock().and_then(|lock| lock.refusal(tool.spec())) {
                        Some(reason) => Err(off(name, reason)),
                        None => Ok(self.bind(&tool)),
                    };
                }
                Ok(_) => {}
                // Its reason could tell the caller of a source, or of tools, that its roles hide.
                Err(_) if !self.knows_of(source) && !self.is_own(source) => {}
                Err(error) => refusal = refusal.or(Some(self.without_hidden_names(error, source))),
            }
        }
        Err(refusal.unwrap_or_else(|| self.unknown(name)))
    }

    fn unknown(&self, name: &str) -> Error {
        let (rules, snapshot, sources) = (self.shared.rules.get(), self.snapshot(), self.sources());
        // A name that is listed all the same is one of a replaced source, whose successor failed.
        let listed = snapshot
            .get(name)
            .filter(|it| self.is_visible(it.tool.spec()));
        let owner = listed.and_then(|entry| sources.iter().find(|it| *it.id() == *entry.source));
        if let Some(failure) = owner.and_then(|source| source.failure()) {
            return failure;
        }

        let mut known = self.reachable_tools();
        known.extend(discover::tools(self, &rules));
        let mut message = Error::unknown_tool(name, &known).to_string();
        let had_it = |it: &&Arc<RunningSource>| {
            it.dropped_tool(name)
                .is_some_and(|spec| self.is_visible(&spec))
        };
        if let Some(source) = sources
            .iter()
            .find(had_it)
            .filter(|_| snapshot.get(name).is_none())
        {
            message = format!("{} no longer has this tool: {message}", source.id());
        }
        if name == discover::RUN_CODE {
            message += " Only the preset `code` has it, unless it is switched off.";
        }
        if rules.preset.has_discovery() {
            message += " `discover_tools` searches for more.";
        }
        let failed = sources.iter().filter(|source| {
            source.tools().0.is_empty()
                && self.knows_of(source)
                && source.report().status().cause().is_some()
        });
        let failed: Vec<&str> = failed.map(|source| source.id().as_str()).collect();
        if !failed.is_empty() {
            message += &format!(" Not loaded: {}.", failed.join(", "));
        }
        Error::new(ErrorKind::UnknownTool, message)
    }
}
