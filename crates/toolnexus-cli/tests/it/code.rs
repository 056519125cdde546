//! Scripts, which the command runs in a child process.

use fixture_servers::{demo_server, is_running};
use serde_json::{Value, json};

use crate::Project;
use crate::chat::{after, start};
use crate::run::{calls, last_message, provider, says};
use crate::served::{Served, eventually};

fn demo() -> Project {
    Project::new(json!({"demo": {"command": demo_server()}}))
}

fn script(served: &mut Served, code: &str) -> Value {
    served.call("run_code", json!({"code": code}))
}

/// Starts a script that the engine cannot interrupt, and returns its process once that spins.
#[cfg(target_os = "linux")]
fn spinning(served: &mut Served) -> (u64, u32) {
    let code = "await tools.demo_echo({text: 'first'}); for (;;) new Promise(() => { for (;;); })";
    let id = served.send(
        "tools/call",
        json!({"name": "run_code", "arguments": {"code": code}}),
    );
    let (parent, mut engine) = (served.child.id(), None);
    assert!(eventually(|| {
        let children =
            std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
        let is_confined = |pid: &&str| {
            let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
            limits
                .lines()
                .any(|it| it.starts_with("Max open files") && it.contains(" 0 "))
        };
        engine = children
            .split_whitespace()
            .find(is_confined)
            .map(|pid| pid.parse().unwrap());
        engine.is_some()
    }));
    (id, engine.unwrap())
}

#[test]
fn call_runs_a_script_from_a_file() {
    let project = demo();
    let code = "const {words} = await tools.demo_count({text: await tools.read({path: 'a'})});\nreturn words";
    std::fs::write(project.0.path().join("a"), "one two three").unwrap();
    std::fs::write(
        project.0.path().join("count.js"),
        format!("\u{FEFF}{}", code.replace('\n', "\r\n")),
    )
    .unwrap();
    let run = project.run(&["call", "run_code", "code=@count.js", "--preset", "code"]);
    assert_eq!((run.code, &*run.stdout), (0, "3\n"), "{run:?}");

    let failed = project.run(&["call", "run_code", "code=null.a", "--preset", "code"]);
    assert!(
        failed.code == 1 && failed.stdout.contains("line 1: TypeError"),
        "{failed:?}"
    );
}

#[test]
fn a_served_script_has_an_audit_line_for_each_call() {
    let project = demo();
    let mut served = Served::start(&project, &["--preset", "code", "--audit", "audit.jsonl"]);
    assert_eq!(served.names(), "run_code discover_tools");
    let hints = served.request("tools/list", json!({}))["tools"][0]["annotations"].take();
    assert_eq!(
        hints,
        json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": true})
    );
    assert!(
        served
            .text("discover_tools", json!({"queries": ["count words"]}))
            .contains("words: number")
    );

    let code = "await tools.bash().catch(() => {}); return tools.demo_echo({text: 'é'.repeat(1e6)}).then(it => it.length)";
    assert_eq!(served.text("run_code", json!({"code": code})), "1000000");
    let audit = std::fs::read_to_string(project.0.path().join("audit.jsonl")).unwrap();
    let lines = audit
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines = Value::from_iter(
        lines.map(|it| json!([it["tool"], it["outer"], it["outcome"], it["target"]])),
    );
    let expected = json!([
        ["discover_tools", null, "ok", null],
        ["bash", "run_code", "disabled", null],
        ["demo_echo", "run_code", "ok", null],
        ["run_code", null, "ok", null]
    ]);
    assert_eq!(lines, expected);
}

