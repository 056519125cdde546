use toolnexus_skills::{SkillsConfig, SkipReason};

use crate::{Folder, inventory, names};

#[tokio::test]
async fn only_git_and_node_modules_are_skipped() {
    let folder = Folder::new();
    folder
        .skill(".hidden/dotted")
        .skill("ignored")
        .write(".gitignore", "ignored\n");
    folder
        .skill("outer")
        .skill("outer/deep/inner")
        .skill(".git/a")
        .skill("node_modules/b");
    folder.write("upper/SKILL.MD", "---\nname: upper\n---\n");
    let inventory = inventory(folder.config()).await;
    assert_eq!(
        names(&inventory),
        ["dotted", "ignored", "inner", "outer", "upper"]
    );
}

#[tokio::test]
async fn the_first_root_wins_a_name_and_within_it_the_shallowest() {
    let folder = Folder::new();
    folder.skill("z/a/same").skill("z/same").skill("a/same");
    let config = SkillsConfig::new()
        .dir(folder.path.join("z"))
        .dir(folder.path.join("a"));
    let inventory = inventory(config).await;
    assert_eq!(inventory.get("same").unwrap().description(), "z/same");

    let losers = inventory
        .skipped()
        .iter()
        .map(|loser| (loser.reason(), loser.path().unwrap()));
    let loser = |path: &str| folder.path.join(path);
    let expected = [loser("z/a/same/SKILL.md"), loser("a/same/SKILL.md")];
    assert!(losers.eq(expected.iter().map(|path| (SkipReason::Duplicate, &**path))));
    assert!(
        inventory.skipped()[0]
            .to_string()
            .ends_with("z/same/SKILL.md")
    );
}

#[tokio::test]
async fn roots_that_overlap_load_each_skill_once() {
    let folder = Folder::new();
    folder
        .skill("sub/one")
        .skill("two")
        .skill("node_modules/pkg/three");
    let config = SkillsConfig::new()
        .dir(folder.path.join("sub"))
        .dir(&folder.path);
    let config = config
        .dir(folder.path.join("two"))
        .dir(folder.path.join("node_modules/pkg"));
    let inventory = inventory(config).await;
    assert_eq!(names(&inventory), ["one", "three", "two"]);
    assert_eq!(inventory.skipped(), []);
}

#[cfg(unix)]
#[tokio::test]
async fn links_load_once_cycles_end_and_a_dangling_link_is_reported() {
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    elsewhere
        .skill("linked")
        .link("linked/back", folder.path.join("root"));
    elsewhere.write("text.md", "---\nname: stowed\n---\n");
    folder
        .skill("root/real")
        .skill("outside")
        .write("root/stowed/note", "");
    folder.link("root/stowed/SKILL.md", elsewhere.path.join("text.md"));
    folder
        .link("root/one", elsewhere.path.join("linked"))
        .link("root/two", "one");
    folder
        .link("root/alias", "real")
        .link("root/real/cycle", "..")
        .link("root/up", "..");
    folder.link("root/dangling", "gone");

    let inventory = inventory(SkillsConfig::new().dir(folder.path.join("root"))).await;
    assert_eq!(names(&inventory), ["linked", "real", "stowed"]);
    let [dangling] = inventory.skipped() else {
        panic!("{:?}", inventory.skipped())
    };
    assert_eq!(dangling.reason(), SkipReason::Unreadable);
    assert_eq!(dangling.path().unwrap(), folder.path.join("root/dangling"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_missing_root_a_pipe_and_a_huge_file_are_unreadable_and_harm_nothing_else() {
    let folder = Folder::new();
    folder
        .skill("fine")
        .write("huge/SKILL.md", format!("---\n{}", "x".repeat(5 << 20)));
    let pipe = folder.write("pipe/note", "").path.join("pipe/SKILL.md");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(pipe)
            .status()
            .unwrap()
            .success()
    );

    let inventory = inventory(folder.config().dir(folder.path.join("missing"))).await;
    assert_eq!(names(&inventory), ["fine"]);
    let reasons: Vec<_> = inventory
        .skipped()
        .iter()
        .map(|skipped| skipped.reason())
        .collect();
    assert_eq!(reasons, [SkipReason::Unreadable; 3]);
    assert!(
        inventory.skipped()[0]
            .to_string()
            .ends_with("larger than the limit of 4 MiB")
    );
}

#[tokio::test]
async fn a_root_may_be_relative_or_start_with_a_tilde() {
    let relative = inventory(SkillsConfig::new().dir("../../fixtures/skills")).await;
    assert!(
        relative
            .get("hello-world")
            .unwrap()
            .path()
            .unwrap()
            .is_absolute()
    );

    let in_home = inventory(SkillsConfig::new().dir("~/no such skills")).await;
    let expected = std::env::home_dir().unwrap().join("no such skills");
    assert_eq!(in_home.skipped()[0].path().unwrap(), expected);
}
