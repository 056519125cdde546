use fixture_servers::FaultServer;
use serde_json::json;

use crate::Project;

#[test]
fn status_lists_every_source_and_exits_with_one_if_any_failed() {
    let project = Project::mixed();
    let table = "\
SOURCE      STATUS     TOOLS  NOTE
mcp:demo    connected  2
mcp:broken  failed     0      the command `no-such-program` is not on the PATH; install it, or give its full path
builtin     ready      10
";
    let run = project.run(&["status"]);
    assert_eq!((run.code, run.stdout.as_str()), (1, table));
    assert_eq!(
        project.run(&["status", "--json"]).json()["sources"][1]["status"],
        "failed"
    );
    assert_eq!(project.run(&["status", "demo"]).code, 0);
    project
        .run(&["status", "dmeo"])
        .assert_refused("Did you mean `demo`?");
}

#[test]
fn the_status_of_one_server_has_all_that_it_takes_to_mend_it_and_waits_for_no_other() {
    let server = FaultServer::new(json!({"stderr": "the key hunter2 has expired", "exit": 4}));
    let never = FaultServer::new(json!({"silentOn": "initialize"}));
    let project = Project::new(json!({
        "s": server.entry_with(json!({"env": {"API_KEY": "hunter2"}, "cwd": server.folder()})),
        "never": never.entry_with(json!({"timeout": 900})),
    }));
    let run = project.run(&["status", "mcp:s"]);
    assert_eq!(run.code, 1);
    let words = Vec::from_iter(run.stdout.split_whitespace()).join(" ");
    for fact in [
        &format!("command {}", fixture_servers::fault_server().display()),
        &format!("folder {}", server.folder().display()),
        "variables API_KEY phase handshake exit code 4",
        "stderr: the key ${API_KEY} has expired",
    ] {
        assert!(words.contains(fact), "{fact}: {run:?}");
    }
    assert!(!words.contains("hunter2"));
}

#[test]
fn only_a_remote_server_has_a_sign_in() {
    let project = Project::mixed();
    project
        .run(&["login", "demo"])
        .assert_refused("has no sign-in");
    project
        .run(&["logout", "dmeo"])
        .assert_refused("Did you mean `demo`?");
}
