use std::fs;

use serde_json::json;

use crate::{Project, SKILLS};

fn loaded(project: &Project, flags: &[&str]) -> String {
    let tools = project
        .run(&[&["tools", "--format", "json"], flags].concat())
        .json();
    Vec::from_iter(
        tools
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap()),
    )
    .join(" ")
}

#[test]
fn switches_last_between_runs_and_the_flag_beats_the_files() {
    let project = Project::new(json!({}));
    let minimal = |flags: &[&str]| loaded(&project, &[&["--preset", "minimal"], flags].concat());
    assert_eq!(
        project.run(&["tools", "disable", "bash", "global"]).stdout,
        "`bash` is off in the global scope.\n"
    );
    project.run(&["tools", "enable", "grep"]);
    assert!(project.0.path().join(".toolnexus/tools.toml").is_file());
    assert_eq!(minimal(&[]), "read write edit grep");
    assert_eq!(minimal(&["--tools", "-read,bash"]), "bash write edit grep");
    project
        .run(&["call", "bash"])
        .assert_refused("`bash` is switched off in the global scope");
    assert!(
        project
            .run(&["tools", "states"])
            .stdout
            .contains("bash         off           global")
    );

    project
        .run(&["tools", "--tools", "a,,b"])
        .assert_refused("is not an id");
    project
        .run(&["--tools=-bash", "tools", "--tools", "read"])
        .assert_refused("on the same side");
    project
        .run(&["tools", "--tools=-bash", "--tools", "bash"])
        .assert_refused("both on and off");
    project
        .run(&["tools", "disable", "", "global"])
        .assert_refused("the id is empty");
    project
        .run(&["tools", "--preset", "huge"])
        .assert_refused("unknown preset");
}

#[test]
fn the_project_s_file_is_found_from_a_folder_below_and_a_session_has_its_own() {
    let project = Project::new(json!({}));
    project.run(&["tools", "disable", "builtin"]);
    fs::create_dir(project.0.path().join("below")).unwrap();
    let below = |args: &[&str]| {
        let mut command = project.command(args);
        command
            .current_dir(project.0.path().join("below"))
            .env("TOOLNEXUS_SESSION", "session.toml")
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(below(&["tools"]), b"");
    below(&["tools", "enable", "builtin", "session"]);
    assert!(below(&["tools"]).starts_with(b"NAME") && loaded(&project, &[]).is_empty());
    project
        .run(&["tools", "enable", "bash", "session"])
        .assert_refused("TOOLNEXUS_SESSION");
}

#[test]
fn processes_that_write_at_once_lose_no_switch() {
    let project = Project::new(json!({}));
    let children = Vec::from_iter((0..16).map(|n| {
        project
            .command(&["tools", "disable", &format!("tool_{n}")])
            .spawn()
            .unwrap()
    }));
    assert!(
        children
            .into_iter()
            .all(|child| child.wait_with_output().unwrap().status.success())
    );
    assert_eq!(
        fs::read_to_string(project.0.path().join(".toolnexus/tools.toml"))
            .unwrap()
            .matches(" = false")
            .count(),
        16
    );
}

#[test]
fn a_broken_file_and_an_unknown_id_each_warn_once() {
    let project = Project::new(json!({}));
    fs::create_dir(project.0.path().join(".toolnexus")).unwrap();
    fs::write(
        project.0.path().join(".toolnexus/tools.toml"),
        "[tools]\nbash = nope\n",
    )
    .unwrap();
    let run = project.run(&["tools", "--tools", "-bsah"]);
    let warnings = Vec::from_iter(run.stderr.lines());
    assert!(
        run.code == 0
            && warnings.len() == 2
            && warnings[0].contains("tools.toml:2:")
            && warnings[1].contains("`bsah`"),
        "{run:?}"
    );
}

#[test]
fn search_gives_tools_and_skills_best_first() {
    let project = Project::mixed();
    let found = project
        .run(&["search", "count", "words", "--json", "--limit", "1"])
        .json();
    assert_eq!(
        (
            found.as_array().unwrap().len(),
            &found[0]["name"],
            &found[0]["inputSchema"]["type"]
        ),
        (1, &json!("demo_count"), &json!("object"))
    );
    assert!(
        project
            .run(&["search", "greet someone", "--skills", SKILLS])
            .stdout
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("hello-world  skill")
    );
    assert_eq!(
        project.run(&["search", "zebra", "--json"]).json(),
        json!([])
    );
}
