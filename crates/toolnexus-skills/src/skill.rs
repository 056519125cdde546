use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Instructions that a model loads by name when a task calls for them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skill {
    name: String,
    description: String,
    pub(crate) home: Home,
    /// Files given as data, by relative path.
    pub(crate) files: BTreeMap<String, String>,
}

/// Where the instructions are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// In this `SKILL.md`, which is read on each use.
    File(PathBuf),
    Data(String),
}

impl Skill {
    /// A skill given as data. Its base is `skill://NAME/`.
    pub fn new(
        name: impl AsRef<str>,
        description: impl AsRef<str>,
        body: impl Into<String>,
    ) -> Self {
        Self::at(Home::Data(body.into()), name.as_ref(), description.as_ref())
    }

    /// Adds a file that the model can read, at a path relative to the skill's base.
    pub fn with_file(mut self, path: impl Into<String>, text: impl Into<String>) -> Self {
        self.files.insert(path.into(), text.into());
        self
    }

    pub(crate) fn at(home: Home, name: &str, description: &str) -> Self {
        Self {
            name: one_line(name),
            description: one_line(description),
            home,
            files: BTreeMap::new(),
        }
    }

    /// The name that the model asks for.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When to use it, on one line.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Its `SKILL.md`, with links in the folder's path resolved. `None` for a skill given as data.
    pub fn path(&self) -> Option<&Path> {
        match &self.home {
            Home::File(path) => Some(path),
            Home::Data(_) => None,
        }
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        self.path()?.parent()
    }

    /// How the skill departs from the Agent Skills specification. It loads all the same.
    pub(crate) fn departures(&self) -> impl Iterator<Item = String> {
        let name = &self.name;
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .chars()
                    .all(|c| c.is_alphanumeric() && !c.is_uppercase())
        };
        let is_well_named = name.chars().count() <= 64 && name.split('-').all(is_word);
        let folder = self.folder().and_then(Path::file_name);
        let length = self.description.chars().count();
        [
            (!is_well_named).then(|| {
                format!("the name `{name}` should be up to 64 lower-case letters, digits and hyphens")
            }),
            folder.filter(|folder| **folder != **name).map(|folder| {
                format!("the name `{name}` differs from its folder's, `{}`", folder.display())
            }),
            (length == 0).then(|| format!("`{name}` has no description to tell a model when to use it")),
            (length > 1024).then(|| {
                format!("the description of `{name}` has {length} characters, and should have at most 1024")
            }),
        ]
        .into_iter()
        .flatten()
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
