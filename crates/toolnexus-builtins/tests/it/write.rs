use serde_json::json;
use toolnexus_builtins::{BuiltinsConfig, select_builtins};
use toolnexus_core::{Context, ErrorKind};

use crate::{Project, assert_has, snapshot};

#[tokio::test]
async fn write_creates_folders_and_leaves_nothing_else() {
    let project = Project::new();
    project
        .ok("write", json!({"path": "a/b/c.txt", "content": "one"}))
        .await;
    project
        .ok("write", json!({"path": "a/b/c.txt", "content": "two\r\n"}))
        .await;
    assert_eq!(project.read("a/b/c.txt"), r"two\r\n");
    assert_eq!(snapshot(&project.dir).len(), 3);
}

#[tokio::test]
async fn write_refuses_a_folder_and_a_path_through_a_file() {
    let project = Project::new();
    project.write("dir/file", "x");
    assert_has(
        &project
            .fails("write", json!({"path": "dir", "content": ""}))
            .await,
        "is a folder",
    );
    project
        .fails("write", json!({"path": "dir/file/more", "content": ""}))
        .await;
}

#[tokio::test]
async fn a_missing_text_is_an_error_also_without_a_toolkit() {
    let project = Project::new();
    project.write("f", "old");
    let tools = select_builtins(BuiltinsConfig::new().working_dir(&project.dir));
    for (name, args) in [
        ("write", json!({"path": "f"})),
        ("edit", json!({"path": "f", "oldString": "old"})),
    ] {
        project.fails(name, args.clone()).await;
        let tool = tools
            .iter()
            .find(|tool| tool.spec().name() == name)
            .unwrap();
        let outcome = tool
            .call(args.as_object().unwrap().clone(), &Context::new())
            .await;
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidArguments);
    }
    assert_eq!(project.read("f"), "old");
}

#[cfg(unix)]
#[tokio::test]
async fn permissions_and_links_survive_every_kind_of_change() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let project = Project::new();
    let (real, link) = (
        project.write("real/run.sh", "a\n").dir.join("real/run.sh"),
        project.dir.join("link"),
    );
    fs::set_permissions(&real, fs::Permissions::from_mode(0o750)).unwrap();
    symlink("real/run.sh", &link).unwrap();
    let patch = "*** Begin Patch\n*** Update File: link\n-c\n+d\n*** End Patch";
    for (tool, args, expected) in [
        ("write", json!({"path": "link", "content": "b\n"}), r"b\n"),
        (
            "edit",
            json!({"path": "link", "oldString": "b", "newString": "c"}),
            r"c\n",
        ),
        ("apply_patch", json!({"patchText": patch}), r"d\n"),
    ] {
        project.ok(tool, args).await;
        assert_eq!(project.read("real/run.sh"), expected);
        assert!(link.is_symlink());
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
}

#[tokio::test]
async fn a_path_that_ends_in_a_slash_is_no_file() {
    let refusal = Project::new()
        .fails("write", json!({"path": "new/", "content": "x"}))
        .await;
    assert_eq!(refusal, "`new/` names a folder, not a file");
}
