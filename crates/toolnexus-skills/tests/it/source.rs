use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use toolnexus_core::testing::check_source;
use toolnexus_core::{NoticeKind, ToolSource};
use toolnexus_skills::{Skill, SkillsConfig, SkillsSource};

use crate::{Folder, inventory, names};

fn data(names: &[&str]) -> Vec<Skill> {
    names
        .iter()
        .map(|name| Skill::new(name, "data", ""))
        .collect()
}

#[tokio::test]
async fn skills_pass_the_contract() {
    let folder = Folder::new();
    let source = SkillsSource::new(folder.skill("demo").config());
    check_source(&source, "skill", json!({"name": "demo"})).await;
}

#[tokio::test]
async fn with_no_skills_there_is_no_prompt_and_no_tool() {
    let source = SkillsSource::new(Folder::new().config());
    assert!(source.tools().await.unwrap().is_empty());
    assert_eq!(source.instructions(), None);
}

#[tokio::test]
async fn the_prompt_is_a_preamble_and_sorted_lines() {
    let source = SkillsSource::new(SkillsConfig::new().skills(data(&["b", "a"])));
    source.tools().await.unwrap();
    let prompt = source.instructions().unwrap();
    let (preamble, list) = prompt.split_once("\n\n").unwrap();
    assert!(preamble.contains("`skill` tool"));
    assert_eq!(list, "## Available Skills\n- **a**: data\n- **b**: data");
}

#[tokio::test]
async fn folders_come_before_data_and_data_before_providers() {
    let folder = Folder::new();
    let provided = || async {
        Ok(["a", "b", "c"]
            .map(|n| Skill::new(n, "provider", ""))
            .to_vec())
    };
    let config = SkillsConfig::new()
        .provider(provided)
        .skills(data(&["a", "b"]));
    let inventory = inventory(config.dir(&folder.skill("a").path)).await;
    let winners: Vec<_> = inventory.skills().iter().map(Skill::description).collect();
    assert_eq!(winners, ["a", "data", "provider"]);
    assert_eq!(inventory.skipped().len(), 3);
}

#[tokio::test]
async fn a_provider_runs_once_and_not_before_it_is_needed() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    let source = SkillsSource::new(SkillsConfig::new().provider(move || {
        counter.fetch_add(1, Ordering::Relaxed);
        async { Ok(data(&["a"])) }
    }));
    assert_eq!(runs.load(Ordering::Relaxed), 0);
    source.tools().await.unwrap();
    source.tools().await.unwrap();
    assert_eq!(runs.load(Ordering::Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_fails_panics_or_hangs_harms_nothing_else() {
    let config = SkillsConfig::new()
        .provider(|| async { anyhow::bail!("no database") })
        .provider(|| async { panic!("boom") })
        .provider(std::future::pending)
        .skills(data(&["a"]));
    let source = SkillsSource::new(config);
    assert_eq!(names(source.inventory().await), ["a"]);
    let report = source.report();
    assert!(
        report
            .notices()
            .iter()
            .all(|notice| notice.kind() == NoticeKind::Skipped)
    );
    let messages: Vec<_> = report
        .notices()
        .iter()
        .map(|notice| notice.message())
        .collect();
    assert_eq!(
        messages,
        [
            "unreadable: a skill provider failed: no database",
            "unreadable: a skill provider panicked",
            "unreadable: a skill provider took over 30s",
        ]
    );
}

#[tokio::test]
async fn the_filter_chooses_and_disabling_subtracts_after_it() {
    let all = || SkillsConfig::new().skills(data(&["a", "b", "c"]));
    assert_eq!(
        names(&inventory(all().filter([("a", true), ("b", false)])).await),
        ["a"]
    );
    assert_eq!(
        names(&inventory(all().filter([("b", false)])).await),
        ["a", "c"]
    );

    let config = all()
        .disable(["a", "nothing"])
        .filter([("a", true), ("b", true), ("typo", true)]);
    let inventory = inventory(config).await;
    assert_eq!(names(&inventory), ["b"]);
    let [warning] = inventory.warnings() else {
        panic!("{inventory:?}")
    };
    assert_eq!(
        warning.message(),
        "the filter names `typo`, and there is no such skill"
    );
}
