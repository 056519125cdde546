//! What a client gets while servers start.
//!
//! No test here is timed. A server that must not be waited for never finishes its start.

use std::fs;
use std::path::PathBuf;

use fixture_servers::FaultServer;
use serde_json::{Value, json};

use crate::Project;
use crate::served::{FOREVER, Served, command, eventually, hello, script, wait_for};

/// With these flags a client that is held for a server fails its test.
const PATIENT: [&str; 2] = ["--startup-wait", "600"];

/// A server that has one of everything, named after `word`.
fn having(word: &str) -> Value {
    let mut script = script(json!({
        "prompts/list": {"prompts": [{"name": word}]},
        "resources/list": {"resources": [{"uri": format!("a://{word}"), "name": word}]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": format!("{word}://{{x}}"), "name": word}]},
    }));
    script["tools"] = json!([{"name": word}]);
    script["instructions"] = format!("Use {word}.").into();
    script
}

fn project_of(server: &FaultServer) -> Project {
    Project::new(json!({"s": server.entry_with(json!({"timeout": 900}))}))
}

fn cache(project: &Project) -> PathBuf {
    let inside = if cfg!(target_os = "macos") {
        "Library/Caches"
    } else {
        ".cache"
    };
    project.0.path().join(inside).join("toolnexus")
}

fn cached_files(project: &Project) -> Vec<PathBuf> {
    let entries = fs::read_dir(cache(project)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn assert_has_everything(served: &mut Served, word: &str) {
    let instructions = served.info["instructions"].as_str().unwrap();
    assert!(
        instructions.contains(&format!("Use {word}.")),
        "{instructions}"
    );
    assert_eq!(served.names(), format!("s_{word}"));
    assert_eq!(served.listed("prompts/list", "name"), format!("s_{word}"));
    assert_eq!(
        served.listed("resources/list", "uri"),
        format!("a://{word}")
    );
    assert_eq!(served.listed("resources/templates/list", "name"), word);
}

#[test]
fn any_command_fills_the_cache_that_answers_while_the_server_starts() {
    for first in [
        &["tools"][..],
        &["tools", "--lazy"],
        &["status"],
        &["call", "s_old"],
        &["serve"],
    ] {
        let server = FaultServer::new(having("old"));
        let project = project_of(&server);
        match first {
            ["serve"] => drop(Served::start(&project, &[])),
            _ => assert_eq!(project.run(first).code, 0),
        }

        assert_has_everything(&mut Served::start(&project, &["--lazy"]), "old");
        assert_eq!(
            server.pids().len(),
            1,
            "`--lazy` started it after {first:?}"
        );

        server.change(json!({"startDelay": FOREVER}));
        assert_has_everything(&mut Served::start(&project, &PATIENT), "old");
    }
}

#[test]
fn a_cached_list_that_has_become_wrong_is_corrected_and_announced() {
    let server = FaultServer::new(having("old"));
    let project = project_of(&server);
    project.run(&["tools"]);
    let gate = server.folder().join("gate");
    let mut changed = having("new");
    changed["waitFor"] = json!(gate);
    server.change(changed);

    let mut served = Served::start(&project, &[]);
    assert_has_everything(&mut served, "old");
    let early = served.send("tools/call", json!({"name": "s_old"}));
    fs::write(gate, "").unwrap();
    let early = served.receive("id", early).to_string();
    assert!(early.contains("no longer has the tool `old`"), "{early}");

    served.is_told_of("tools", "name", "s_new");
    served.is_told_of("prompts", "name", "s_new");
    served.is_told_of("resources", "uri", "a://new");
    let late = served.call("s_old", json!({})).to_string();
    assert!(late.contains("mcp:s no longer has this tool"), "{late}");
    assert!(server.received("tools/call").is_empty());

    drop(served);
    server.change(json!({"startDelay": FOREVER}));
    assert_has_everything(&mut Served::start(&project, &PATIENT), "new");
}

#[test]
fn a_call_waits_for_its_own_server_and_no_other() {
    let [quick, slow] = [(); 2].map(|()| FaultServer::new(json!({"tools": [{"name": "echo"}]})));
    let project = Project::new(
        json!({"quick": quick.entry(), "slow": slow.entry_with(json!({"timeout": 900}))}),
    );
    project.run(&["tools"]);
    let gate = slow.folder().join("gate");
    slow.change(json!({"waitFor": gate}));

    let mut served = Served::start(&project, &PATIENT);
    let waiting = served.send(
        "tools/call",
        json!({"name": "slow_echo", "arguments": {"n": 1}}),
    );
    assert!(
        served
            .text("quick_echo", json!({"n": 2}))
            .contains(r#""n":2"#)
    );
    fs::write(gate, "").unwrap();
    assert_ne!(served.receive("id", waiting)["result"]["isError"], true);
    assert_eq!(slow.received("tools/call").len(), 1);
}

#[test]
fn a_server_that_was_too_slow_or_failed_holds_a_client_only_once() {
    for first in [json!({"startDelay": FOREVER}), json!({"exit": 3})] {
        let server = FaultServer::new(having("late"));
        let project = project_of(&server);
        server.change(first);
        assert_eq!(
            Served::start(&project, &["--startup-wait", "0.5"]).names(),
            ""
        );

        let gate = server.folder().join("gate");
        server.change(json!({"waitFor": gate}));
        let mut served = Served::start(&project, &PATIENT);
        assert_eq!(served.names(), "");
        fs::write(gate, "").unwrap();
        served.is_told_of("tools", "name", "s_late");
    }
}

#[test]
fn a_server_that_fails_keeps_its_cached_tools_and_a_call_says_why() {
    let server = FaultServer::new(having("old"));
    let project = project_of(&server);
    project.run(&["tools"]);
    server.change(json!({"exit": 3}));
    let mut served = Served::start(&project, &PATIENT);
    assert!(
        served
            .text("s_old", json!({}))
            .contains("exited with code 3")
    );
    served.says("warning: mcp:s failed");
    assert_eq!(served.names(), "s_old");
}

#[test]
fn a_list_that_quotes_a_secret_is_cached_without_it_and_comes_back_whole() {
    let secret = r#"hunter2-"hunter2""#;
    let tool = json!({
        "name": "a",
        "description": format!("Gets information with {secret}, as ${{LEVEL}} says."),
        "inputSchema": {"type": "object", "additionalProperties": true},
    });
    let server = FaultServer::new(json!({}));
    server.change(json!({"tools": [tool]}));
    let env = json!({"API_KEY": secret, "LEVEL": "${LEVEL}", "DEBUG": "${DEBUG}"});
    let project = Project::new(json!({"s": server.entry_with(json!({"env": env, "prefix": ""}))}));
    for _start in ["cold", "warm"] {
        let mut command = command(&project, &PATIENT);
        let command = command.env("LEVEL", "info").env("DEBUG", "true");
        let list = Served::spawn(command)
            .greet(hello())
            .request("tools/list", json!({}));
        assert_eq!(list["tools"], json!([tool]));
        server.change(json!({"startDelay": FOREVER}));
    }
    for file in cached_files(&project) {
        assert!(!fs::read_to_string(file).unwrap().contains("hunter2"));
    }
}

#[test]
fn a_cache_that_is_broken_or_cannot_be_written_fails_nothing() {
    let garble = |text: &'static [u8]| {
        move |project: &Project| {
            cached_files(project)
                .iter()
                .for_each(|file| fs::write(file, text).unwrap());
        }
    };
    let folders_for_files = |project: &Project| {
        for file in cached_files(project) {
            fs::remove_file(&file)
                .and_then(|()| fs::create_dir(&file))
                .unwrap();
        }
    };
    let file_for_folder = |project: &Project| {
        fs::remove_dir_all(cache(project))
            .and_then(|()| fs::write(cache(project), ""))
            .unwrap();
    };
    let faults: [&dyn Fn(&Project); 6] = [
        &garble(b""),
        &garble(b"{\"tools\": [{\"na"),
        &garble(b"\xFF\xFE\0\0"),
        &garble(b"../../../mcp"),
        &folders_for_files,
        &file_for_folder,
    ];
    for fault in faults {
        let server = FaultServer::new(having("old"));
        let project = project_of(&server);
        project.run(&["tools"]);
        fault(&project);
        server.change(json!({"startDelay": 200}));
        for _ in 0..2 {
            assert_has_everything(&mut Served::start(&project, &PATIENT), "old");
        }
    }
}

#[test]
fn many_processes_share_one_cache() {
    let server = FaultServer::new(having("old"));
    let project = project_of(&server);
    let gate = server.folder().join("gate");
    server.change(json!({"waitFor": gate}));
    let spawn = |_| Served::spawn(&mut command(&project, &PATIENT));
    let cold = [(); 6].map(spawn);
    wait_for(&server, "start", cold.len());
    fs::write(gate, "").unwrap();
    for served in cold {
        // On a busy machine, one may begin too long after the first to be held with it.
        let mut served = served.greet(hello());
        assert!(eventually(|| served.names() == "s_old"));
    }

    for served in [(); 6].map(spawn) {
        assert_has_everything(&mut served.greet(hello()), "old");
    }
    assert_eq!(cached_files(&project).len(), 2, "one list and one record");
}

#[test]
fn the_startup_wait_must_be_a_time() {
    for wrong in ["soon", "NaN", "1e9"] {
        let run = Project::new(json!({})).run(&["serve", "--startup-wait", wrong]);
        run.assert_refused("expected a number of seconds");
    }
}
