//! Decides which tools a model gets. The whole decision is in [`Rules::decide`], which is a pure
//! function.

pub(crate) mod file;
mod preset;
mod switches;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use serde::Serialize;
use toolnexus_core::SourceId;

pub use self::preset::Preset;
pub(crate) use self::switches::check_id;
pub use self::switches::{Scope, Switches};

/// Whether a tool is available to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// The tool is in the model's list, and can be called.
    Loaded,
    /// The tool is not in the list, but the model can find it with `discover_tools`.
    Discoverable,
    /// The tool cannot be found or called.
    Off,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Loaded => "loaded",
            Self::Discoverable => "discoverable",
            Self::Off => "off",
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Rules {
    /// Each id that the host has forbidden, with the reason. No switch can override these.
    pub(crate) forbidden: HashMap<String, String>,
    /// The tool names given to `disable_tools`. No switch can override these either.
    pub(crate) disabled: HashSet<String>,
    pub(crate) groups: BTreeMap<String, HashSet<String>>,
    pub(crate) scopes: BTreeMap<Scope, Switches>,
    pub(crate) preset: Preset,
}

/// A tool's state, and what decided it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Verdict<'a> {
    pub(crate) state: State,
    pub(crate) cause: Cause<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause<'a> {
    /// The host or the view rules the tool out for this reason, and no switch can override that.
    Floor(&'a str),
    /// The switch for this id in this scope decided.
    Switch(&'a str, Scope),
    /// `discover_tools` has loaded the tool into this view.
    Mount,
    /// No other rule applied.
    Preset(Preset),
}

impl Rules {
    /// Decides a tool's state. The first of these rules that applies wins:
    ///
    /// 1. The host has forbidden or disabled the tool, and it is off.
    /// 2. Its kind, its source, one of its groups or its name is switched off. So a kind that is
    ///    off beats a source that is on.
    /// 3. One of those ids is switched on.
    /// 4. The preset decides. A tool that it makes discoverable is loaded if `is_mounted`, which
    ///    means that `discover_tools` has loaded it.
    pub(crate) fn decide<'a>(
        &'a self,
        name: &'a str,
        source: &'a SourceId,
        is_mounted: bool,
    ) -> Verdict<'a> {
        let verdict = |state, cause| Verdict { state, cause };
        let own = [source.kind(), source.as_str(), name];
        let groups = self
            .groups
            .iter()
            .filter(|(_, members)| own.iter().any(|id| members.contains(*id)));
        let ids = own[..2]
            .iter()
            .copied()
            .chain(groups.map(|(group, _)| group.as_str()))
            .chain([name]);

        let disabled = self
            .disabled
            .contains(name)
            .then_some("the host has disabled it");
        if let Some(reason) = ids
            .clone()
            .find_map(|id| self.forbidden.get(id))
            .map(String::as_str)
            .or(disabled)
        {
            return verdict(State::Off, Cause::Floor(reason));
        }
        let mut switched_on = None;
        for id in ids {
            match self.switch(id) {
                Some((false, scope)) => return verdict(State::Off, Cause::Switch(id, scope)),
                Some((true, scope)) => switched_on = Some(Cause::Switch(id, scope)),
                None => {}
            }
        }
        match (switched_on, self.preset.state(name)) {
            (Some(cause), _) => verdict(State::Loaded, cause),
            (None, State::Discoverable) if is_mounted => verdict(State::Loaded, Cause::Mount),
            (None, state) => verdict(state, Cause::Preset(self.preset)),
        }
    }

    /// Returns the switch for `id` from the strongest scope that has one, and that scope.
    pub(crate) fn switch(&self, id: &str) -> Option<(bool, Scope)> {
        self.scopes
            .iter()
            .rev()
            .find_map(|(scope, switches)| Some((switches.get(id)?, *scope)))
    }
}

impl Verdict<'_> {
    /// Returns whether the tool was turned off explicitly, rather than left out by the preset.
    pub(crate) fn is_ruled_out(&self) -> bool {
        self.state == State::Off && !matches!(self.cause, Cause::Preset(_))
    }

    pub(crate) fn scope(&self) -> Option<Scope> {
        match self.cause {
            Cause::Switch(_, scope) => Some(scope),
            _ => None,
        }
    }

    pub(crate) fn reason(&self) -> String {
        match (self.cause, self.state) {
            (Cause::Floor(reason), _) => reason.to_owned(),
            (Cause::Switch(id, scope), State::Off) => {
                format!("`{id}` is switched off in the {scope} scope")
            }
            (Cause::Switch(id, scope), _) => format!("`{id}` is switched on in the {scope} scope"),
            (Cause::Mount, _) => "`discover_tools` has loaded it".to_owned(),
            (Cause::Preset(preset), State::Loaded) => format!("it is in the preset `{preset}`"),
            (Cause::Preset(preset), _) => format!("it is not in the preset `{preset}`"),
        }
    }
}
