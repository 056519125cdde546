use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::path::{Path, PathBuf};

use toolnexus_core::{Notice, NoticeKind};

use crate::skill_file::Found;
use crate::{Skill, SkillsConfig, markup};

/// The skills that were found, and each file that was skipped and why. It holds no bodies of files.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    skills: Vec<Skill>,
    skipped: Vec<Skipped>,
    warnings: Vec<Notice>,
}

impl Inventory {
    /// Settles names among `found`, which is in order of precedence, then applies the filters.
    pub(crate) fn new(found: impl IntoIterator<Item = Found>, config: &SkillsConfig) -> Self {
        let mut inventory = Self::default();
        let mut by_name = BTreeMap::new();
        for found in found {
            if let Err(skipped) = found.and_then(|found| admit(&mut by_name, found)) {
                inventory.skipped.push(skipped);
            }
        }
        for name in config
            .filter
            .names()
            .filter(|name| !by_name.contains_key(*name))
        {
            let message = format!("the filter names `{name}`, and there is no such skill");
            inventory
                .warnings
                .push(Notice::new(NoticeKind::Warning, message));
        }
        for (name, (skill, warning)) in by_name {
            if config.filter.allows(&name) && !config.disabled.contains(&name) {
                let departures = skill
                    .departures()
                    .map(|text| Notice::new(NoticeKind::Warning, text));
                let departures = departures.map(|notice| located(notice, skill.path(), None));
                inventory
                    .warnings
                    .extend(warning.into_iter().chain(departures));
                inventory.skills.push(skill);
            }
        }
        inventory
    }

    /// The skills that are on, sorted by name.
    pub fn skills(&self) -> &[Skill] {
        &self.skills
    }

    /// The skill of this name.
    pub fn get(&self, name: &str) -> Option<&Skill> {
        let index = self.skills.binary_search_by(|skill| skill.name().cmp(name));
        self.skills.get(index.ok()?)
    }

    /// What did not load.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// What is off about the skills that did load.
    pub fn warnings(&self) -> &[Notice] {
        &self.warnings
    }

    /// The text that tells a model which skills there are. Empty if there are none.
    pub fn prompt(&self) -> String {
        markup::prompt(&self.skills)
    }
}

fn admit(
    by_name: &mut BTreeMap<String, (Skill, Option<Notice>)>,
    (skill, warning): (Skill, Option<Notice>),
) -> Result<(), Skipped> {
    let (reason, message) = match by_name.entry(skill.name().to_owned()) {
        _ if skill.name().is_empty() => {
            (SkipReason::MissingName, "the skill needs a `name`".into())
        }
        Entry::Occupied(first) => {
            let path = first.get().0.path();
            let owner = path.map_or("an earlier skill".into(), Path::to_string_lossy);
            (
                SkipReason::Duplicate,
                format!("the name `{}` is taken by {owner}", first.key()),
            )
        }
        Entry::Vacant(free) => {
            free.insert((skill, warning));
            return Ok(());
        }
    };
    let path = skill.path().map(Path::to_owned);
    Err(Skipped {
        path,
        ..Skipped::new(reason, message)
    })
}

/// Something that did not become a skill. Displays as `file:line: reason: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    reason: SkipReason,
    message: String,
    path: Option<PathBuf>,
    line: Option<usize>,
}

/// Why something did not become a skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SkipReason {
    /// It has no `name`, or no front matter at all.
    MissingName,
    /// Its front matter cannot be read.
    MalformedFrontMatter,
    /// An earlier skill has its name.
    Duplicate,
    /// The file, folder or provider cannot be read.
    Unreadable,
}

impl Skipped {
    pub(crate) fn new(reason: SkipReason, message: String) -> Self {
        Self {
            reason,
            message,
            path: None,
            line: None,
        }
    }

    pub(crate) fn unreadable(path: &Path, error: &dyn fmt::Display) -> Self {
        Self::new(SkipReason::Unreadable, error.to_string()).at(path, None)
    }

    pub(crate) fn at(self, path: &Path, line: Option<usize>) -> Self {
        let path = Some(path.to_owned());
        Self { path, line, ..self }
    }

    /// Why it was skipped.
    pub fn reason(&self) -> SkipReason {
        self.reason
    }

    /// The file, folder or link. `None` for a provider, or a skill given as data.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The line that is to blame, from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub(crate) fn notice(&self) -> Notice {
        let kind = match self.reason {
            SkipReason::Duplicate => NoticeKind::Shadowed,
            _ => NoticeKind::Skipped,
        };
        let notice = Notice::new(kind, format!("{}: {}", self.reason, self.message));
        located(notice, self.path(), self.line)
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.notice().fmt(f)
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::MissingName => "missing name",
            Self::MalformedFrontMatter => "malformed front matter",
            Self::Duplicate => "duplicate",
            Self::Unreadable => "unreadable",
        })
    }
}

fn located(notice: Notice, path: Option<&Path>, line: Option<usize>) -> Notice {
    match path {
        Some(path) => notice.at(path, line),
        None => notice,
    }
}
