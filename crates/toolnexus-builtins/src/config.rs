use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use toolnexus_core::ToolSpec;

use crate::Sandbox;

/// Which built-in tools there are, and what they may reach.
///
/// It converts from a `bool`, and deserializes from a boolean or from
/// `{"enabled": …, "disabled": …, "tools": {…}}`.
///
/// ```
/// use serde_json::json;
/// use toolnexus_builtins::{BuiltinsConfig, select_builtins};
///
/// let config: BuiltinsConfig = serde_json::from_value(json!({"tools": {"bash": false}}))?;
/// assert_eq!(config, BuiltinsConfig::new().tools([("bash", false)]));
/// assert_eq!(select_builtins(config).len(), 9);
/// assert_eq!(select_builtins(false).len(), 0);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuiltinsConfig {
    enabled: bool,
    disabled: bool,
    dropped: BTreeSet<String>,
    pub(crate) working_dir: Option<PathBuf>,
    pub(crate) root: Option<PathBuf>,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) is_read_only: bool,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) allow_private_network: bool,
}

impl BuiltinsConfig {
    /// All ten tools, working in the process's current folder.
    pub fn new() -> Self {
        Self {
            enabled: true,
            disabled: false,
            dropped: BTreeSet::new(),
            working_dir: None,
            root: None,
            readable: Vec::new(),
            is_read_only: false,
            sandbox: None,
            allow_private_network: false,
        }
    }

    /// `false` switches every tool off.
    pub fn enabled(mut self, enabled: bool) -> Self {
        self.enabled = enabled;
        self
    }

    /// `true` switches every tool off, whatever [`enabled`](Self::enabled) says.
    pub fn disabled(mut self, disabled: bool) -> Self {
        self.disabled = disabled;
        self
    }

    /// Drops each tool that is paired with `false`. A `true` and an unknown name do nothing.
    pub fn tools(mut self, tools: impl IntoIterator<Item = (impl Into<String>, bool)>) -> Self {
        let dropped = tools.into_iter().filter(|(_, keep)| !keep);
        self.dropped.extend(dropped.map(|(name, _)| name.into()));
        self
    }

    /// Sets the folder from which relative paths start and in which `bash` runs.
    pub fn working_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.working_dir = Some(dir.into());
        self
    }

    /// Confines the file tools to a folder, which is also the default working folder. No `..`,
    /// absolute path or link leads out of it. `bash` is confined only by a [`sandbox`](Self::sandbox).
    pub fn root(mut self, dir: impl Into<PathBuf>) -> Self {
        self.root = Some(dir.into());
        self
    }

    /// Lets the file tools read, but not change, a folder outside the [`root`](Self::root).
    pub fn readable(mut self, dir: impl Into<PathBuf>) -> Self {
        self.readable.push(dir.into());
        self
    }

    /// Leaves out `write`, `edit`, `apply_patch` and `bash`. In a [`sandbox`](Self::sandbox),
    /// `bash` stays, and can write only in its temporary folder.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.is_read_only = read_only;
        self
    }

    /// Lets `bash` write only under the root (or else the working folder) and in a temporary folder.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = Some(sandbox);
        self
    }

    /// Lets `webfetch` reach loopback, private and link-local addresses, and use the system's proxy.
    pub fn allow_private_network(mut self, allow: bool) -> Self {
        self.allow_private_network = allow;
        self
    }

    /// Also switches off what `other` switches off. Nothing comes back on.
    #[doc(hidden)]
    pub fn narrowed_by(mut self, other: Self) -> Self {
        self.enabled &= other.is_enabled();
        self.dropped.extend(other.dropped);
        self
    }

    /// Whether the built-ins are on.
    pub fn is_enabled(&self) -> bool {
        self.enabled && !self.disabled
    }

    pub(crate) fn keeps(&self, tool: &ToolSpec) -> bool {
        let cannot_write =
            tool.hints().is_read_only() || tool.name() == "bash" && self.sandbox.is_some();
        self.is_enabled()
            && !self.dropped.contains(tool.name())
            && (cannot_write || !self.is_read_only)
    }
}

impl Default for BuiltinsConfig {
    fn default() -> Self {
        Self::new()
    }
}

impl From<bool> for BuiltinsConfig {
    fn from(enabled: bool) -> Self {
        Self::new().enabled(enabled)
    }
}

impl<'de> Deserialize<'de> for BuiltinsConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            enabled: Option<bool>,
            disabled: Option<bool>,
            tools: Option<BTreeMap<String, bool>>,
        }
        let fields = match Value::deserialize(deserializer)? {
            Value::Bool(enabled) => return Ok(enabled.into()),
            object @ Value::Object(_) => Fields::deserialize(object).map_err(D::Error::custom)?,
            _ => return Err(D::Error::custom("expected a boolean or an object")),
        };
        Ok(Self::new()
            .enabled(fields.enabled.unwrap_or(true))
            .disabled(fields.disabled.unwrap_or(false))
            .tools(fields.tools.unwrap_or_default()))
    }
}
