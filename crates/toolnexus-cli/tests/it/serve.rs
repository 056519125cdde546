use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout};

use fixture_servers::{FaultServer, is_running};
use serde_json::{Value, json};

use crate::{Project, SKILLS};

/// `toolnexus serve` on stdio, after the handshake.
struct Served {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
    info: Value,
}

impl Served {
    fn start(project: &Project, args: &[&str]) -> Self {
        let mut served = Self::spawn(project, args);
        served.info = served.request("initialize", hello());
        served
    }

    fn spawn(project: &Project, args: &[&str]) -> Self {
        let mut child = project
            .command(&[&["serve", "--config", "mcp.json"], args].concat())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap()).lines();
        Self {
            child,
            stdout,
            info: Value::Null,
        }
    }

    fn send(&mut self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// Every line on stdout must be a message.
    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let mut messages = self
            .stdout
            .by_ref()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == 1).unwrap()["result"].take()
    }

    fn names(mut self) -> String {
        let list = self.request("tools/list", json!({}));
        assert_eq!(self.end(), Some(0));
        Vec::from_iter(
            list["tools"]
                .as_array()
                .unwrap()
                .iter()
                .map(|tool| tool["name"].as_str().unwrap()),
        )
        .join(" ")
    }

    fn end(&mut self) -> Option<i32> {
        self.child.stdin = None;
        self.child.wait().unwrap().code()
    }
}

fn hello() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
}

fn wait_for(server: &FaultServer, method: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(server.wait_for(method, 1));
}

#[test]
fn the_first_list_has_a_slow_server_s_tools_and_skills_are_in_the_instructions() {
    let slow =
        FaultServer::new(json!({"startDelay": 300, "garbage": true, "tools": [{"name": "a"}]}));
    let project =
        Project::new(json!({"slow": slow.entry(), "broken": {"command": "no-such-program"}}));
    let served = Served::start(&project, &["--skills", SKILLS]);
    assert!(
        served.info["instructions"]
            .as_str()
            .unwrap()
            .contains("- **hello-world**: ")
    );
    assert_eq!(served.names(), "slow_a skill");
}

#[test]
fn the_builtins_are_off_unless_the_flag_or_the_config_turns_them_on() {
    let project = Project::new(json!({}));
    assert_eq!(Served::start(&project, &[]).names(), "");
    assert!(
        Served::start(&project, &["--builtins"])
            .names()
            .starts_with("bash read ")
    );
    let configure = |builtins| {
        std::fs::write(
            project.0.path().join("mcp.json"),
            json!({"builtins": builtins}).to_string(),
        )
    };
    configure(json!({"tools": {"bash": false}})).unwrap();
    assert_eq!(
        Served::start(&project, &[]).names(),
        "",
        "switching one off turns none on"
    );
    configure(json!({"enabled": true, "tools": {"bash": false}})).unwrap();
    assert!(Served::start(&project, &[]).names().starts_with("read "));
    assert_eq!(Served::start(&project, &["--no-builtins"]).names(), "");
}

#[test]
fn bash_never_eats_the_server_s_stdin() {
    let project = Project::new(json!({}));
    let mut served = Served::start(&project, &["--builtins"]);
    let result = served.request(
        "tools/call",
        json!({"name": "bash", "arguments": {"command": "cat; echo done"}}),
    );
    assert_eq!(
        result["content"][0]["text"].as_str().unwrap().trim(),
        "done"
    );
    assert!(served.names().starts_with("bash"));
}

#[cfg(unix)]
#[test]
fn the_end_of_stdin_or_a_signal_cancels_the_call_and_ends_the_children() {
    for by_signal in [false, true] {
        let server = FaultServer::new(json!({}));
        let project = Project::new(json!({"s": server.entry()}));
        let mut served = Served::start(&project, &["--audit", "audit.jsonl"]);
        served.send("tools/call", json!({"name": "s_hang"}));
        wait_for(&server, "tools/call");

        let _kept_open = by_signal.then(|| {
            assert!(
                std::process::Command::new("kill")
                    .arg(served.child.id().to_string())
                    .status()
                    .unwrap()
                    .success()
            );
            served.child.stdin.take()
        });
        assert_eq!(served.end(), Some(0));
        assert!(!is_running(server.pids()[0]));
        let line: Value =
            serde_json::from_slice(&std::fs::read(project.0.path().join("audit.jsonl")).unwrap())
                .unwrap();
        assert_eq!(
            [&line["client"], &line["source"], &line["outcome"]],
            ["test", "mcp:s", "cancelled"]
        );
    }
}

