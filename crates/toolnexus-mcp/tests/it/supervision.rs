use fixture_servers::{FaultServer, is_running, wait_until, wait_until_gone};
use serde_json::json;
use toolnexus_core::{Context, ErrorKind, Status, ToolSource, ToolSourceExt};

use crate::{assert_has, call, detail, failure, names, source};

#[tokio::test]
async fn a_server_that_exits_at_its_start_reports_phase_code_and_stderr() {
    let server = FaultServer::new(json!({"stderr": "one\nDATABASE is not set", "exit": 5}));
    let source = source(server.entry()).await;
    let cause = "it exited with code 5\n  stderr: one\n  stderr: DATABASE is not set";
    assert_eq!(
        failure(&source).await.to_string(),
        format!("the MCP server `s` did not start: {cause}")
    );
    assert_eq!(source.report().status(), &Status::Failed(cause.into()));
    assert_eq!(
        [detail(&source, "phase"), detail(&source, "exit code")],
        ["handshake", "5"]
    );

    assert_has(
        source.execute("s_echo", json!({})).await.unwrap_err(),
        "DATABASE is not set",
    );
    assert_eq!(
        source
            .execute("other_echo", json!({}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::UnknownTool
    );
}

#[tokio::test]
async fn a_silent_server_fails_at_its_start_timeout_and_is_killed() {
    for (method, phase) in [("initialize", "handshake"), ("tools/list", "listing")] {
        let server = FaultServer::new(json!({"silentOn": method, "stderr": "waiting for a lock"}));
        let source = source(server.entry_with(json!({"timeout": 1}))).await;
        let error = failure(&source).await;
        assert_has(&error, &format!("the {phase} timed out after 1s"));
        assert_has(&error, "waiting for a lock");
        wait_until_gone(server.pids()[0]).await;
    }
}

#[tokio::test]
async fn a_slow_start_does_not_count_against_a_call() {
    let server = FaultServer::new(json!({"startDelay": 1200}));
    let source = source(server.entry_with(json!({"toolTimeout": 1}))).await;
    source.execute("s_crash", json!({})).await.unwrap_err();
    assert_eq!(call(&source, "s_echo", json!({})).await["tool"], "echo");
}

#[tokio::test]
async fn a_crash_fails_every_call_in_flight_with_its_cause_and_the_next_call_brings_the_server_back()
 {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry_with(json!({"timeout": 900}))).await;
    let (hung, crashed) = tokio::join!(source.execute("s_hang", json!({})), async {
        server.wait_for("tools/call", 1).await;
        source.execute("s_crash", json!({})).await
    });
    for error in [hung.unwrap_err(), crashed.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Unreachable);
        assert_has(
            error,
            "it exited with code 3\n  stderr: panic: the server fell over",
        );
    }
    assert_eq!(source.report().status().to_string(), "failed");
    assert!(
        names(&source).await.contains(&"s_echo".into()),
        "the tools stay listed"
    );
    assert_eq!(
        (server.pids().len(), server.received("tools/call").len()),
        (1, 2),
        "nothing is sent twice"
    );

    assert_eq!(
        call(&source, "s_self", json!({})).await["pid"],
        server.pids()[1]
    );
    assert_eq!(source.report().status(), &Status::Connected);
}

#[tokio::test]
async fn a_read_only_call_is_sent_once_more_and_no_more() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    let once = json!({"unless": server.folder().join("marker")});
    assert_eq!(
        call(&source, "s_crash_once", once).await["tool"],
        "crash_once"
    );
    assert_eq!(server.received("tools/call").len(), 2);

    assert_has(
        source.execute("s_crash_once", json!({})).await.unwrap_err(),
        "code 3",
    );
    assert_eq!(server.received("tools/call").len(), 4);
}

#[cfg(unix)]
#[tokio::test]
async fn a_call_that_a_dead_server_cannot_have_got_is_sent_to_the_next() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    source.tools().await.unwrap();
    // This blocks the one thread, so the client does not learn of the death before it calls.
    let pid = server.pids()[0];
    assert!(
        std::process::Command::new("kill")
            .args(["-9", &pid.to_string()])
            .status()
            .unwrap()
            .success()
    );
    while is_running(pid) {}

    assert_eq!(call(&source, "s_echo", json!({})).await["tool"], "echo");
    assert_eq!(server.received("tools/call").len(), 1);
}

