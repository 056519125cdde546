//! One path on disk, reached through an open folder.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use cap_std::fs::{Dir, File, Metadata};
use toolnexus_core::name::did_you_mean;
use toolnexus_io::text;

/// The largest file that is held in memory to be changed.
const MAX_EDITED: u64 = 256 << 20;
/// How many names of a folder are compared with one that is missing.
const MAX_COMPARED: usize = 10_000;

/// Displays as the model wrote it.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    shown: String,
    real: PathBuf,
    pub(crate) dir: Arc<Dir>,
    /// The path from `dir`.
    pub(crate) inside: PathBuf,
}

impl Place {
    /// `dir` is the open folder at `dir_path`, under which `real` lies.
    pub(crate) fn new(shown: &str, dir: Arc<Dir>, dir_path: &Path, real: &Path) -> Self {
        Self {
            shown: shown.to_owned(),
            real: real.to_owned(),
            dir,
            inside: Path::new(".").join(real.strip_prefix(dir_path).unwrap_or(real)),
        }
    }

    /// The absolute path, with no links in it.
    pub(crate) fn real(&self) -> &Path {
        &self.real
    }

    /// The metadata of the entry itself, or `None` if there is none.
    pub(crate) fn lookup(&self) -> Result<Option<Metadata>> {
        match self.dir.symlink_metadata(&self.inside) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found
                .map(Some)
                .with_context(|| format!("cannot use {self}")),
        }
    }

    /// The metadata, or an error that suggests near names.
    pub(crate) fn existing(&self) -> Result<Metadata> {
        self.lookup()?.ok_or_else(|| match self.near_names() {
            Some(advice) => anyhow!("{self} does not exist. {advice}"),
            None => anyhow!("{self} does not exist"),
        })
    }

    /// Opens a regular file. Opening a pipe or a device could wait forever.
    pub(crate) fn open(&self) -> Result<File> {
        self.require_file(&self.existing()?)?;
        self.dir
            .open(&self.inside)
            .with_context(|| format!("cannot read {self}"))
    }

    pub(crate) fn require_file(&self, metadata: &Metadata) -> Result<()> {
        ensure!(!metadata.is_dir(), "{self} is a folder");
        ensure!(
            metadata.is_file(),
            "{self} is a pipe, socket or device, not a file"
        );
        Ok(())
    }

    /// All the bytes, to change them.
    pub(crate) fn read(&self) -> Result<Vec<u8>> {
        text::read_limited(self.open()?, MAX_EDITED)
            .with_context(|| format!("cannot change {self}"))
    }

    fn near_names(&self) -> Option<String> {
        let entries = self.dir.read_dir(self.inside.parent()?).ok()?.flatten();
        let names = entries
            .take(MAX_COMPARED)
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<String> = names.collect();
        names.sort_unstable();
        did_you_mean(
            self.inside.file_name()?.to_str()?,
            names.iter().map(String::as_str),
        )
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.shown)
    }
}
