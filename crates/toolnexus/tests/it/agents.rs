use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fixture_servers::{ScriptedHttp, Sent, wait_until};
use serde_json::json;
use toolnexus::{CancellationToken, ErrorKind, Status, Toolkit};

fn card(name: &str) -> Sent {
    Sent::json(&json!({"name": name, "url": "/", "skills": [{"id": "go"}]}))
}

fn agent(name: &'static str) -> ScriptedHttp {
    ScriptedHttp::start(|_| card(name))
}

fn names(toolkit: &Toolkit) -> Vec<String> {
    toolkit
        .tools()
        .iter()
        .map(|tool| tool.spec().name().to_owned())
        .collect()
}

#[tokio::test]
async fn agents_come_from_the_builder_and_from_every_config_and_fail_alone() {
    let (given, first, second, missing) = (
        agent("given"),
        agent("first"),
        agent("second"),
        ScriptedHttp::queue([]),
    );
    let toolkit = Toolkit::builder()
        .builtins(false)
        .agents([given.url("")])
        .mcp_options(|options| options.variable("KEY", "hunter22"))
        .mcp_config(json!({"agents": {
            "//": "a comment",
            "one": {"Card": first.url(""), "headers": {"X-Key": "${KEY}"}, "timeout": 900_000, "poll_every": 100},
            "off": {"card": missing.url("/off"), "enabled": false},
            "also-off": {"disabled": true},
            "missing": {"card": missing.url("")},
            "bad": {"card": first.url(""), "pollEvery": "often"},
            "unset": {"card": "${NO_SUCH_VARIABLE}"},
        }}))
        .mcp_config(json!({"agents": {"one": second.url("/shadowed"), "two": second.url("")}}))
        .build()
        .await
        .unwrap();

    assert_eq!(names(&toolkit), ["given_go", "first_go", "second_go"]);
    assert_eq!(first.received()[0].headers["x-key"], "hunter22");
    assert_eq!(
        toolkit
            .get("first_go")
            .unwrap()
            .spec()
            .timeout()
            .unwrap()
            .as_secs(),
        900
    );
    let report = toolkit.report();
    let status = |id: &str| {
        report
            .source(&format!("a2a:{id}"))
            .unwrap()
            .status()
            .clone()
    };
    assert_eq!(
        ["one", "off", "also-off"].map(status),
        [Status::Ready, Status::Disabled, Status::Disabled]
    );
    for (id, cause) in [
        ("missing", "it has no card"),
        ("bad", "`pollEvery` must be a number"),
        ("unset", "`NO_SUCH_VARIABLE` is not set"),
    ] {
        assert!(
            status(id).cause().unwrap().contains(cause),
            "{:?}",
            status(id)
        );
    }
    assert_eq!(
        report.notices()[0].message(),
        "an earlier source is called `a2a:one` too"
    );
}

#[tokio::test]
async fn cards_load_side_by_side_and_obey_the_cancel_signal() {
    let silent = [(); 2].map(|()| ScriptedHttp::start(|_| card("x").stalled()));
    let token = CancellationToken::new();
    let build = Toolkit::builder()
        .agents(silent.iter().map(|agent| agent.url("")))
        .cancel_signal(token.clone())
        .build();
    let (built, ()) = tokio::join!(build, async {
        wait_until("both are asked", || {
            silent.iter().all(|agent| agent.received().len() == 1)
        })
        .await;
        token.cancel();
    });
    assert_eq!(built.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_reload_tries_a_failed_agent_again_and_leaves_a_working_one_alone() {
    let is_up = Arc::new(AtomicBool::new(false));
    let (seen, steady) = (Arc::clone(&is_up), agent("steady"));
    let late = ScriptedHttp::start(move |_| {
        if seen.load(Ordering::SeqCst) {
            card("late")
        } else {
            Sent::new(503, "text/plain", "")
        }
    });
    let toolkit = Toolkit::builder()
        .builtins(false)
        .agents([late.url(""), steady.url("")])
        .build()
        .await
        .unwrap();
    assert_eq!(names(&toolkit), ["steady_go"]);
    is_up.store(true, Ordering::SeqCst);
    toolkit.reload().await.unwrap();
    assert_eq!(
        (names(&toolkit).join(" "), steady.received().len()),
        ("late_go steady_go".to_owned(), 1)
    );
}
