//! Switching tools on and off while running.

use std::collections::BTreeSet;

use serde::Serialize;
use toolnexus_core::{Error, Notice, NoticeKind, SourceId, Status, name};

use super::source_set::SourceSet;
use super::{Toolkit, discover};
use crate::availability::{Preset, Scope, State, Switches, check_id};
use crate::wiring::KINDS;

/// The state of one tool and the reason for it, as [`Toolkit::availability`] returns them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Availability {
    name: String,
    source: SourceId,
    state: State,
    scope: Option<Scope>,
    reason: String,
    tokens: usize,
}

impl Availability {
    /// Returns the tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the id of the tool's source.
    pub fn source(&self) -> &SourceId {
        &self.source
    }

    /// Returns whether the tool is loaded, discoverable or off.
    pub fn state(&self) -> State {
        self.state
    }

    /// Returns the scope whose switch decided the state.
    ///
    /// It is `None` if no switch did: the host or the view rules the tool out, `discover_tools` has
    /// loaded it, or the preset applies.
    pub fn scope(&self) -> Option<Scope> {
        self.scope
    }

    /// Returns why the tool has this state, in words to show to a user.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Estimates how many tokens the tool's name, description and schema take when it is loaded, at
    /// four bytes a token.
    pub fn tokens(&self) -> usize {
        self.tokens
    }
}

/// A change applies at once, to every view: to the list, the prompt and each call that starts
/// afterwards. It starts and stops no server.
impl Toolkit {
    /// Switches an id on or off in a scope. `None` removes the switch, so that the weaker scopes
    /// decide.
    ///
    /// An id is a tool's name, a group, a source such as `mcp:github`, or a kind such as `mcp`. If
    /// the scope has a [file](crate::ToolkitBuilder::scope_file), the switch is saved there.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if the id is malformed, or if the scope's
    /// file is broken or cannot be written. Nothing has changed then.
    pub async fn switch(
        &self,
        id: &str,
        on: impl Into<Option<bool>>,
        scope: Scope,
    ) -> Result<(), Error> {
        check_id(id)?;
        self.shared.rules.switch(id, on.into(), scope).await
    }

    /// Returns a copy of the switches in `scope`.
    pub fn scope(&self, scope: Scope) -> Switches {
        self.shared
            .rules
            .get()
            .scopes
            .get(&scope)
            .cloned()
            .unwrap_or_default()
    }

    /// Replaces all the switches in `scope`, in memory only. If the scope has a file, the next
    /// reload restores the file's switches.
    pub fn set_scope(&self, scope: Scope, switches: Switches) {
        self.shared.rules.edit(scope, |old| *old = switches);
    }

    /// Returns the current preset.
    pub fn preset(&self) -> Preset {
        self.shared.rules.get().preset
    }

    /// Changes the preset, which decides the state of each tool that no switch mentions.
    pub fn set_preset(&self, preset: Preset) {
        self.shared
            .rules
            .change(|rules| std::mem::replace(&mut rules.preset, preset) != preset);
    }

    /// Returns every tool of every source, with its state in this view and the reason for it.
    pub fn availability(&self) -> Vec<Availability> {
        let (rules, snapshot) = (self.shared.rules.get(), self.snapshot());
        let rows = self.verdicts(&rules, &snapshot).map(|(entry, verdict)| {
            let spec = entry.tool.spec();
            Availability {
                name: spec.name().to_owned(),
                source: SourceId::clone(&entry.source),
                state: verdict.state,
                scope: verdict.scope(),
                reason: verdict.reason(),
                tokens: (spec.name().len() + spec.description().len() + spec.input_schema_size())
                    .div_ceil(4),
            }
        });
        rows.collect()
    }

    /// Returns a warning for each switched id that matches no tool, group, source or kind. There
    /// are none while a source is still loading. Each id is logged only once.
    pub(super) fn unknown_ids(&self) -> Vec<(String, Notice)> {
        let (rules, sources) = (self.shared.rules.get(), self.sources());
        let mentioned: BTreeSet<&str> = rules
            .scopes
            .values()
            .flat_map(Switches::iter)
            .map(|(id, _)| id)
            .collect();
        if mentioned.is_empty()
            || sources
                .iter()
                .any(|source| *source.report().status() == Status::Connecting)
        {
            return Vec::new();
        }
        let snapshot = self.with_sources(SourceSet::preview);
        let source_ids = sources
            .iter()
            .flat_map(|source| [source.id().as_str(), source.id().kind()]);
        let wide: BTreeSet<&str> = source_ids
            .chain(rules.groups.keys().map(String::as_str))
            .chain(KINDS)
            .chain([discover::DISCOVER_TOOLS, discover::RUN_CODE])
            .collect();
        let warn = |id: &str| {
            // The likeliest mistake is a server's name without its kind, such as `github` for
            // `mcp:github`.
            let by_name = sources
                .iter()
                .find(|source| source.id().name() == id)
                .map(|source| format!("Did you mean `{}`?", source.id()));
            let known = snapshot
                .entries
                .iter()
                .map(|entry| entry.name())
                .chain(wide.iter().copied());
            // Do not suggest a kind in place of a missing source, since that would switch every
            // source of the kind.
            let known = known.filter(|known| known.contains(':') == id.contains(':'));
            let advice = by_name
                .or_else(|| name::did_you_mean(id, known).filter(|_| mentioned.len() <= 100))
                .unwrap_or_default();
            let message = format!(
                "a switch names `{id}`, which is no tool, group, source or kind here. {advice}"
            );
            if self.shared.rules.warned.lock().insert(id.to_owned()) {
                tracing::warn!("{message}");
            }
            (
                id.to_owned(),
                Notice::new(NoticeKind::Warning, message.trim_end()),
            )
        };
        mentioned
            .iter()
            .filter(|id| snapshot.get(id).is_none() && !wide.contains(**id))
            .map(|id| warn(id))
            .collect()
    }
}
