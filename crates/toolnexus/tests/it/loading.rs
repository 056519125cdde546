use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fixture_servers::{FaultServer, demo_server, is_running, wait_until_gone};
use serde_json::json;
use tokio::sync::Barrier;
use toolnexus::{
    CancellationToken, Error, ErrorKind, SourceId, Status, Tool, ToolSource, async_trait,
};

use crate::{builder, names, output, says, tools};

/// A source whose loading is this function.
struct Loads<F>(SourceId, F, Arc<AtomicUsize>);

fn loads<F>(id: &str, load: F) -> Loads<F> {
    Loads(id.into(), load, Arc::default())
}

#[async_trait]
impl<F, T> ToolSource for Loads<F>
where
    F: Fn() -> T + Send + Sync,
    T: Future<Output = anyhow::Result<()>> + Send,
{
    fn id(&self) -> &SourceId {
        &self.0
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        self.1().await?;
        Ok(vec![Arc::new(says(self.0.as_str(), "loaded"))])
    }

    async fn close(&self) -> Result<(), Error> {
        self.2.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn sources_load_in_parallel() {
    let barrier = Arc::new(Barrier::new(2));
    let meet = move || {
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            Ok(())
        }
    };
    let toolkit = builder()
        .source(loads("a", meet.clone()))
        .source(loads("b", meet))
        .build()
        .await;
    assert_eq!(names(&toolkit.unwrap()), "a b");
}

#[tokio::test(start_paused = true)]
async fn a_source_that_fails_panics_or_hangs_harms_no_other() {
    let toolkit = builder()
        .source(loads("fails", || async { anyhow::bail!("no database") }))
        .source(loads("panics", || async { panic!("a bug") }))
        .source(loads("hangs", std::future::pending))
        .source(loads("works", || async { Ok(()) }));
    let toolkit = toolkit.build().await.unwrap();

    assert_eq!(names(&toolkit), "works");
    let report = toolkit.report();
    let causes = Vec::from_iter(
        report
            .sources()
            .iter()
            .filter_map(|source| source.status().cause()),
    );
    assert_eq!(
        causes,
        [
            "no database",
            "it panicked while it listed its tools",
            "it did not list its tools within 60s"
        ]
    );
    let unknown = toolkit.execute("work", json!({})).await.unwrap_err();
    assert_eq!(
        unknown.to_string(),
        "unknown tool `work`. Did you mean `works`? Not loaded: fails, panics, hangs."
    );
}

#[tokio::test]
async fn each_server_has_its_status_and_a_failed_one_explains_its_tools() {
    let silent = FaultServer::new(json!({"silentOn": "initialize"}));
    let toolkit = builder().mcp_config(json!({
        "silent": silent.entry_with(json!({"timeout": 1})),
        "missing": {"command": "no-such-program"},
        "off": {"command": "no-such-program", "disabled": true},
        "demo": {"command": demo_server()},
    }));
    let toolkit = toolkit.build().await.unwrap();

    assert_eq!(names(&toolkit), "demo_count demo_echo");
    let status = toolkit.mcp_status();
    assert_eq!(
        [&status["demo"], &status["off"]],
        [&Status::Connected, &Status::Disabled]
    );
    assert!(
        status["silent"]
            .cause()
            .unwrap()
            .contains("timed out after 1s")
    );
    assert!(
        status["missing"]
            .cause()
            .unwrap()
            .contains("`no-such-program` is not on the PATH")
    );
    for (name, kind) in [
        ("missing_x", ErrorKind::Unreachable),
        ("off_x", ErrorKind::Disabled),
        ("demo_x", ErrorKind::UnknownTool),
    ] {
        assert_eq!(
            toolkit.execute(name, json!({})).await.unwrap_err().kind(),
            kind
        );
    }
}

#[tokio::test]
async fn only_a_config_that_is_missing_or_is_none_fails_the_build_and_nothing_starts() {
    let server = FaultServer::new(json!({}));
    for config in ["no/such/mcp.json", "{not json", r#"{"name": "a-package"}"#] {
        let built = builder()
            .mcp_config(json!({"s": server.entry()}))
            .mcp_config(config)
            .build()
            .await;
        assert_eq!(built.unwrap_err().kind(), ErrorKind::InvalidConfig);
    }
    assert_eq!(server.pids(), [0; 0]);
    let toolkit = builder()
        .skills_dir("no/such/folder")
        .build()
        .await
        .unwrap();
    assert_eq!(crate::notices(&toolkit, "skills").len(), 1);
}

#[tokio::test]
async fn the_cancel_signal_ends_a_hung_load_and_leaves_no_child() {
    for in_background in [false, true] {
        let [handshake, listing] = ["initialize", "tools/list"]
            .map(|method| FaultServer::new(json!({"silentOn": method})));
        let patient = json!({"timeout": 900});
        let signal = CancellationToken::new();
        let build = builder()
            .mcp_config(json!({"a": handshake.entry_with(patient.clone()), "b": listing.entry_with(patient)}))
            .skill_provider(std::future::pending)
            .extra_tools([says("mine", "ok")])
            .cancel_signal(signal.clone())
            .in_background(in_background)
            .build();
        let (built, ()) = tokio::join!(build, async {
            tokio::join!(
                handshake.wait_for("initialize", 1),
                listing.wait_for("tools/list", 1)
            );
            signal.cancel();
        });
        tokio::join!(
            wait_until_gone(handshake.pids()[0]),
            wait_until_gone(listing.pids()[0])
        );
        match built {
            Ok(toolkit) => {
                assert!(in_background);
                toolkit.ready().await;
                assert_eq!(names(&toolkit), "mine");
                assert_eq!(
                    toolkit.mcp_status()["a"].cause(),
                    Some("its loading was cancelled")
                );
            }
            Err(error) => assert_eq!((error.kind(), in_background), (ErrorKind::Cancelled, false)),
        }
    }
}

#[tokio::test]
async fn close_reaches_every_source_once_and_every_clone() {
    let (server, mine) = (
        FaultServer::new(json!({})),
        loads("mine", || async { Ok(()) }),
    );
    let closes = mine.2.clone();
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .source(mine)
        .build()
        .await
        .unwrap();
    let clone = toolkit.clone();

    let (first, second) = tokio::join!(toolkit.close(), clone.close());
    first.and(second).and(toolkit.close().await).unwrap();
    assert!(!is_running(server.pids()[0]));
    assert_eq!(closes.load(Ordering::SeqCst), 1);
    assert_eq!(
        clone.execute("mine", json!({})).await.unwrap_err().kind(),
        ErrorKind::Closed
    );
}

#[test]
fn dropping_the_last_clone_kills_every_child_while_the_runtime_stands_still() {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
    };
    let (idle, up, loading) = (
        runtime(),
        FaultServer::new(json!({"tools": tools(&["a"])})),
        FaultServer::new(json!({"startDelay": 600_000})),
    );
    let toolkit = idle.block_on(async {
        let toolkit = builder().mcp_config(json!({"up": up.entry(), "loading": loading.entry()}));
        let toolkit = toolkit.in_background(true).build().await.unwrap();
        drop(toolkit.clone());
        tokio::join!(output(&toolkit, "up_a"), loading.wait_for("start", 1));
        toolkit
    });
    let _a_tool_does_not_keep_it_alive = toolkit.get("up_a").unwrap();

    drop(toolkit);
    runtime().block_on(async {
        tokio::join!(
            wait_until_gone(up.pids()[0]),
            wait_until_gone(loading.pids()[0])
        )
    });
}

#[tokio::test]
async fn the_problems_of_every_source_can_be_shown_in_one_go() {
    let broken = loads("broken", || async { anyhow::bail!("no luck") });
    let twice = builder()
        .source(broken)
        .source(loads("a", || async { Ok(()) }));
    let toolkit = twice.extra_tools([says("a", "")]).build().await.unwrap();
    assert_eq!(
        toolkit.report().problems(),
        [
            "broken failed: no luck",
            "extra: `a` is left out: a has a tool of that name"
        ]
    );
}
