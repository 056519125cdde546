//! The main job, from end to end.

use std::process::Command;

use fixture_servers::is_running;
use serde_json::json;
use toolnexus::{Status, Toolkit};

use crate::{detail, output};

/// The processes in the group of a server.
fn processes(toolkit: &Toolkit, source: &str) -> Vec<u32> {
    let group = detail(toolkit, source, "pid");
    let ps = String::from_utf8(
        Command::new("ps")
            .args(["-A", "-o", "pgid=,pid="])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let pairs = ps.lines().filter_map(|line| line.trim().split_once(' '));
    pairs
        .filter(|(pgid, _)| *pgid == group)
        .map(|(_, pid)| pid.trim().parse().unwrap())
        .collect()
}

#[tokio::test]
async fn a_claude_desktop_config_and_a_skills_folder_become_one_toolkit() {
    let folder = tempfile::tempdir().unwrap();
    let (marker, config) = (
        folder.path().join("marker.txt"),
        folder.path().join("claude_desktop_config.json"),
    );
    std::fs::write(&marker, "the marker ✓\n").unwrap();
    let node = xtask::peer("node");
    let servers = json!({
        "filesystem": {"command": "npx", "args": ["--offline", "@modelcontextprotocol/server-filesystem", folder.path()], "cwd": node},
        "everything": {"command": "npx", "args": ["--offline", "@modelcontextprotocol/server-everything"], "cwd": node},
        "broken": {"command": "node", "args": ["no-such-server.js"]},
        "time": {
            "command": "uvx",
            "args": ["--constraints", xtask::root().join("xtask/peers/requirements.txt"), "mcp-server-time"],
            "env": {"UV_CACHE_DIR": xtask::peer("uv-cache"), "UV_PYTHON": xtask::peer("python/bin/python")},
            "inheritEnv": true,
            "startupTimeout": 300,
        },
    });
    std::fs::write(
        &config,
        json!({"globalShortcut": "", "mcpServers": servers}).to_string(),
    )
    .unwrap();
    let toolkit = Toolkit::builder()
        .mcp_config(config)
        .skills_dir(xtask::root().join("fixtures/skills"));
    let toolkit = toolkit.build().await.unwrap();

    let tools = toolkit.tools();
    let listed = |source: &str| {
        let of_source = tools
            .iter()
            .map(|tool| tool.spec())
            .filter(|spec| spec.origin().unwrap().source().name() == source);
        Vec::from_iter(of_source.map(|spec| {
            spec.name()
                .trim_start_matches(&format!("{source}_"))
                .to_owned()
        }))
        .join(" ")
    };
    assert_eq!(
        listed("filesystem"),
        "read_file read_text_file read_media_file read_multiple_files write_file edit_file create_directory \
         list_directory list_directory_with_sizes directory_tree move_file search_files get_file_info \
         list_allowed_directories"
    );
    assert_eq!(
        listed("everything"),
        "echo get-annotated-message get-env get-resource-links get-resource-reference get-structured-content \
         get-sum get-tiny-image gzip-file-as-resource toggle-simulated-logging toggle-subscriber-updates \
         trigger-long-running-operation simulate-research-query"
    );
    assert_eq!(listed("time"), "get_current_time convert_time");
    assert_eq!(
        (listed("skills").as_str(), tools.len()),
        ("skill", 14 + 13 + 2 + 1 + 10)
    );
    assert!(toolkit.skills_prompt().contains("- **hello-world**: "));

    let status = toolkit.mcp_status();
    assert_eq!(
        ["filesystem", "everything", "time"].map(|name| &status[name]),
        [&Status::Connected; 3]
    );
    let cause = status["broken"].cause().unwrap();
    assert!(
        cause.contains("it exited with code 1") && cause.contains("Cannot find module"),
        "{cause}"
    );

    let read = toolkit
        .execute("filesystem_read_text_file", json!({"path": marker}))
        .await
        .unwrap();
    assert_eq!(
        json!(read),
        json!({"content": [{"type": "text", "text": "the marker ✓\n"}], "structuredContent": {"content": "the marker ✓\n"}})
    );
    assert_eq!(
        (
            read.output().as_str(),
            read.metadata().len(),
            read.is_error()
        ),
        ("the marker ✓\n", 0, false)
    );
    let noon = json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
    assert!(
        output(&toolkit, "time_convert_time", noon)
            .await
            .contains("T21:00:00+09:00")
    );
    // This keeps the server alive past the end of its stdin.
    output(&toolkit, "everything_toggle-simulated-logging", json!({})).await;

    let groups =
        ["mcp:filesystem", "mcp:everything", "mcp:time"].map(|source| processes(&toolkit, source));
    assert!(
        groups.iter().all(|group| group.len() > 1),
        "each launcher has a child: {groups:?}"
    );
    toolkit.close().await.unwrap();
    assert_eq!(
        groups.concat().into_iter().find(|&pid| is_running(pid)),
        None
    );
}

#[tokio::test]
async fn a_pinned_repository_is_the_only_one_that_the_git_server_sees() {
    let repo = tempfile::tempdir().unwrap();
    assert!(
        Command::new("git")
            .args(["init", "--quiet", "--initial-branch=pinned"])
            .arg(repo.path())
            .status()
            .unwrap()
            .success()
    );
    let toolkit = crate::connect(
        &json!({"command": "mcp-server-git", "prefix": "", "pin": {"repo_path": repo.path()}}),
    )
    .await;

    assert!(
        toolkit.tools().iter().all(|tool| !tool
            .spec()
            .input_schema()
            .to_string()
            .contains("repo_path"))
    );
    let status = output(&toolkit, "git_status", json!({"repo_path": xtask::root()})).await;
    assert!(status.contains("On branch pinned"), "{status}");
}
