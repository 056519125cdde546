//! The audit file and the logs can be trusted.

use std::fs::{self, File};

use fixture_servers::{FaultServer, ScriptedHttp, Sent, demo_server};
use serde_json::{Value, json};

use crate::Project;
use crate::served::{Served, command, hello};

const AUDIT: [&str; 3] = ["--audit", "audit.jsonl", "--audit-arguments"];

fn demo() -> Project {
    Project::new(json!({"demo": {"command": demo_server()}}))
}

fn echo(served: &mut Served, text: &str) {
    assert_eq!(served.text("demo_echo", json!({"text": text})), text);
}

/// The text of each recorded call, or `torn` for a line that is not JSON.
fn recorded(project: &Project) -> Vec<String> {
    let text = |line| match serde_json::from_str::<Value>(line) {
        Ok(line) => line["arguments"]["text"].as_str().unwrap().to_owned(),
        Err(_) => "torn".to_owned(),
    };
    let file = fs::read_to_string(project.0.path().join("audit.jsonl")).unwrap();
    file.lines().map(text).collect()
}

/// A limit on the size of files cuts a write short just as a full disk does.
#[cfg(target_os = "linux")]
#[test]
fn a_write_that_is_cut_short_is_said_aloud_and_leaves_no_part_of_its_line() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let project = demo();
    let serve = command(&project, &AUDIT);
    let mut shell = project.command_of("sh", &["-c", r#"trap "" XFSZ; exec "$@""#, "sh"]);
    let mut served =
        Served::spawn(shell.arg(serve.get_program()).args(serve.get_args())).greet(hello());
    echo(&mut served, "before");

    let (pid, usual) = (
        Some(Pid::from_child(&served.child)),
        getrlimit(Resource::Fsize),
    );
    prlimit(
        pid,
        Resource::Fsize,
        Rlimit {
            current: Some(1000),
            ..usual
        },
    )
    .unwrap();
    echo(&mut served, &"long ".repeat(500));
    served.says("calls run unrecorded, since the audit file cannot be written");

    prlimit(pid, Resource::Fsize, usual).unwrap();
    echo(&mut served, "after");
    served.says("calls that the audit file lacks: 1");
    assert_eq!(recorded(&project), ["before", "after"]);
}

#[test]
fn half_a_line_from_another_process_does_not_spoil_the_next() {
    for is_locked in [false, true] {
        let project = demo();
        let path = project.0.path().join("audit.jsonl");
        fs::write(&path, r#"{"time": "20"#).unwrap();
        let file = File::open(path).unwrap();
        if is_locked {
            file.lock().unwrap();
        }
        echo(&mut Served::start(&project, &AUDIT), "whole");
        assert_eq!(recorded(&project), ["torn", "whole"]);
    }
}

#[test]
fn a_lock_that_is_never_released_holds_up_no_call_and_loses_no_line() {
    let project = demo();
    let file = File::create(project.0.path().join("audit.jsonl")).unwrap();
    file.lock().unwrap();
    let mut served = Served::start(&project, &AUDIT);
    echo(&mut served, "one");
    echo(&mut served, "two");
    served.says("another process keeps the audit file locked");
    served.end();
    assert_eq!(recorded(&project), ["one", "two"]);
}

const SECRET: &str = "sk-4f9a1c77e2d05b36a8";

/// Runs a command at each level of the log, and checks that no part of the secret shows anywhere.
#[track_caller]
fn assert_hidden(project: &Project, args: &[&str], sign: &str) {
    for level in ["error", "trace"] {
        let mut command =
            project.command(&[args, &["--config", "mcp.json", "--log-dir", "logs"]].concat());
        let output = command
            .env("TOOLNEXUS_LOG", level)
            .env("MY_TOKEN", SECRET)
            .output()
            .unwrap();
        let logs = fs::read_dir(project.0.path().join("logs")).unwrap();
        let logs = logs.map(|entry| fs::read(entry.unwrap().path()).unwrap());
        let all = Vec::from_iter([output.stdout, output.stderr].into_iter().chain(logs)).concat();
        let all = String::from_utf8_lossy(&all);
        assert!(all.contains(sign), "`{sign}` is not in: {all}");
        let leak = all.lines().find(|line| line.contains(&SECRET[..7]));
        assert_eq!(leak, None, "{args:?} at {level}");
    }
}

#[test]
fn a_token_that_a_server_quotes_is_hidden_at_every_level() {
    for status in [200, 400, 403, 500] {
        let server = ScriptedHttp::start(move |request| {
            let words = format!("rejected: {}", request.headers["authorization"]);
            let error = json!({"jsonrpc": "2.0", "id": request.json()["id"], "error": {"code": -32000, "message": words, "data": words}});
            Sent::new(status, "application/json", error.to_string())
        });
        for token in ["${MY_TOKEN}", SECRET] {
            let headers = json!({"Authorization": format!("Bearer {token}")});
            let project =
                Project::new(json!({"s": {"url": server.url("/mcp"), "headers": headers}}));
            assert_hidden(&project, &["status"], "rejected");
        }
    }
}

#[test]
fn a_key_that_is_written_out_in_a_url_is_hidden_wherever_the_url_stands() {
    let server = ScriptedHttp::start(|request| {
        Sent::new(404, "text/plain", format!("no route {}", request.target))
    });
    let url = server.url(&format!("/x?v=1&api_key={SECRET}"));
    assert_hidden(
        &Project::new(json!({"s": {"url": url}})),
        &["status"],
        "no route",
    );
    for flag in ["--agent", "--openapi"] {
        assert_hidden(&Project::new(json!({})), &["status", flag, &url], "404");
    }

    let bridge = FaultServer::new(json!({"exit": 1}));
    bridge.change(json!({"stderr": format!("cannot reach {url}")}));
    let mut entry = bridge.entry();
    entry["command"].as_array_mut().unwrap().push(url.into());
    assert_hidden(
        &Project::new(json!({"s": entry})),
        &["status", "s"],
        "cannot reach",
    );
}

#[test]
fn a_key_that_straddles_the_cut_of_a_long_text_is_hidden() {
    // The text is little else than the key, and is shifted so that some cut falls inside one.
    for shift in [0, 9] {
        let long = format!(
            "begin{} {}",
            "!".repeat(shift),
            format!("{SECRET} ").repeat(20_000)
        );
        let page = long.clone();
        let remote = ScriptedHttp::start(move |_| Sent::new(500, "text/plain", page.clone()));
        let local = FaultServer::new(json!({"exit": 1}));
        local.change(json!({"stderr": format!("{long}\n")}));
        let url = remote.url(&format!("/x?api_key={SECRET}"));
        let project = Project::new(json!({
            "remote": {"url": remote.url("/mcp"), "headers": {"X-Key": "${MY_TOKEN}"}},
            "local": local.entry_with(json!({"env": {"KEY": "${MY_TOKEN}"}})),
        }));
        assert_hidden(
            &project,
            &["status", "--agent", &url, "--openapi", &url],
            "begin",
        );
    }
}
