//! Entries that are per caller.

use fixture_servers::FaultServer;
use serde_json::json;

use crate::Project;

#[test]
fn a_command_with_no_caller_says_that_the_entry_is_per_caller_and_starts_nothing() {
    let server = FaultServer::new(json!({}));
    let project = Project::new(json!({"s": server.entry_with(json!({"args": ["${caller:KEY}"]}))}));
    for (args, code, why) in [
        (&["tools"][..], 0, "it is per caller"),
        (&["status", "s"], 0, "it is per caller"),
        (&["lock", "--lock", "tools.lock"], 0, "it is per caller"),
        (&["serve"], 0, "it is per caller"),
        (&["call", "s_self"], 2, "for each caller"),
        (&["login", "s"], 2, "is per caller"),
    ] {
        let run = project.run(args);
        let says_why = run.stdout.contains(why) || run.stderr.contains(why);
        assert!(says_why && run.code == code, "{args:?}: {run:?}");
    }
    assert!(server.pids().is_empty());
}

#[cfg(unix)]
#[tokio::test]
async fn a_callers_process_that_ignores_its_stdin_ends_at_a_reload_and_at_sigterm() {
    use fixture_servers::{Listening, is_running, wait_until_gone};

    let server = FaultServer::new(json!({}));
    let entry = |default: &str| {
        let arg = format!("${{caller:KEY:-{default}}}");
        json!({"s": server.entry_with(json!({"args": [arg]}))})
    };
    let project = Project::new(entry("first"));
    let write = |name, text: String| std::fs::write(project.0.path().join(name), text).unwrap();
    write("access.toml", "version = 1\n".to_owned());
    let serve = r#"exec "$0" serve --config mcp.json --http 0 --access access.toml 2>&1"#;
    let mut serve = project.command_of("sh", &["-c", serve, env!("CARGO_BIN_EXE_toolnexus")]);
    let gateway = Listening::start(serve.env("TOOLNEXUS_TOKEN", "hunter2"));
    let client =
        json!({"url": gateway.url("/mcp"), "headers": {"Authorization": "Bearer hunter2"}});
    write("client.json", json!({"g": client}).to_string());
    let deafen = || {
        let run = project.run_with(
            &["call", "g_s_stop_reading", "--config", "client.json"],
            b"",
        );
        let pid = *server.pids().last().unwrap();
        assert!(run.code == 0 && is_running(pid), "{run:?}");
        pid
    };

    let first = deafen();
    write("mcp.json", entry("second").to_string());
    wait_until_gone(first).await;
    let second = deafen();
    let pid = gateway.pid().to_string();
    let signalled = project.command_of("kill", &["-TERM", &pid]).status();
    assert!(signalled.unwrap().success());
    wait_until_gone(gateway.pid()).await;
    assert!(!is_running(second));
}
