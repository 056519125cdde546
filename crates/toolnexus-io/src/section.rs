//! The top-level keys of a config, such as `agents`, that are left for other crates to interpret.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::fields::Problem;
use crate::variables::Variables;

/// One top-level key of a config, with its value.
#[derive(Clone)]
pub struct Section {
    /// The key, such as `agents`.
    pub key: &'static str,
    /// The value as it was written, with its variables not expanded.
    pub value: Value,
    /// The values of the variables that the section may use.
    pub variables: Arc<Variables>,
}

impl Section {
    /// Returns whether the section is `true`, or an object with `"enabled": true`.
    pub fn is_switched_on(&self) -> bool {
        self.value == true || self.value["enabled"] == true
    }

    /// Returns the name and the value of each entry, without comments. It fails if the section is
    /// not an object.
    pub fn entries(&self) -> Result<impl Iterator<Item = (&String, &Value)>, Problem> {
        let entries = self.value.as_object();
        let entries = entries
            .ok_or_else(|| format!("`{}` must be an object of names and entries", self.key))?;
        Ok(entries
            .iter()
            .filter(|(name, value)| !is_comment(name, value)))
    }
}

/// Returns whether a field is a comment. JSON has none, so people write `"//": "…"` or
/// `"_comment": "…"`.
pub fn is_comment(name: &str, value: &Value) -> bool {
    name.starts_with(['/', '_', '$']) && !value.is_object()
}

/// The value may hold secrets, so only the key is shown.
impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Section").field(&self.key).finish()
    }
}
