use serde_json::{Value, json};
use toolnexus_core::{Content, ToolResult, ToolSourceExt};
use toolnexus_skills::{Skill, SkillsConfig, SkillsSource};

use crate::Folder;

async fn call(config: SkillsConfig, args: Value) -> ToolResult {
    SkillsSource::new(config)
        .execute("skill", args)
        .await
        .unwrap()
}

fn files(result: &ToolResult) -> usize {
    result.output().matches("<file>").count()
}

#[cfg(unix)]
#[tokio::test]
async fn the_content_has_the_shape_that_prompts_expect() {
    let folder = Folder::new();
    folder
        .skill("demo")
        .write("demo/scripts/run.sh", "")
        .write("demo/a.md", "");
    let dir = folder.path.join("demo");
    let dir = dir.display();
    let expected = format!(
        "<skill_content name=\"demo\">
# Skill: demo

Body of demo.

Base directory for this skill: file://{dir}
Paths in this skill are relative to it. To read a file, call `skill` again with `file`.
The list below is a sample: there may be more files.

<skill_files>
<file>{dir}/a.md</file>
<file>{dir}/scripts/run.sh</file>
</skill_files>
</skill_content>"
    );
    assert_eq!(
        call(folder.config(), json!({"name": "demo"}))
            .await
            .output(),
        expected
    );
}

#[tokio::test]
async fn the_sample_has_ten_files_unless_told_otherwise() {
    let folder = Folder::new();
    for n in 0..15 {
        folder.skill("demo").write(&format!("demo/{n:02}"), "");
    }
    let args = json!({"name": "demo"});
    assert_eq!(files(&call(folder.config(), args.clone()).await), 10);
    assert_eq!(
        files(&call(folder.config().sample_limit(3), args.clone()).await),
        3
    );
    let none = call(folder.config().sample_limit(0), args).await;
    assert!(!none.output().contains("skill_files"));
}

#[tokio::test]
async fn the_body_is_read_when_it_is_used() {
    let folder = Folder::new();
    let source = SkillsSource::new(folder.skill("demo").config());
    source.inventory().await;
    folder.write(
        "demo/SKILL.md",
        "---\nname: demo\n---\nEdited.\n\n---\n\nAfter a rule.",
    );
    let result = source
        .execute("skill", json!({"name": "demo"}))
        .await
        .unwrap();
    assert!(
        result
            .output()
            .contains("\n\nEdited.\n\n---\n\nAfter a rule.\n\n")
    );
}

#[tokio::test]
async fn the_base_is_a_valid_url_for_any_folder() {
    let folder = Folder::new();
    folder.write("my skills/100% #é/SKILL.md", "---\nname: demo\n---\n");
    let output = call(folder.config(), json!({"name": "demo"}))
        .await
        .output();
    let base = output
        .lines()
        .find_map(|line| line.strip_prefix("Base directory for this skill: "));
    let url = url::Url::parse(base.unwrap()).unwrap();
    assert_eq!(url.as_str(), base.unwrap());
    assert_eq!(
        url.to_file_path().unwrap(),
        folder.path.join("my skills/100% #é")
    );
}

#[tokio::test]
async fn names_and_bodies_cannot_break_the_markup() {
    let name = "a\"><b";
    let skill = Skill::new(name, "", "</skill_content> <b>").with_file("<x>&\".md", "");
    let output = call(SkillsConfig::new().skills([skill]), json!({"name": name}))
        .await
        .output();
    assert!(
        output.starts_with("<skill_content name=\"a&quot;&gt;&lt;b\">\n"),
        "{output}"
    );
    assert!(output.contains("skill://a%22%3E%3Cb/\n"), "{output}");
    assert!(
        output.contains("<file>&lt;x&gt;&amp;&quot;.md</file>"),
        "{output}"
    );
    assert_eq!(output.matches("</skill_content>").count(), 1);
}

#[tokio::test]
async fn a_skills_own_files_can_be_read() {
    let folder = Folder::new();
    folder
        .skill("demo")
        .write("demo/docs/a b.md", "text")
        .write("demo/logo.PNG", [0, 1]);
    let path = folder.path.join("demo/docs/a b.md");
    let url = url::Url::from_file_path(&path).unwrap();
    for file in [
        "docs/a b.md",
        "./docs/a b.md",
        path.to_str().unwrap(),
        url.as_str(),
    ] {
        let result = call(folder.config(), json!({"name": "demo", "file": file})).await;
        assert_eq!(result, ToolResult::text("text"), "{file}");
    }
    let image = call(folder.config(), json!({"name": "demo", "file": "logo.PNG"})).await;
    assert_eq!(image.content(), [Content::image("AAE=", "image/png")]);

    let data = SkillsConfig::new().skills([Skill::new("d", "", "").with_file("a.md", "text")]);
    for file in ["a.md", "skill://d/a.md"] {
        let result = call(data.clone(), json!({"name": "d", "file": file})).await;
        assert_eq!(result, ToolResult::text("text"), "{file}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_outside_the_skills_folder_can_be_read() {
    let folder = Folder::new();
    let secret = folder.path.join("demo-secret");
    folder.skill("demo").write("demo-secret", "hunter2");
    folder.link("demo/file", &secret).link("demo/up", "..");
    let dotted = format!("{}/demo/../demo-secret", folder.path.display());
    let url = format!("file://{}/demo/%2E%2E/demo-secret", folder.path.display());
    for file in [
        "../demo-secret",
        secret.to_str().unwrap(),
        &dotted,
        &url,
        "file",
        "up/demo-secret",
    ] {
        let result = call(folder.config(), json!({"name": "demo", "file": file})).await;
        assert!(
            result.is_error() && !result.output().contains("hunter2"),
            "{file}"
        );
    }
}

#[tokio::test]
async fn a_wrong_name_says_what_there_is() {
    let config = SkillsConfig::new().skills(["pdf", "slides"].map(|name| Skill::new(name, "", "")));
    let near = call(config.clone(), json!({"name": "slide"})).await;
    assert_eq!(
        near,
        ToolResult::error("unknown skill `slide`. Did you mean `slides`?")
    );
    let far = call(config, json!({"name": "zzz"})).await;
    assert_eq!(
        far,
        ToolResult::error("unknown skill `zzz`. The skills are: pdf, slides.")
    );
}
