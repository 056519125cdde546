//! Expands `~` in paths. No shell has done so when a path comes from a config or a model.

use std::path::{Path, PathBuf};

/// Replaces a leading `~` with the home folder. `~name` is left alone.
pub fn expand(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let in_home = |rest: &Path| {
        let mut home = std::env::home_dir()?;
        home.extend(rest);
        Some(home)
    };
    let expanded = path.strip_prefix("~").ok().and_then(in_home);
    expanded.unwrap_or_else(|| path.to_owned())
}
