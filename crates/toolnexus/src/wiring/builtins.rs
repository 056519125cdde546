use std::path::PathBuf;

use toolnexus_builtins::{BuiltinsConfig, BuiltinsSource};
use toolnexus_core::{Error, ErrorKind, ToolSource};

use super::Wired;
use crate::ToolkitBuilder;
use crate::toolkit::{Kind, Member};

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
}

pub(super) async fn wire(
    config: BuiltinsConfig,
    readable: Vec<PathBuf>,
    mut wired: Wired,
) -> Result<Wired, Error> {
    let mut config = readable.into_iter().fold(config, BuiltinsConfig::readable);
    if let Some(section) = wired.builtins_section.take() {
        // Going on without it would leave on what the user meant to switch off.
        let invalid = |error| {
            Error::new(
                ErrorKind::InvalidConfig,
                format!("`builtins` in the config: {error}"),
            )
        };
        config = config.narrowed_by(serde_json::from_value(section).map_err(invalid)?);
    }
    let source = BuiltinsSource::new(config);
    // A root that is missing is the caller's own mistake.
    source.tools().await?;
    wired.last.push(Member::new(source, Kind::Own));
    Ok(wired)
}