#[test]
fn each_limit_is_named_and_the_server_goes_on() {
    let project = demo();
    let mut served = Served::start(&project, &["--preset", "code"]);
    let cases = [
        // The engine does not look for an interrupt within this built-in.
        (
            "Array.prototype.join.call({length: 2 ** 31}, ''); for (;;);",
            "5s of computing time",
        ),
        (
            "/^(a+)+$/.test('a'.repeat(60) + 'b')",
            "5s of computing time",
        ),
        ("'x'.repeat(1e8)", "64 MiB of memory"),
        ("const f = () => f() + 1; f()", "stack"),
        ("for (;;) tools.demo_echo({text: ''})", "1000 calls"),
        ("return 'x'.repeat(1e5)", "64 KiB of output"),
        ("await new Promise(() => {})", "never settle"),
    ];
    let send = |(code, _)| {
        served.send(
            "tools/call",
            json!({"name": "run_code", "arguments": {"code": code}}),
        )
    };
    for (id, (code, words)) in cases.map(send).into_iter().zip(cases) {
        let result = served.receive("id", id)["result"].take();
        assert!(
            result["isError"] == true && result.to_string().contains(words),
            "{code}: {result}"
        );
    }
    assert_eq!(script(&mut served, "return 1")["content"][0]["text"], "1");
}

#[cfg(target_os = "linux")]
#[test]
fn the_engine_has_no_secrets_and_is_killed_when_its_call_is_cancelled() {
    let project = demo();
    let mut command = crate::served::command(&project, &["--preset", "code"]);
    let mut served =
        Served::spawn(command.env("A_SECRET", "hunter2")).greet(crate::served::hello());
    let (id, engine) = spinning(&mut served);
    let environment = std::fs::read(format!("/proc/{engine}/environ")).unwrap();
    assert!(!String::from_utf8_lossy(&environment).contains("hunter2"));

    served.write(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}),
    );
    assert!(eventually(|| !is_running(engine)));
}

#[cfg(target_os = "linux")]
#[test]
fn an_engine_that_crashes_fails_only_its_script() {
    use rustix::process::{Pid, Signal, kill_process};

    let project = demo();
    let mut served = Served::start(&project, &["--preset", "code"]);
    let (id, engine) = spinning(&mut served);
    kill_process(Pid::from_raw(engine as i32).unwrap(), Signal::ABORT).unwrap();
    let result = served.receive("id", id).to_string();
    assert!(
        result.contains("the engine failed: its process has ended"),
        "{result}"
    );
    assert_eq!(script(&mut served, "return 1")["content"][0]["text"], "1");
}

#[test]
fn run_asks_about_each_change_of_a_script_and_shows_its_calls() {
    let code = "for (const path of ['a', 'b', 'c']) await tools.write({path, content: await tools.glob({pattern: 'mcp*'})}); return 'Wrote.'";
    let (project, model) = (
        Project::new(json!({})),
        provider([calls("run_code", json!({"code": code})), says("Done.")]),
    );
    let terminal = &mut start(&project, &model, &["Go.", "--preset", "code"]);
    after(terminal, r#" glob {"pattern":"mcp*"}"#, "");
    after(terminal, "+mcp.json", "");
    after(terminal, "always allow `write`", "y\r");
    after(terminal, r#" write {"path":"a""#, "");
    after(terminal, "always allow `write`", "a\r");
    after(terminal, "Done.", "");
    assert!(last_message(&model) == "Wrote." && project.0.path().join("c").exists());
}

#[test]
fn a_script_that_is_stopped_at_an_approval_says_what_it_had_done() {
    let code = "for (const path of ['a', 'b']) await tools.write({path, content: ''})";
    let (project, model) = (
        Project::new(json!({})),
        provider([calls("run_code", json!({"code": code}))]),
    );
    let terminal = &mut start(
        &project,
        &model,
        &["Go.", "--preset", "code", "--session", "s.json"],
    );
    after(terminal, "[y/N]", "y\r");
    after(terminal, "b/b", "");
    after(terminal, "[y/N]", "\x03");
    terminal.exp_eof().unwrap();
    let saved = std::fs::read_to_string(project.0.path().join("s.json")).unwrap();
    assert!(
        saved.contains(r#"- write {\"path\":\"a\",\"content\":\"\"}: done"#),
        "{saved}"
    );
}
