//! Whatever one server, call or file does, the others go on. The benchmark measures how well.

use std::fs;

use fixture_servers::{FaultServer, demo_server};
use serde_json::json;

use crate::Project;
use crate::served::{Served, eventually, wait_for};

#[test]
fn a_request_with_a_number_out_of_range_gets_an_error() {
    let project = Project::new(json!({"demo": {"command": demo_server()}}));
    let mut served = Served::start(&project, &[]);
    let params =
        r#""method": "tools/call", "params": {"name": "demo_echo", "arguments": {"text": 1e999}}"#;
    served.write(format!(r#"{{"jsonrpc": "2.0", "id": "first", {params}}}"#));
    served.write(format!(r#"{{{params}, "jsonrpc": "2.0", "id": "last"}}"#));
    for id in ["first", "last"] {
        assert_eq!(served.receive("id", id)["error"]["code"], -32700);
    }
    assert_eq!(served.text("demo_echo", json!({"text": "on"})), "on");
}

#[test]
fn a_server_that_floods_its_log_stops_no_call() {
    for endless in ["stderr", "notifications"] {
        let noisy = FaultServer::new(json!({}));
        let project =
            Project::new(json!({"demo": {"command": demo_server()}, "noisy": noisy.entry()}));
        let mut served = Served::start(&project, &["--log-dir", "logs"]);
        served.call("noisy_echo", json!({"endless": endless}));
        let log = project.0.path().join("logs/noisy.log");
        assert!(eventually(
            || fs::read_to_string(&log).is_ok_and(|it| it.contains("noise"))
        ));
        for number in 0..20 {
            let text = number.to_string();
            assert_eq!(served.text("demo_echo", json!({"text": text})), text);
        }
        assert_eq!(served.end(), Some(0));
    }
}

#[test]
fn a_server_that_is_changed_or_removed_finishes_its_call_in_flight() {
    for is_removed in [false, true] {
        let server = FaultServer::new(json!({}));
        let project = Project::new(json!({"s": server.entry()}));
        let mut served = Served::start(&project, &[]);
        let gate = server.folder().join("gate");
        let call = served.send(
            "tools/call",
            json!({"name": "s_echo", "arguments": {"waitFor": gate}}),
        );
        wait_for(&server, "tools/call", 1);

        let next = match is_removed {
            true => json!({"mcpServers": {}}),
            false => json!({"s": server.entry_with(json!({"env": {"A": "1"}}))}),
        };
        fs::write(project.0.path().join("mcp.json"), next.to_string()).unwrap();
        match is_removed {
            true => served.is_told_of("tools", "name", ""),
            false => wait_for(&server, "tools/list", 2),
        }
        assert!(server.received("end of stdin").is_empty());
        fs::write(gate, "").unwrap();
        let reply = served.receive("id", call);
        assert!(
            reply["result"]["content"][0]["text"]
                .as_str()
                .unwrap()
                .contains(r#""tool":"echo""#),
            "{reply}"
        );
        wait_for(&server, "end of stdin", 1);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_config_that_is_edited_while_descriptors_are_used_up_is_read_later() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let project = Project::new(json!({}));
    let mut served = Served::start(&project, &[]);
    let (pid, usual) = (
        Some(Pid::from_child(&served.child)),
        getrlimit(Resource::Nofile),
    );
    prlimit(
        pid,
        Resource::Nofile,
        Rlimit {
            current: Some(3),
            ..usual
        },
    )
    .unwrap();
    let config = json!({"demo": {"command": demo_server()}});
    fs::write(project.0.path().join("mcp.json"), config.to_string()).unwrap();
    served.says("Too many open files");

    prlimit(pid, Resource::Nofile, usual).unwrap();
    served.is_told_of("tools", "name", "demo_count demo_echo");
}

#[test]
fn a_switch_that_would_take_a_scope_file_past_its_limit_is_refused() {
    let project = Project::new(json!({}));
    let file = project.0.path().join(".toolnexus/tools.toml");
    let rules = "\nversion = 1\n\n[tools]\nbash = false\n";
    let full = "#".repeat((4 << 20) - rules.len() - 5) + rules;
    fs::create_dir(file.parent().unwrap())
        .and_then(|()| fs::write(&file, &full))
        .unwrap();

    let run = project.run(&["tools", "disable", "webfetch", "project"]);
    assert!(
        run.code != 0 && run.stderr.contains("past the limit of 4 MiB"),
        "{run:?}"
    );
    assert!(fs::read_to_string(&file).unwrap() == full);
    assert!(
        Served::start(&project, &["--builtins"])
            .names()
            .starts_with("read ")
    );
}
