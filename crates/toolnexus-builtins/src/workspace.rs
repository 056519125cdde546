//! Turns the paths that a model names into places on disk.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use toolnexus_io::home;

use crate::BuiltinsConfig;
use crate::place::Place;

const MAX_LINKS: usize = 40;

#[derive(Debug)]
pub(crate) struct Workspace {
    working_dir: PathBuf,
}

impl Workspace {
    pub(crate) fn new(config: &BuiltinsConfig) -> Self {
        let working_dir = config.working_dir.as_deref().unwrap_or(".".as_ref());
        Self {
            working_dir: home::expand(working_dir),
        }
    }

    /// The real path of the working folder.
    pub(crate) fn working_dir(&self) -> Result<PathBuf> {
        dunce::canonicalize(&self.working_dir).with_context(|| {
            format!(
                "cannot use the working folder {}",
                self.working_dir.display()
            )
        })
    }

    /// What `path` leads to, after every link. It need not exist.
    pub(crate) fn place(&self, path: &str) -> Result<Place> {
        let real = resolve(self.working_dir()?, &checked(path)?, &mut 0);
        self.open(path, real)
    }

    /// The entry that `path` names, which may itself be a link.
    pub(crate) fn entry(&self, path: &str) -> Result<Place> {
        let given = checked(path)?;
        let (Some(parent), Some(name)) = (given.parent(), given.file_name()) else {
            return self.place(path);
        };
        let real = resolve(self.working_dir()?, parent, &mut 0);
        self.open(path, real.map(|parent| parent.join(name)))
    }

    fn open(&self, shown: &str, real: io::Result<PathBuf>) -> Result<Place> {
        let real = real.with_context(|| format!("cannot follow `{shown}`"))?;
        let top = real.ancestors().last().unwrap_or(&real);
        let dir = Dir::open_ambient_dir(top, ambient_authority())?;
        Ok(Place::new(shown, Arc::new(dir), top, &real))
    }
}

fn checked(path: &str) -> Result<PathBuf> {
    ensure!(!path.is_empty(), "the path is empty");
    ensure!(
        path.len() <= 4096,
        "the path is longer than the limit of 4096 bytes"
    );
    Ok(home::expand(path))
}

/// Like `canonicalize`, but the end of the path, or of a link in it, may be missing.
fn resolve(mut real: PathBuf, path: &Path, links: &mut usize) -> io::Result<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => continue,
            Component::ParentDir => drop(real.pop()),
            other => real.push(other),
        }
        if let Ok(target) = real.read_link() {
            *links += 1;
            if *links > MAX_LINKS {
                return Err(io::Error::other("its links go round in a circle"));
            }
            real.pop();
            real = resolve(real, &target, links)?;
        }
    }
    Ok(real)
}
