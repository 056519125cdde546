//! The behaviour of skills, through the public API and real folders.
#![cfg(test)]

mod changes;
mod discovery;
mod front_matter;
mod kept_from_models;
mod naming;
mod source;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use toolnexus_skills::{Inventory, SkillsConfig, SkillsSource};

/// A temporary folder, by its real path.
struct Folder {
    path: PathBuf,
    _removed_on_drop: tempfile::TempDir,
}

impl Folder {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let path = dunce::canonicalize(temp.path()).unwrap();
        Self {
            path,
            _removed_on_drop: temp,
        }
    }

    fn write(&self, file: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let file = self.path.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
        self
    }

    /// A valid skill that is named after the last part of `folder`, and described by all of it.
    fn skill(&self, folder: &str) -> &Self {
        let name = folder.rsplit('/').next().unwrap();
        let text = format!("---\nname: {name}\ndescription: {folder}\n---\nBody of {name}.\n");
        self.write(&format!("{folder}/SKILL.md"), text)
    }

    #[cfg(unix)]
    fn link(&self, link: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.path.join(link)).unwrap();
        self
    }

    fn config(&self) -> SkillsConfig {
        SkillsConfig::new().dir(&self.path)
    }
}

async fn inventory(config: SkillsConfig) -> Inventory {
    SkillsSource::new(config).inventory().await.clone()
}

fn names(inventory: &Inventory) -> Vec<&str> {
    inventory
        .skills()
        .iter()
        .map(|skill| skill.name())
        .collect()
}
