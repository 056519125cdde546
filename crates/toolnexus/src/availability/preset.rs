use std::fmt;
use std::str::FromStr;

use toolnexus_core::Error;

use super::State;

const MINIMAL: [&str; 4] = ["read", "write", "edit", "bash"];
const FINDERS: [&str; 3] = ["grep", "glob", "skill"];

/// What becomes of a tool that no switch mentions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preset {
    /// Every tool is loaded.
    #[default]
    Default,
    /// `read`, `write`, `edit` and `bash` are loaded, and the rest are off. Also called `pi`.
    Minimal,
    /// Those four, `grep`, `glob` and `skill` are loaded, and `discover_tools` finds the rest.
    /// Also called `omp`.
    Discover,
}

impl Preset {
    pub(crate) fn state(self, tool: &str) -> State {
        match self {
            Self::Default => State::Loaded,
            _ if MINIMAL.contains(&tool) => State::Loaded,
            Self::Minimal => State::Off,
            Self::Discover if FINDERS.contains(&tool) => State::Loaded,
            Self::Discover => State::Discoverable,
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Default => "default",
            Self::Minimal => "minimal",
            Self::Discover => "discover",
        })
    }
}

impl FromStr for Preset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "default" => Ok(Self::Default),
            "minimal" | "pi" => Ok(Self::Minimal),
            "discover" | "omp" => Ok(Self::Discover),
            _ => Err(Error::invalid_config(format!(
                "unknown preset `{name}`; use default, minimal or discover"
            ))),
        }
    }
}
