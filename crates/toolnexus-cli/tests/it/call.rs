use fixture_servers::{FaultServer, is_running};
use serde_json::json;

use crate::Project;

#[test]
fn a_call_prints_its_text_or_its_whole_result() {
    let project = Project::mixed();
    let run = project.run(&["call", "demo_echo", r#"{"text": "héllo"}"#]);
    assert_eq!((run.code, run.stdout.as_str()), (0, "héllo\n"));
    let run = project.run(&["call", "demo_count", r#"{"text": "a b"}"#, "--json"]);
    assert_eq!(
        run.json()["structuredContent"],
        json!({"words": 2, "characters": 3})
    );
}

#[test]
fn a_call_to_one_server_does_not_wait_for_another() {
    let [quick, never] = [json!({}), json!({"silentOn": "initialize"})].map(FaultServer::new);
    let project = Project::new(
        json!({"never": never.entry_with(json!({"timeout": 900})), "quick": quick.entry()}),
    );
    assert_eq!(project.run(&["call", "quick_echo"]).code, 0);
}

#[test]
fn arguments_come_from_stdin_however_they_were_saved() {
    let run = Project::mixed().run_with(
        &["call", "demo_echo", "-", "--config", "mcp.json"],
        b"\xEF\xBB\xBF{\"text\": \"a\",}\r\n",
    );
    assert_eq!((run.code, run.stdout.as_str()), (0, "a\n"));
}

#[test]
fn a_tool_that_ran_and_failed_exits_with_one() {
    let run = Project::new(json!({})).run(&["call", "read", r#"{"path": "missing.txt"}"#]);
    assert!(
        run.code == 1 && run.stdout.contains("missing.txt"),
        "{run:?}"
    );
}

#[test]
fn a_call_that_cannot_run_exits_with_two_and_says_how_to_correct_it() {
    let project = Project::mixed();
    project
        .run(&["call", "demo_ecoh"])
        .assert_refused("Did you mean `demo_echo`?");
    project
        .run(&["call", "echo"])
        .assert_refused("Did you mean `demo_echo`?");
    project
        .run(&["call", "demo_echo"])
        .assert_refused("invalid arguments for `demo_echo`");
    project
        .run(&["call", "demo_echo", "{\"text\""])
        .assert_refused("the arguments are not JSON, at 1:");
    project
        .run(&["call", "demo_echo", "[1]"])
        .assert_refused("must be a JSON object");
    project
        .run(&["call", "broken_x"])
        .assert_refused("error: the MCP server `broken` did not start");
    project
        .run(&["call", "question", r#"{"questions": [{"question": "?"}]}"#])
        .assert_refused("nobody is there");
}

#[cfg(target_os = "linux")]
#[test]
fn the_root_confines_the_file_tools_and_the_sandbox_confines_bash() {
    let project = Project::new(json!({}));
    std::fs::create_dir(project.0.path().join("root")).unwrap();
    let run = project.run(&[
        "call",
        "read",
        r#"{"path": "../mcp.json"}"#,
        "--root",
        "root",
    ]);
    assert!(
        run.code == 1 && run.stdout.contains("is outside"),
        "{run:?}"
    );
    let run = project.run(&[
        "call",
        "bash",
        r#"{"command": "touch in ../out"}"#,
        "--root",
        "root",
        "--sandbox",
    ]);
    assert!(
        run.code == 1
            && project.0.path().join("root/in").exists()
            && !project.0.path().join("out").exists(),
        "{run:?}"
    );
    assert!(
        project
            .run(&["call", "read", r#"{"path": ".."}"#, "--no-network"])
            .stdout
            .contains("is outside")
    );
    project
        .run(&["call", "bash", "--read-only"])
        .assert_refused("the tool `bash` is off");
    project
        .run(&["tools", "--root", "missing"])
        .assert_refused("cannot use the folder missing");
}

#[cfg(unix)]
#[test]
fn a_signal_ends_the_servers_too() {
    for (script, awaited) in [
        (json!({}), "tools/call"),
        (json!({"startDelay": 600_000}), "start"),
    ] {
        let server = FaultServer::new(script);
        let project = Project::new(json!({"s": server.entry()}));
        let mut child = project
            .command(&["call", "s_hang", "--config", "mcp.json"])
            .spawn()
            .unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(server.wait_for(awaited, 1));

        assert!(
            std::process::Command::new("kill")
                .arg(child.id().to_string())
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(!is_running(server.pids()[0]));
    }
}
