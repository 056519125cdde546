use fixture_servers::{ScriptedHttp, Sent};
use serde_json::{Value, json};

use crate::{Project, Run};

pub(crate) fn says(text: &str) -> Sent {
    Sent::events([&json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]})])
}

pub(crate) fn calls(tool: &str, arguments: Value) -> Sent {
    let call = json!({"id": "a", "function": {"name": tool, "arguments": arguments.to_string()}});
    Sent::events([
        &json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
    ])
}

pub(crate) fn last_message(model: &ScriptedHttp) -> String {
    let body = model.received().last().unwrap().json();
    body["messages"].as_array().unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn run(project: &Project, model: &ScriptedHttp, args: &[&str]) -> Run {
    project.run(
        &[
            &["run", "--model", "m", "--base-url", &model.url("/v1")],
            args,
        ]
        .concat(),
    )
}

#[test]
fn the_answer_goes_to_stdout_and_the_calls_to_stderr() {
    let model = ScriptedHttp::queue([
        calls("demo_echo", json!({"text": "hi"})),
        says("It said hi."),
    ]);
    let run = run(
        &Project::mixed(),
        &model,
        &[
            "Echo hi.",
            "--system",
            "Be brief.",
            "--extra-body",
            r#"{"seed": 1}"#,
        ],
    );
    assert_eq!((run.code, &*run.stdout), (0, "It said hi.\n"));
    assert!(
        run.stderr
            .contains("→ demo_echo {\"text\":\"hi\"}\n✓ demo_echo: hi\n"),
        "{run:?}"
    );
    let body = model.received()[0].json();
    let system = body["messages"][0]["content"].as_str().unwrap();
    assert!(
        system.starts_with("Be brief.\n\n") && system.contains("Use `count`") && body["seed"] == 1
    );
}

#[test]
fn with_no_terminal_a_tool_that_writes_is_denied_unless_yes_is_given() {
    let project = Project::new(json!({}));
    for (flags, is_written) in [(&["Go."][..], false), (&["Go.", "--yes"], true)] {
        let model = ScriptedHttp::queue([
            calls("write", json!({"path": "a", "content": ""})),
            says("Ok."),
        ]);
        let run = run(&project, &model, flags);
        assert_eq!(project.0.path().join("a").exists(), is_written);
        assert_eq!(
            run.stderr.contains("no terminal to ask at; --yes"),
            !is_written,
            "{run:?}"
        );
    }
}

#[test]
fn with_no_terminal_a_question_goes_unanswered() {
    let model = ScriptedHttp::queue([
        calls("question", json!({"questions": [{"question": "Why?"}]})),
        says("Ok."),
    ]);
    assert_eq!(run(&Project::new(json!({})), &model, &["Go."]).code, 0);
    assert!(last_message(&model).contains("no terminal"));
}

#[test]
fn a_session_goes_on_where_an_error_ended_it() {
    let project = Project::new(json!({}));
    let model = ScriptedHttp::queue([
        calls("glob", json!({"pattern": "mcp.*"})),
        Sent::new(400, "text/plain", "No."),
        says("Ok."),
    ]);
    let failed = run(&project, &model, &["One.", "--session", "s.json"]);
    assert!(
        failed.code == 2 && failed.stderr.contains("HTTP 400: No."),
        "{failed:?}"
    );
    assert_eq!(
        run(&project, &model, &["Two.", "--session", "s.json"]).code,
        0
    );
    let sent = model.received()[2].json()["messages"].take();
    assert_eq!(
        [0, 2, 3].map(|index| sent[index]["content"].as_str().unwrap()),
        ["One.", "mcp.json", "Two."]
    );
}

#[test]
fn a_file_that_is_no_session_is_left_alone() {
    let (project, model) = (Project::new(json!({})), ScriptedHttp::queue([]));
    run(&project, &model, &["Go.", "--session", "mcp.json"])
        .assert_refused("cannot open the session mcp.json");
    assert_eq!(
        std::fs::read_to_string(project.0.path().join("mcp.json")).unwrap(),
        r#"{"mcpServers":{}}"#
    );
}

#[test]
fn a_piped_prompt_is_read_and_the_key_comes_from_its_variable() {
    let (project, model) = (
        Project::new(json!({})),
        ScriptedHttp::start(|_| says("Ok.")),
    );
    let args = ["run", "--model", "m", "--base-url", &model.url("/v1")];
    assert_eq!(
        project.run_with(&args, "\u{FEFF}Piped.".as_bytes()).stdout,
        "Ok.\n"
    );
    assert_eq!(last_message(&model), "Piped.");
    project.run_with(&[&args[..], &["Review this."]].concat(), b"A diff.");
    assert_eq!(last_message(&model), "Review this.\n\nA diff.");
    project
        .run_with(&args, b"")
        .assert_refused("the prompt is empty");

    let mut command = project.command(&["run", "Go.", "--model", "m"]);
    command
        .env("OPENAI_API_KEY", "sk-secret")
        .env("OPENAI_BASE_URL", model.url("/v1"))
        .env("TOOLNEXUS_LOG", "trace");
    let output = command.output().unwrap();
    assert_eq!(
        model.received()[2].headers["authorization"],
        "Bearer sk-secret"
    );
    assert!(
        !String::from_utf8(output.stderr)
            .unwrap()
            .contains("sk-secret")
    );
}

#[test]
fn a_missing_key_is_named() {
    Project::new(json!({}))
        .run(&["run", "Go.", "--model", "claude-x"])
        .assert_refused("set ANTHROPIC_API_KEY");
}

#[test]
fn a_run_that_is_incomplete_exits_with_1_and_can_go_on() {
    let glob = || calls("glob", json!({"pattern": "mcp.*"}));
    let (project, model) = (
        Project::new(json!({})),
        ScriptedHttp::queue([glob(), glob(), says("Ok.")]),
    );
    let first = run(
        &project,
        &model,
        &["Go.", "--max-turns", "2", "--session", "s.json"],
    );
    assert!(
        first.code == 1 && first.stderr.contains("--max-turns"),
        "{first:?}"
    );
    let second = run(&project, &model, &["/continue", "--session", "s.json"]);
    assert_eq!(
        (&*second.stdout, &*last_message(&model)),
        ("Ok.\n", "mcp.json")
    );
}

#[test]
fn a_stdin_that_stays_open_and_silent_is_left_out() {
    let (project, model) = (Project::new(json!({})), ScriptedHttp::queue([says("Ok.")]));
    let args = [
        "run",
        "Go.",
        "--model",
        "m",
        "--base-url",
        &model.url("/v1"),
    ];
    let mut child = project.command(&args).spawn().unwrap();
    let _open = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.stdout == b"Ok.\n" && output.stderr.starts_with(b"warning: nothing came"),
        "{output:?}"
    );
}
