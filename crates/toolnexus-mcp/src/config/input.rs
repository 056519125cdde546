use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolnexus_io::config;

/// Where a config comes from: a path, JSON text or a JSON value. Each converts into this.
///
/// A string is JSON text if it starts with `{`, `[` or a comment, and a path otherwise. A path
/// that ends in `.toml` is read as TOML.
#[derive(Clone)]
pub struct ConfigInput(config::ConfigInput);

impl ConfigInput {
    /// Returns the form that a toolkit reads, which does not depend on this crate.
    #[doc(hidden)]
    pub fn into_inner(self) -> config::ConfigInput {
        self.0
    }
}

macro_rules! convert_from {
    ($($type:ty),*) => {$(
        impl From<$type> for ConfigInput {
            fn from(input: $type) -> Self {
                Self(input.into())
            }
        }
    )*};
}

convert_from!(&str, String, &String, PathBuf, &PathBuf, &Path, Value);

impl fmt::Debug for ConfigInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
