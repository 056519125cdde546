//! A check for changes goes by the times of files, and still sees all that a scan would.

use std::fs;
use std::time::Duration;

use toolnexus_core::ToolSource;
use toolnexus_skills::{SkillsConfig, SkillsSource};

use crate::Folder;

/// Loads the source, and checks it once its files are old enough for their times to be trusted.
async fn settle(source: &SkillsSource) {
    source.reload_tools().await.unwrap();
    tokio::time::sleep(Duration::from_millis(50)).await;
    assert!(!source.tools_outdated().await && !source.tools_outdated().await);
}

#[tokio::test]
async fn each_kind_of_change_is_seen_by_the_next_check() {
    let (folder, other) = (Folder::new(), Folder::new());
    folder.skill("group/a").write("group/a/scripts/run", "");
    let changes: [(&str, &dyn Fn()); _] = [
        ("a new skill", &|| _ = folder.skill("group/b")),
        ("a skill in a skill", &|| {
            _ = folder.skill("group/a/scripts/c")
        }),
        ("a text of the same length", &|| {
            folder.write(
                "group/a/SKILL.md",
                "---\nname: a\ndescription: group/A\n---\nBody of a.\n",
            );
        }),
        ("a removed skill", &|| {
            fs::remove_dir_all(folder.path.join("group/b")).unwrap()
        }),
        ("a folder that was missing", &|| _ = other.skill("later/d")),
        #[cfg(unix)]
        ("a broken link", &|| {
            _ = folder.link("e", other.path.join("e"))
        }),
        #[cfg(unix)]
        ("the target of that link", &|| _ = other.skill("e")),
    ];
    let config = SkillsConfig::new().dir(&folder.path);
    let source = SkillsSource::new(config.dir(other.path.join("later")));
    for (what, change) in changes {
        settle(&source).await;
        change();
        assert!(source.tools_outdated().await, "{what}");
        assert!(source.tools_outdated().await, "{what}, until it is loaded");
    }
    settle(&source).await;
    folder.write("group/a/notes.md", "This is no skill.");
    assert!(!source.tools_outdated().await);
}

#[tokio::test]
async fn among_many_a_new_skill_is_seen_at_once_and_an_edit_in_its_turn() {
    let folder = Folder::new();
    for n in 0..2000 {
        folder.skill(&format!("skill-{n}"));
    }
    let source = SkillsSource::new(folder.config());
    settle(&source).await;
    folder.skill("new");
    assert!(source.tools_outdated().await);

    for n in [0, 1999] {
        settle(&source).await;
        folder.write(
            &format!("skill-{n}/SKILL.md"),
            "---\ndescription: Other.\n---\n",
        );
        assert!(source.tools_outdated().await || source.tools_outdated().await);
    }
}
