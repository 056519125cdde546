//! Turns the paths that a model names into places on disk.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use toolnexus_io::home;

use crate::BuiltinsConfig;
use crate::place::Place;

const MAX_LINKS: usize = 40;

#[derive(Debug)]
pub(crate) struct Workspace {
    working_dir: PathBuf,
    root: Option<Folder>,
    readable: Vec<Folder>,
}

/// What a tool means to do at a place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// A folder that is opened on first use, and stays the same folder whatever becomes of its path.
#[derive(Debug)]
struct Folder {
    path: PathBuf,
    opened: OnceLock<(PathBuf, Arc<Dir>)>,
}

impl Workspace {
    pub(crate) fn new(config: &BuiltinsConfig) -> Self {
        let working_dir = config.working_dir.as_deref().or(config.root.as_deref());
        let folder = |path: &PathBuf| Folder {
            path: home::expand(path),
            opened: OnceLock::new(),
        };
        Self {
            working_dir: home::expand(working_dir.unwrap_or(".".as_ref())),
            root: config.root.as_ref().map(folder),
            readable: config.readable.iter().map(folder).collect(),
        }
    }

    /// The real path of the working folder.
    pub(crate) fn working_dir(&self) -> Result<PathBuf> {
        let real = dunce::canonicalize(&self.working_dir);
        real.with_context(|| {
            format!(
                "cannot use the working folder {}",
                self.working_dir.display()
            )
        })
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.root.is_some()
    }

    /// The real path of the root, if there is one.
    pub(crate) fn root(&self) -> Result<Option<&Path>> {
        self.root
            .as_ref()
            .map(|root| Ok(root.open()?.0.as_path()))
            .transpose()
    }

    /// What `path` leads to, after every link. It need not exist.
    pub(crate) fn place(&self, path: &str, access: Access) -> Result<Place> {
        let real = resolve(self.working_dir()?, &checked(path)?, &mut 0);
        self.open(path, real, access)
    }

    /// The entry that `path` names, to create or remove it. It may itself be a link.
    pub(crate) fn entry(&self, path: &str) -> Result<Place> {
        let given = checked(path)?;
        let (Some(parent), Some(name)) = (given.parent(), given.file_name()) else {
            return self.place(path, Access::Write);
        };
        let real = resolve(self.working_dir()?, parent, &mut 0);
        self.open(path, real.map(|parent| parent.join(name)), Access::Write)
    }

    /// The path only chooses the folder. What confines is that all work goes through its handle,
    /// so a link that appears after this leads nowhere.
    fn open(&self, shown: &str, real: io::Result<PathBuf>, access: Access) -> Result<Place> {
        let real = real.with_context(|| format!("cannot follow `{shown}`"))?;
        let Some(root) = &self.root else {
            let top = real.ancestors().last().unwrap_or(&real);
            let dir = Dir::open_ambient_dir(top, ambient_authority())?;
            return Ok(Place::new(shown, Arc::new(dir), top, &real));
        };
        let root = root.open()?;
        let readable = self.readable.iter().filter(|_| access == Access::Read);
        let mut folders = [root]
            .into_iter()
            .chain(readable.filter_map(|folder| folder.open().ok()));
        match folders.find(|(path, _)| real.starts_with(path)) {
            Some((path, dir)) => Ok(Place::new(shown, Arc::clone(dir), path, &real)),
            None => bail!(
                "`{shown}` is outside {}, to which the tools are confined",
                root.0.display()
            ),
        }
    }
}

impl Folder {
    fn open(&self) -> Result<&(PathBuf, Arc<Dir>)> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let unusable = || format!("cannot use the folder {}", self.path.display());
        let real = dunce::canonicalize(&self.path).with_context(unusable)?;
        let dir = Dir::open_ambient_dir(&real, ambient_authority()).with_context(unusable)?;
        Ok(self.opened.get_or_init(|| (real, Arc::new(dir))))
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
