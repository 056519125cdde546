use std::sync::Arc;

use serde::Deserialize;
use toolnexus_builtins::{BuiltinsConfig, BuiltinsSource};
use toolnexus_core::{Error, ToolSource};
use toolnexus_io::section::Section;

use super::{Wired, Wiring};
use crate::ToolkitBuilder;
use crate::toolkit::Rank;

impl ToolkitBuilder {
    /// Switches the built-ins on or off, or takes a [`BuiltinsConfig`]. They are on by default.
    /// The `builtins` key of an MCP config can switch more of them off, and none on.
    ///
    /// `builtins(false)` also compiles without the feature. Call it if a model must not get a
    /// shell: Cargo unifies features, so any other crate in your workspace can compile them in.
    pub fn builtins(mut self, config: impl Into<BuiltinsConfig>) -> Self {
        self.wiring.builtins = config.into();
        self
    }

    /// Keeps the built-ins off unless the `builtins` key of an MCP config is `true`, or has
    /// `"enabled": true`.
    pub fn builtins_only_if_configured(mut self, only: bool) -> Self {
        self.wiring.builtins_need_config = only;
        self
    }
}

pub(super) async fn wire(wiring: &Wiring, mut wired: Wired) -> Result<Wired, Error> {
    let section = wired
        .sections
        .iter()
        .find(|section| section.key == "builtins");
    let asks_for_them = section.is_some_and(Section::is_switched_on);
    let section = if wiring.builtins_need_config && !asks_for_them {
        false.into()
    } else {
        section.map_or(true.into(), |section| section.value.clone())
    };
    // A section that cannot be read is an error. Ignoring it would leave on what the user meant to
    // switch off.
    let invalid = |error| Error::invalid_config(format!("`builtins` in the config: {error}"));
    let config = wiring
        .builtins
        .clone()
        .narrowed_by(BuiltinsConfig::deserialize(&section).map_err(invalid)?);
    let source = BuiltinsSource::new(
        wiring
            .readable
            .iter()
            .chain(&wired.skill_dirs)
            .fold(config, BuiltinsConfig::readable),
    );
    // A missing root is a mistake in the host's own settings, so it fails the build.
    source.tools().await?;
    let definition = format!("{section} {:?}", wired.skill_dirs);
    wired.add(Arc::new(source), Rank::Fallback, Some(definition));
    Ok(wired)
}
