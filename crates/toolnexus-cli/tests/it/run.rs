use fixture_providers::{ScriptedProvider, Service, Turn};
use fixture_servers::{ScriptedHttp, Sent};
use serde_json::{Value, json};

use crate::passing::library;
use crate::served::answering;
use crate::{Project, Run};

pub(crate) fn provider(responses: impl IntoIterator<Item = Sent>) -> ScriptedProvider {
    ScriptedProvider::queue(Service::Vllm, responses)
}

pub(crate) fn says(text: &str) -> Sent {
    Sent::events([&json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]})])
}

pub(crate) fn calls(tool: &str, arguments: Value) -> Sent {
    let call = json!({"id": "a", "function": {"name": tool, "arguments": arguments.to_string()}});
    Sent::events([
        &json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
    ])
}

pub(crate) fn last_message(model: &ScriptedProvider) -> String {
    let body = model.received().last().unwrap().json();
    body["messages"].as_array().unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap()
        .to_owned()
}

pub(crate) fn run(project: &Project, model: &ScriptedProvider, args: &[&str]) -> Run {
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
    let model = provider([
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
        let model = provider([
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
    let model = provider([
        calls("question", json!({"questions": [{"question": "Why?"}]})),
        says("Ok."),
    ]);
    assert_eq!(run(&Project::new(json!({})), &model, &["Go."]).code, 0);
    assert!(last_message(&model).contains("no terminal"));
}

#[test]
fn a_session_goes_on_where_an_error_ended_it() {
    let project = Project::new(json!({}));
    let model = provider([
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
        [1, 3, 4].map(|index| sent[index]["content"].as_str().unwrap()),
        ["One.", "mcp.json", "Two."]
    );
}

#[test]
fn a_file_that_is_no_session_is_left_alone() {
    let (project, model) = (Project::new(json!({})), provider([]));
    run(&project, &model, &["Go.", "--session", "mcp.json"])
        .assert_refused("cannot open the session mcp.json");
    assert_eq!(
        std::fs::read_to_string(project.0.path().join("mcp.json")).unwrap(),
        r#"{"mcpServers":{}}"#
    );
}

#[test]
fn a_piped_prompt_is_read_and_the_key_comes_from_its_variable() {
    let (project, model) = (Project::new(json!({})), provider(vec![says("Ok."); 20]));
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
        provider([glob(), glob(), says("Ok.")]),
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
    let (project, model) = (Project::new(json!({})), provider([says("Ok.")]));
    let args = [
        "run",
        "Go.",
        "--no-config",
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

#[test]
fn headers_the_limit_of_tokens_and_a_profile_apply() {
    let (project, model) = (
        Project::new(json!({})),
        ScriptedProvider::start(Service::Mistral),
    );
    model.say([Turn::say("One, two").cut(), Turn::say("three")]);
    let flags = [
        "--profile",
        "mistral",
        "--header",
        "Authorization: Bearer a:b",
        "--header=X-Team=docs",
        "--session",
        "s.json",
    ];
    let cut = run(
        &project,
        &model,
        &[&["Count.", "--max-tokens", "2"][..], &flags].concat(),
    );
    assert!(
        cut.code == 1 && cut.stderr.contains("--max-tokens allows more"),
        "{cut:?}"
    );
    let (headers, body) = (&model.received()[0].headers, model.received()[0].json());
    assert_eq!(
        [&headers["authorization"], &headers["x-team"]],
        ["Bearer a:b", "docs"]
    );
    assert_eq!(body["max_tokens"], 2);
    assert_eq!(
        run(&project, &model, &[&["/continue"][..], &flags].concat()).stdout,
        "three\n"
    );

    let refused = run(
        &project,
        &model,
        &["Go.", "--header", "Authorization Basic s3cret="],
    );
    refused.assert_refused("--header takes a name and a value");
    assert!(!refused.stderr.contains("s3cret"));
}

#[test]
fn anthropics_token_is_sent_as_a_bearers_unless_there_is_a_key() {
    let (project, model) = (
        Project::new(json!({})),
        ScriptedProvider::start(Service::Anthropic),
    );
    for (key, sent) in [("", [None, Some("Bearer t0ken")]), ("k", [Some("k"), None])] {
        let mut command = project.command(&["run", "Go.", "--model", "claude-sonnet-5-6"]);
        let url = model.say([Turn::say("Ok.")]).url("");
        command.envs([
            ("ANTHROPIC_BASE_URL", &*url),
            ("ANTHROPIC_AUTH_TOKEN", "t0ken"),
            ("ANTHROPIC_API_KEY", key),
        ]);
        assert_eq!(command.output().unwrap().stdout, b"Ok.\n");
        let headers = model.received().pop().unwrap().headers;
        assert_eq!(
            ["x-api-key", "authorization"].map(|it| headers.get(it).map(String::as_str)),
            sent
        );
    }
}

#[test]
fn a_gateway_that_asks_for_the_responses_api_gets_it() {
    let advice = json!({"error": {"message": "To use function tools, use /v1/responses."}});
    let output = json!([{"type": "message", "content": [{"type": "output_text", "text": "Ok."}]}]);
    let gateway = ScriptedHttp::queue([
        Sent::new(400, "application/json", advice.to_string()),
        Sent::json(&json!({"output": output})),
    ]);
    let args = [
        "run",
        "Go.",
        "--model",
        "gpt-6.2-sol",
        "--base-url",
        &gateway.url("/v1"),
    ];
    assert_eq!(Project::new(json!({})).run(&args).stdout, "Ok.\n");
    let targets = Vec::from_iter(gateway.received().into_iter().map(|it| it.target));
    assert_eq!(targets, ["/v1/chat/completions", "/v1/responses"]);
}

#[test]
fn a_model_that_says_nothing_is_a_failure() {
    let run = run(
        &Project::new(json!({})),
        &provider(vec![says(""); 3]),
        &["Go."],
    );
    assert!(
        run.code == 1 && run.stderr.contains("said nothing"),
        "{run:?}"
    );
}

#[test]
fn the_model_follows_a_link_to_a_resource_of_a_server() {
    let server = answering(library("The report.", &[], &[]));
    let link = json!({"type": "resource_link", "uri": "m://report", "name": "report"});
    let model = provider([
        calls("a_reply", json!({"content": [link]})),
        calls("read_resource", json!({"uri": "m://report"})),
        says("Ok."),
    ]);
    let project = Project::new(json!({"a": server.entry()}));
    assert_eq!(run(&project, &model, &["Go.", "--yes"]).code, 0);
    assert!(
        model.received()[1]
            .json()
            .to_string()
            .contains("[link to report: m://report]")
    );
    assert!(last_message(&model).ends_with("]\nThe report."));
}

#[cfg(unix)]
#[test]
fn a_file_that_has_changed_since_the_model_read_it_is_not_overwritten() {
    let model = provider([
        calls("read", json!({"path": "mcp.json"})),
        calls("bash", json!({"command": "echo >> mcp.json"})),
        calls("write", json!({"path": "mcp.json", "content": ""})),
        says("Ok."),
    ]);
    run(&Project::new(json!({})), &model, &["Go.", "--yes"]);
    assert!(last_message(&model).contains("has changed since you last read it"));
}

#[cfg(unix)]
#[test]
fn a_patch_of_more_files_and_folders_than_there_are_descriptors_applies() {
    let project = Project::new(json!({}));
    let script = r#"for n in $(seq 400); do mkdir $n; echo old > $n/f; files="$files*** Update File: $n/f\n-old\n+new\n"; done
        ulimit -n 256; "$0" call apply_patch "{\"patchText\": \"*** Begin Patch\n$files*** End Patch\"}" > /dev/null; cat */f | uniq -c"#;
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", script, env!("CARGO_BIN_EXE_toolnexus")])
        .current_dir(&project.0)
        .output()
        .unwrap();
    assert_eq!(output.stdout.trim_ascii(), b"400 new", "{output:?}");
}
