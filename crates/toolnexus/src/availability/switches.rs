use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use toolnexus_core::Error;

pub(super) const FORMAT_VERSION: i64 = 1;
const MAX_ID: usize = 256;

/// One layer of the [`Switches`] that turn tools on and off.
///
/// The scopes are listed from the weakest to the strongest. If several mention the same id, the
/// strongest wins. A scope is kept in memory, unless you give it a
/// [file](crate::ToolkitBuilder::scope_file).
///
/// # Examples
///
/// ```
/// use toolnexus::{Arguments, FnTool, Scope, Toolkit};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let toolkit = Toolkit::builder()
///     .builtins(false)
///     .extra_tools([FnTool::new("roll", "Rolls a die.", |_: Arguments| 4)])
///     .scope(Scope::Global, "-roll".parse()?)
///     .build()
///     .await?;
/// assert!(toolkit.tools().is_empty());
///
/// toolkit.switch("roll", true, Scope::Session).await?;
/// assert_eq!(toolkit.tools().len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Scope {
    /// A user's choices for all projects.
    Global,
    /// The choices for one project, which may be committed to its repository.
    Project,
    /// The choices for one conversation.
    Session,
    /// The choices for one run of the program, from a flag or from code.
    Runtime,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Global => "global",
            Self::Project => "project",
            Self::Session => "session",
            Self::Runtime => "runtime",
        })
    }
}

impl FromStr for Scope {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let mut all = [Self::Global, Self::Project, Self::Session, Self::Runtime].into_iter();
        let unknown = || {
            Error::invalid_config(format!(
                "unknown scope `{name}`; use global, project or session"
            ))
        };
        all.find(|scope| scope.to_string().eq_ignore_ascii_case(name))
            .ok_or_else(unknown)
    }
}

/// The ids that one [`Scope`] switches on or off.
///
/// An id is a tool's name, a group, a source such as `mcp:github`, or a kind such as `mcp`. To
/// store a scope yourself, serialize it: that form has a version, and every later release reads it.
///
/// ```
/// use toolnexus::Switches;
///
/// let switches: Switches = "mcp:github, -bash".parse()?;
/// assert_eq!(switches, Switches::from_iter([("mcp:github", true), ("bash", false)]));
/// # Ok::<(), toolnexus::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Switches(BTreeMap<String, bool>);

impl Switches {
    /// Returns whether `id` is switched on, or `None` if it is not mentioned.
    pub fn get(&self, id: &str) -> Option<bool> {
        self.0.get(id).copied()
    }

    /// Switches `id` on or off. `None` removes the switch, so that the weaker scopes decide.
    pub fn set(&mut self, id: impl Into<String>, on: impl Into<Option<bool>>) {
        match on.into() {
            Some(on) => self.0.insert(id.into(), on),
            None => self.0.remove(&id.into()),
        };
    }

    /// Returns each id with whether it is on, sorted by id.
    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().map(|(id, on)| (id.as_str(), *on))
    }
}

impl<S: Into<String>> FromIterator<(S, bool)> for Switches {
    fn from_iter<I: IntoIterator<Item = (S, bool)>>(switches: I) -> Self {
        Self(
            switches
                .into_iter()
                .map(|(id, on)| (id.into(), on))
                .collect(),
        )
    }
}

/// Parses a comma-separated list of ids. An id that starts with `-` is switched off, and any other
/// is switched on.
impl FromStr for Switches {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self, Error> {
        let mut switches = Self::default();
        for item in spec.trim().split_terminator(',').map(str::trim) {
            let (id, on) = item
                .strip_prefix('-')
                .map_or((item.strip_prefix('+').unwrap_or(item), true), |id| {
                    (id, false)
                });
            check_id(id)?;
            if switches.0.insert(id.to_owned(), on) == Some(!on) {
                return Err(Error::invalid_config(format!(
                    "`{id}` is switched both on and off"
                )));
            }
        }
        Ok(switches)
    }
}

/// Checks that `id` is well formed. Only a source's name, after the colon, may contain spaces and
/// arbitrary punctuation.
pub(crate) fn check_id(id: &str) -> Result<(), Error> {
    let (kind, name) = id.split_once(':').unwrap_or((id, id));
    let is_plain = !kind.is_empty()
        && !kind.starts_with('-')
        && kind
            .chars()
            .all(|c| c.is_alphanumeric() || "_-./".contains(c));
    if is_plain && !name.is_empty() && id.len() <= MAX_ID && !id.contains(char::is_control) {
        return Ok(());
    }
    let shown: String = id.chars().take(MAX_ID).collect();
    Err(Error::invalid_config(format!(
        "{shown:?} is not an id, such as `bash`, `mcp:github` or `mcp`"
    )))
}

pub(super) fn check_version(version: i64) -> Result<(), String> {
    match version {
        FORMAT_VERSION => Ok(()),
        _ => Err(format!("format version {version} needs a newer toolnexus")),
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: i64,
    tools: BTreeMap<String, bool>,
}

impl From<Switches> for Stored {
    fn from(Switches(tools): Switches) -> Self {
        Self {
            version: FORMAT_VERSION,
            tools,
        }
    }
}

impl TryFrom<Stored> for Switches {
    type Error = String;

    fn try_from(Stored { version, tools }: Stored) -> Result<Self, String> {
        check_version(version).map(|()| Self(tools))
    }
}
