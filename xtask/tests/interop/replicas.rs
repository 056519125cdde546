//! Two replicas behind nginx with its default rules, of which one is stopped under load.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use fixture_servers::{FaultServer, Listening, wait_until, wait_until_gone};
use futures_util::future::join_all;
use serde_json::json;

use crate::{connect, free_port, nginx, output, serve_http};

async fn balancer(folder: &std::path::Path, replicas: &[Listening; 2]) -> Listening {
    let (port, [first, second]) = (free_port(), replicas.each_ref().map(Listening::port));
    let http = format!(
        "upstream replicas {{ server 127.0.0.1:{first}; server 127.0.0.1:{second}; }}
        server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://replicas; proxy_buffering off; }} }}"
    );
    nginx(folder, port, &http).await
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_fails_or_runs_twice() {
    let upstreams = [FaultServer::new(json!({})), FaultServer::new(json!({}))];
    let replicas = [0, 1].map(|index| {
        let upstream = &upstreams[index];
        serve_http(
            upstream.folder(),
            &json!({"u": upstream.entry()}),
            &["--stateless"],
        )
    });
    let folder = tempfile::tempdir().unwrap();
    let balancer = balancer(folder.path(), &replicas).await;
    let entry = |revision| json!({"url": balancer.url("/mcp"), "headers": {"Authorization": "Bearer secret"}, "protocolVersion": revision});
    let clients = [
        connect(&entry("2025-11-25")).await,
        connect(&entry("2026-07-28")).await,
    ];

    let (sent, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let load = async |worker: usize| {
        while !is_over.load(SeqCst) {
            // Some calls are slow, so that they are in flight at the stop.
            let args = json!({"n": sent.fetch_add(1, SeqCst), "steps": worker / 12, "pause": 600});
            assert_eq!(
                output(&clients[worker % 2], "s_u_progress", args).await,
                "finished"
            );
        }
    };
    let stop_one = async {
        wait_until("there is load", || sent.load(SeqCst) > 300).await;
        assert!(
            Command::new("kill")
                .arg(replicas[0].pid().to_string())
                .status()
                .unwrap()
                .success()
        );
        wait_until_gone(replicas[0].pid()).await;
        let so_far = sent.load(SeqCst);
        wait_until("the other has carried on", || {
            sent.load(SeqCst) > so_far + 300
        })
        .await;
        is_over.store(true, SeqCst);
    };
    tokio::join!(join_all((0..16).map(load)), stop_one);

    let ran = upstreams.map(|upstream| {
        Vec::from_iter(
            upstream
                .received("tools/call")
                .iter()
                .map(|call| call["params"]["arguments"]["n"].as_u64().unwrap()),
        )
    });
    assert!(
        ran.iter().all(|calls| calls.len() > 100),
        "both replicas took part"
    );
    let mut ran = ran.concat();
    ran.sort_unstable();
    assert!(ran.into_iter().eq(0..sent.load(SeqCst)));
}