#[test]
fn a_client_that_leaves_while_a_server_hangs_at_its_start_ends_it() {
    let server = FaultServer::new(json!({"startDelay": 600_000}));
    let project = Project::new(json!({"s": server.entry_with(json!({"timeout": 900}))}));
    let mut served = Served::spawn(&project, &[]);
    served.send("initialize", hello());
    wait_for(&server, "start");
    assert_eq!(served.end(), Some(0));
    assert!(!is_running(server.pids()[0]));
}

#[test]
fn the_log_folder_keeps_each_server_s_stderr_and_states() {
    let server = FaultServer::new(json!({"stderr": "using hunter2"}));
    let project = Project::new(
        json!({"../s": server.entry_with(json!({"env": {"TOKEN": "hunter2"}, "prefix": ""}))}),
    );
    let mut served = Served::start(&project, &["--log-dir", "logs"]);
    served.request("tools/call", json!({"name": "crash"}));
    served.end();

    let log = std::fs::read_to_string(project.0.path().join("logs/___s.log")).unwrap();
    for line in [
        "state: the server is connected",
        "stderr: using ${TOKEN}",
        "state: the server is down: it exited with code 3",
    ] {
        assert!(log.contains(line), "{log}");
    }
}

#[test]
fn a_switch_or_a_changed_config_reaches_the_client() {
    let server = FaultServer::new(json!({"tools": [{"name": "a"}, {"name": "b"}]}));
    let project = Project::new(json!({"s": server.entry()}));
    let mut served = Served::start(&project, &[]);
    writeln!(
        served.child.stdin.as_ref().unwrap(),
        r#"{{"jsonrpc": "2.0", "method": "notifications/initialized"}}"#
    )
    .unwrap();
    served.request("tools/list", json!({}));

    project.run_with(&["tools", "disable", "s_a"], b"");
    assert!(
        served
            .stdout
            .next()
            .unwrap()
            .unwrap()
            .contains("notifications/tools/list_changed")
    );
    assert_eq!(
        served.request("tools/call", json!({"name": "s_a"}))["isError"],
        true
    );

    let config =
        json!({"s": server.entry(), "builtins": {"enabled": true, "tools": {"bash": false}}});
    std::fs::write(project.0.path().join("mcp.json"), config.to_string()).unwrap();
    assert!(
        served
            .stdout
            .next()
            .unwrap()
            .unwrap()
            .contains("notifications/tools/list_changed")
    );
    assert!(served.names().starts_with("s_b read "));
    assert_eq!(server.pids().len(), 1);
}

#[test]
fn under_discover_the_list_stays_fixed_and_call_tool_runs_what_was_found() {
    let server = FaultServer::new(
        json!({"tools": [{"name": "forecast", "description": "Tells the weather."}]}),
    );
    let project = Project::new(json!({"s": server.entry()}));
    let mut served = Served::start(
        &project,
        &["--preset", "discover", "--audit", "audit.jsonl"],
    );
    let mut call = |name: &str, args: Value| {
        served.request("tools/call", json!({"name": name, "arguments": args}))["content"][0]["text"]
            .to_string()
    };

    assert!(
        call(
            "discover_tools",
            json!({"query": "weather", "load": ["s_forecast"]})
        )
        .contains("inputSchema")
    );
    assert!(
        call(
            "call_tool",
            json!({"name": "s_forecast", "arguments": {"city": "Oslo"}})
        )
        .contains("Oslo")
    );
    assert_eq!(served.names(), "discover_tools call_tool");
    assert!(
        std::fs::read_to_string(project.0.path().join("audit.jsonl"))
            .unwrap()
            .contains(r#""target":"s_forecast""#)
    );
}

#[test]
fn a_config_that_serves_itself_ends() {
    let project = Project::new(
        json!({"nexus": {"command": [env!("CARGO_BIN_EXE_toolnexus"), "serve", "--config", "mcp.json"]}}),
    );
    assert_eq!(Served::start(&project, &[]).names(), "");
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    Project::new(json!({}))
        .run(&["serve", "--http", "192.0.2.1:0"])
        .assert_refused("needs a bearer token");
}
