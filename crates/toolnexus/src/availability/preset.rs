use std::fmt;
use std::str::FromStr;

use toolnexus_core::Error;

use super::State;
use crate::wiring::HAS_CODE;

const MINIMAL: [&str; 4] = ["read", "write", "edit", "bash"];
const DISCOVER_EXTRAS: [&str; 3] = ["grep", "glob", "skill"];

/// Decides the state of each tool that no switch mentions.
///
/// Set it with [`ToolkitBuilder::preset`](crate::ToolkitBuilder::preset), or later with
/// [`Toolkit::set_preset`](crate::Toolkit::set_preset). It also parses from its name, in any letter
/// case.
///
/// # Examples
///
/// ```
/// use toolnexus::{Arguments, FnTool, Preset, State, Toolkit};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let toolkit = Toolkit::builder()
///     .builtins(false)
///     .extra_tools([FnTool::new("roll", "Rolls a die.", |_: Arguments| 4)])
///     .preset(Preset::Discover)
///     .build()
///     .await?;
/// assert_eq!(toolkit.availability()[0].state(), State::Discoverable);
///
/// toolkit.set_preset("minimal".parse()?);
/// assert_eq!(toolkit.availability()[0].state(), State::Off);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Preset {
    /// Every tool is loaded. This is the default.
    #[default]
    Default,
    /// `read`, `write`, `edit` and `bash` are loaded, and the rest are off. It also parses from
    /// `pi`.
    Minimal,
    /// `read`, `write`, `edit`, `bash`, `grep`, `glob` and `skill` are loaded, and the model finds
    /// the rest with `discover_tools`. It also parses from `omp`.
    Discover,
    /// `run_code` and `discover_tools` are loaded, and the model calls the rest from its scripts.
    ///
    /// It needs the feature `code`. Without that it does not parse, and a toolkit does not build
    /// with it. If `run_code` is forbidden or off, the model reaches what it finds as under
    /// [`Discover`](Self::Discover).
    Code,
}

impl Preset {
    pub(crate) fn has_discovery(self) -> bool {
        matches!(self, Self::Discover | Self::Code)
    }

    pub(crate) fn checked(self) -> Result<Self, Error> {
        let missing = || Error::invalid_config("the preset `code` needs the feature `code`");
        (self != Self::Code || HAS_CODE)
            .then_some(self)
            .ok_or_else(missing)
    }

    pub(crate) fn state(self, tool: &str) -> State {
        match self {
            Self::Default => State::Loaded,
            Self::Code => State::Discoverable,
            _ if MINIMAL.contains(&tool) => State::Loaded,
            Self::Minimal => State::Off,
            Self::Discover if DISCOVER_EXTRAS.contains(&tool) => State::Loaded,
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
            Self::Code => "code",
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
            "code" => Self::Code.checked(),
            _ => Err(Error::invalid_config(format!(
                "unknown preset `{name}`; use default, minimal, discover or code"
            ))),
        }
    }
}
