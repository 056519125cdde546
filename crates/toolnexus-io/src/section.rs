//! The top-level keys of a config that another crate than its reader understands.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::fields::Problem;
use crate::variables::Variables;

/// One such key of one config.
#[derive(Clone)]
pub struct Section {
    /// Such as `agents`.
    pub key: &'static str,
    /// As it was written.
    pub value: Value,
    /// What the variables inside it stand for.
    pub variables: Arc<Variables>,
}

impl Section {
    /// Its entries, each with its name.
    pub fn entries(&self) -> Result<impl Iterator<Item = (&String, &Value)>, Problem> {
        let entries = self.value.as_object();
        let entries = entries
            .ok_or_else(|| format!("`{}` must be an object of names and entries", self.key))?;
        Ok(entries
            .iter()
            .filter(|(name, value)| !is_comment(name, value)))
    }
}

/// JSON has no comments, so people write `"//": "…"` or `"_comment": "…"`.
pub fn is_comment(name: &str, value: &Value) -> bool {
    name.starts_with(['/', '_', '$']) && !value.is_object()
}

/// Its value may hold secrets.
impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Section").field(&self.key).finish()
    }
}
