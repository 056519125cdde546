use std::collections::BTreeMap;

use serde::Deserialize;

/// Chooses among names with a map of booleans.
///
/// An empty map keeps every name. If any is `true`, only those are kept. If all are `false`, all
/// but those are kept.
///
/// ```
/// use toolnexus_core::NameFilter;
///
/// let only = NameFilter::from_iter([("read", true)]);
/// assert!(only.allows("read") && !only.allows("write"));
///
/// let all_but = NameFilter::from_iter([("write", false)]);
/// assert!(all_but.allows("read") && !all_but.allows("write"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<String, bool>")]
pub struct NameFilter {
    names: BTreeMap<String, bool>,
    only_listed: bool,
}

impl NameFilter {
    /// Returns whether `name` is kept.
    pub fn allows(&self, name: &str) -> bool {
        self.names.get(name).copied().unwrap_or(!self.only_listed)
    }

    /// Returns the names that the filter mentions, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }
}

impl From<BTreeMap<String, bool>> for NameFilter {
    fn from(names: BTreeMap<String, bool>) -> Self {
        let only_listed = names.values().any(|&keep| keep);
        Self { names, only_listed }
    }
}

impl<S: Into<String>> FromIterator<(S, bool)> for NameFilter {
    fn from_iter<I: IntoIterator<Item = (S, bool)>>(names: I) -> Self {
        let names = names.into_iter().map(|(name, keep)| (name.into(), keep));
        names.collect::<BTreeMap<_, _>>().into()
    }
}