#[tokio::test]
async fn a_server_that_keeps_failing_is_tried_less_and_less_often() {
    let broken = tempfile::NamedTempFile::new().unwrap();
    let server = FaultServer::new(json!({"exitIfExists": broken.path()}));
    let source = source(server.entry()).await;
    for _ in 0..50 {
        assert_has(
            source.execute("s_echo", json!({})).await.unwrap_err(),
            "code 7",
        );
    }
    // At once, at once, then after 0.25, 0.5, 1 and 2 seconds. Nobody waits for the next.
    assert!(matches!(server.pids().len(), 6 | 7), "{:?}", server.pids());

    drop(broken);
    while source.execute("s_echo", json!({})).await.is_err() {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    assert_eq!(source.report().status(), &Status::Connected);
}

#[tokio::test]
async fn close_ends_stdin_first_and_fails_calls_in_flight_and_later_ones() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry()).await;
    let (hung, closed) = tokio::join!(source.execute("s_hang", json!({})), async {
        server.wait_for("tools/call", 1).await;
        source.close().await
    });
    closed.unwrap();
    assert!(!is_running(server.pids()[0]));
    assert_eq!(server.received("end of stdin").len(), 1);
    assert_eq!(hung.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(
        source
            .execute("s_echo", json!({}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Closed
    );
    assert_eq!(
        (source.report().status(), server.pids().len()),
        (&Status::Closed, 1)
    );
}

/// A server behind a launcher that also starts a process which ignores SIGTERM.
#[cfg(unix)]
async fn with_stubborn_grandchild(server: &FaultServer) -> (toolnexus_mcp::McpSource, u32) {
    let file = server.folder().join("pid");
    let script = r#"sh -c 'trap "" TERM; echo $$ > "$0"; while :; do sleep 1; done' "$0" & "$@""#;
    let mut command = vec![json!("sh"), json!("-c"), json!(script), json!(file)];
    command.extend(server.entry()["command"].as_array().unwrap().clone());
    let source = source(json!({"command": command})).await;
    source.tools().await.unwrap();
    let pid = || std::fs::read_to_string(&file).ok()?.trim().parse().ok();
    wait_until("the grandchild runs", || pid().is_some()).await;
    (source, pid().unwrap())
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_left_after_close_or_after_a_crash() {
    let server = FaultServer::new(json!({}));
    let (source, grandchild) = with_stubborn_grandchild(&server).await;
    source.close().await.unwrap();
    assert!(!is_running(grandchild));

    let server = FaultServer::new(json!({}));
    let (source, grandchild) = with_stubborn_grandchild(&server).await;
    // The grandchild holds stdout open, so only the exit tells of the crash.
    assert_has(
        source.execute("s_crash", json!({})).await.unwrap_err(),
        "code 3",
    );
    wait_until_gone(grandchild).await;
}

#[cfg(unix)]
#[test]
fn a_drop_kills_with_no_help_from_the_runtime() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let (idle, server) = (runtime(), FaultServer::new(json!({})));
    let (source, grandchild) = idle.block_on(with_stubborn_grandchild(&server));
    let tool = idle.block_on(source.resolve("s_echo")).unwrap();

    drop(source);
    runtime().block_on(async {
        tokio::join!(
            wait_until_gone(grandchild),
            wait_until_gone(server.pids()[0])
        )
    });
    let late = idle.block_on(tool.call(Default::default(), &Context::new()));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn a_server_that_stops_reading_its_stdin_is_restarted() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry_with(json!({"toolTimeout": 0.5}))).await;
    call(&source, "s_stop_reading", json!({})).await;
    let large = json!({"text": "x".repeat(50_000)});
    let unread = (0..100).map(|_| source.execute("s_echo", large.clone()));
    let outcomes = futures_util::future::join_all(unread).await;
    assert!(outcomes.iter().all(Result::is_err));

    wait_until_gone(server.pids()[0]).await;
    assert_eq!(
        call(&source, "s_self", json!({})).await["pid"],
        server.pids()[1]
    );
    assert_eq!(
        server.received("tools/call").len(),
        2,
        "no call that was given up is sent later"
    );
}

#[tokio::test]
async fn a_server_that_pings_and_reads_no_reply_is_restarted_whatever_its_timeout() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry_with(json!({"toolTimeout": 900}))).await;
    call(&source, "s_stop_reading", json!({"endless": "pings"})).await;
    wait_until_gone(server.pids()[0]).await;
    assert_eq!(
        call(&source, "s_self", json!({})).await["pid"],
        server.pids()[1]
    );
}

#[tokio::test]
async fn a_server_that_reads_nothing_while_it_reports_progress_is_left_alone() {
    let server = FaultServer::new(json!({}));
    let source = source(server.entry_with(json!({"toolTimeout": 2}))).await;
    let (long, ()) = tokio::join!(
        call(&source, "s_progress", json!({"steps": 35, "pause": 100})),
        async {
            server.wait_for("tools/call", 1).await;
            call(&source, "s_stop_reading", json!({})).await;
            source.execute("s_echo", json!({})).await.unwrap_err();
        }
    );
    assert_eq!(long, "finished");
}

#[tokio::test]
async fn a_server_that_is_still_busy_with_a_call_that_timed_out_is_left_alone() {
    let server = FaultServer::new(json!({"serial": true}));
    let source = source(server.entry_with(json!({"toolTimeout": 1}))).await;
    let gate = server.folder().join("gate");
    let slow = source.execute("s_echo", json!({"waitFor": gate})).await;
    assert_eq!(slow.unwrap_err().kind(), ErrorKind::TimedOut);

    // This is longer than a server may leave a request unread.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    std::fs::write(gate, "").unwrap();
    assert_eq!(
        call(&source, "s_self", json!({})).await["pid"],
        server.pids()[0]
    );
}
