//! The chat, in a pseudo-terminal.

use std::process::Stdio;

use fixture_providers::ScriptedProvider;
use fixture_servers::{Sent, wait_until, wait_until_gone};
use rexpect::session::{PtySession, spawn_command};
use serde_json::json;

use crate::Project;
use crate::run::{calls, last_message, provider, says};

pub(crate) fn start(project: &Project, model: &ScriptedProvider, flags: &[&str]) -> PtySession {
    let mut command = project.command(
        &[
            &["run", "--model", "m", "--base-url", &model.url("/v1")],
            flags,
        ]
        .concat(),
    );
    command
        .env("TERM", "xterm")
        .stdin(Stdio::inherit())
        .stdout(Stdio::inherit())
        .stderr(Stdio::inherit());
    spawn_command(command, Some(30_000)).unwrap()
}

/// Waits for a text, then types.
#[track_caller]
pub(crate) fn after(terminal: &mut PtySession, shown: &str, keys: &str) {
    terminal.exp_string(shown).unwrap();
    terminal.send(keys).unwrap();
    terminal.flush().unwrap();
}

#[test]
fn lines_can_be_edited_and_recalled_and_a_switch_applies_to_the_next_turn() {
    let (project, model) = (
        Project::new(json!({})),
        provider([says("First\x1b[2J."), says("Second.")]),
    );
    let terminal = &mut start(&project, &model, &[]);
    after(terminal, "> ", "Helo\x1b[Dl\r");
    after(terminal, "First [2J.", "");
    after(terminal, "> ", "/tools disable bash session\r");
    after(terminal, "`bash` is off", "");
    after(terminal, "> ", "\x1b[A\x1b[A\r");
    after(terminal, "Second.", "");
    after(terminal, "> ", "\x04");
    terminal.exp_eof().unwrap();

    assert_eq!(last_message(&model), "Hello");
    let has_bash = |turn: usize| {
        model.received()[turn].json()["tools"]
            .to_string()
            .contains("\"bash\"")
    };
    assert!(has_bash(0) && !has_bash(1));
}

#[test]
fn it_asks_before_a_tool_that_is_not_read_only() {
    let write = |path| calls("write", json!({"path": path, "content": ""}));
    let model = provider([
        calls("glob", json!({"pattern": "*"})),
        write("no"),
        write("yes"),
        write("stopped"),
    ]);
    let project = Project::new(json!({}));
    let terminal = &mut start(&project, &model, &[]);
    after(terminal, "> ", "Go.\r");
    after(terminal, "glob: mcp.json", "");
    after(terminal, "[y/N]", "not that file\r");
    after(terminal, "declined it, and said: not that file", "");
    after(terminal, "[y/N]", "y\r");
    after(terminal, "write: ", "");
    after(terminal, "[y/N]", "\x03");
    after(terminal, "Stopped.", "");
    after(terminal, "> ", "/exit\r");
    terminal.exp_eof().unwrap();
    assert_eq!(
        ["no", "yes", "stopped"].map(|file| project.0.path().join(file).exists()),
        [false, true, false]
    );
}

#[tokio::test]
async fn ctrl_c_stops_a_stream_or_a_tool_and_the_chat_goes_on() {
    let endless =
        Sent::events([&json!({"choices": [{"delta": {"content": "On and on"}}]})]).stalled();
    let model = provider([
        endless,
        calls("bash", json!({"command": "echo $$ > pid; sleep 600"})),
        says("Still here."),
    ]);
    let project = Project::new(json!({}));
    let terminal = &mut start(&project, &model, &["--yes", "--session", "s.json"]);
    after(terminal, "> ", "Talk.\r");
    after(terminal, "On and on", "\x03");
    after(terminal, "Stopped.", "");
    after(terminal, "> ", "Sleep.\r");

    let read = |file| std::fs::read_to_string(project.0.path().join(file)).unwrap_or_default();
    wait_until("bash runs", || read("pid").ends_with('\n')).await;
    assert!(read("s.json").contains("sleep 600"));
    after(terminal, "bash {", "\x03");
    after(terminal, "Stopped.", "");
    wait_until_gone(read("pid").trim().parse().unwrap()).await;
    after(terminal, "> ", "And now?\r");
    after(terminal, "Still here.", "");
    assert_eq!(model.received()[2].json()["messages"][5]["role"], "tool");
    assert_eq!(
        model.received()[2].json()["messages"][2]["content"],
        "On and on"
    );
}

#[test]
fn keys_that_were_typed_ahead_approve_nothing() {
    let model = provider([
        calls(
            "bash",
            json!({"command": "until [ -e go ]; do sleep 0.05; done"}),
        ),
        calls("write", json!({"path": "unread", "content": ""})),
        says("Done."),
    ]);
    let project = Project::new(json!({}));
    let terminal = &mut start(&project, &model, &["Go."]);
    after(terminal, "[y/N]", "y\r");
    after(terminal, "\n", "y\ry\r");
    std::fs::write(project.0.path().join("go"), "").unwrap();
    after(terminal, "Allow `write`", "");
    after(terminal, "[y/N]", "n\r");
    after(terminal, "Done.", "");
    assert!(!project.0.path().join("unread").exists());
}

#[test]
fn a_session_has_one_run_at_a_time() {
    let (project, model) = (Project::new(json!({})), provider([says("Ok.")]));
    let terminal = &mut start(&project, &model, &["--session", "s.json"]);
    let url = model.url("/v1");
    let other = || {
        project.run(&[
            "run",
            "Go.",
            "--model",
            "m",
            "--base-url",
            &url,
            "--session",
            "s.json",
        ])
    };
    after(terminal, "> ", "");
    other().assert_refused("another run is using it");
    after(terminal, "", "/exit\r");
    terminal.exp_eof().unwrap();
    assert_eq!(other().code, 0);
    assert_eq!(std::fs::read_dir(project.0.path()).unwrap().count(), 2);
}

#[test]
fn an_approval_shows_the_diff_and_what_would_reorder_the_text_and_a_command_has_no_terminal() {
    let model = provider([
        calls("write", json!({"path": "a", "content": "one\u{202E}two\n"})),
        calls("bash", json!({"command": "read answer < /dev/tty"})),
        says("Ok."),
    ]);
    let project = Project::new(json!({}));
    let terminal = &mut start(&project, &model, &["Go."]);
    after(terminal, r#""one\u202etwo\n""#, "");
    after(terminal, r"+one\u202etwo", "");
    after(terminal, "[y/N]", "y\r");
    after(terminal, "Allow `bash`", "");
    after(terminal, "[y/N]", "y\r");
    after(terminal, "/dev/tty: No such device", "");
    terminal.exp_eof().unwrap();
}

#[test]
fn a_terminal_gets_a_results_escape_sequences_as_text_and_a_pipe_gets_them_unchanged() {
    let (project, text) = (Project::new(json!({})), "a\x1b[2Jb\u{202E}c\n");
    std::fs::write(project.0.path().join("f"), text).unwrap();
    let args = ["call", "read", r#"{"path": "f"}"#];
    assert_eq!(project.run(&args).stdout, text);
    let mut command = project.command(&args);
    command.stdout(Stdio::inherit());
    let shown = spawn_command(command, Some(30_000))
        .unwrap()
        .exp_eof()
        .unwrap();
    assert_eq!(shown.trim_end(), r"a\u001b[2Jb\u202ec");
}
