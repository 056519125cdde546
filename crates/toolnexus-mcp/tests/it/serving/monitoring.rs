use std::sync::Arc;

use fixture_servers::FaultServer;
use serde_json::{Value, json};
use toolnexus_core::{Context, Error, ErrorKind, FnTool, InnerCalls, ToolList, ToolSourceExt};
use toolnexus_mcp::{McpOptions, McpServer, McpServerConfig};

use super::{NEW, OLD, Stage, client, http, initialize, post, session};

fn get(server: &McpServer, path: &str) -> reqwest::RequestBuilder {
    reqwest::Client::new().get(server.url().unwrap().replace("/mcp", path))
}

async fn status(request: reqwest::RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

async fn scrape(server: &McpServer) -> String {
    let response = get(server, "/metrics").send().await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

#[track_caller]
fn assert_lines(metrics: &str, lines: &[&str]) {
    for line in lines {
        let line = format!("toolnexus_{line}");
        assert!(metrics.lines().any(|it| it == line), "{line}\n{metrics}");
    }
}

#[tokio::test]
async fn calls_are_counted_by_tool_and_outcome_and_inner_ones_under_the_real_tool() {
    let folder = tempfile::tempdir().unwrap();
    for config in [http(), http().audit_file(folder.path().join("audit"))] {
        let limited = |_: Value| -> anyhow::Result<String> {
            Err(Error::new(ErrorKind::RateLimited, "later").into())
        };
        let outer = |_: Value, cx: Context| async move {
            drop(cx.call_tool("invented_inside", json!({})).await);
            anyhow::Ok(cx.call_tool("ok", json!({})).await?)
        };
        let fails = |_: Value| -> anyhow::Result<String> { anyhow::bail!("no") };
        let tools = [
            FnTool::new("ok", "", |_: Value| "fine"),
            FnTool::new("fails", "", fails),
            FnTool::new("limited", "", limited),
            FnTool::new("outer", "", outer).with_inner_calls(InnerCalls::Allowed),
        ];
        let tools = ToolList::new("a\"b\\\n", tools);
        let config = config.monitoring(true).stateless(true);
        let server = McpServer::start(tools, config).await.unwrap();
        for name in ["ok", "fails", "limited", "outer", "invented1", "invented2"] {
            let call = post(&server.url().unwrap(), &super::call(1, name, json!({})));
            call.send().await.unwrap().text().await.unwrap();
        }
        let metrics = scrape(&server).await;
        assert_lines(
            &metrics,
            &[
                r#"calls_total{source="a\"b\\\n",tool="ok",outcome="ok"} 2"#,
                r#"calls_total{source="a\"b\\\n",tool="fails",outcome="error"} 1"#,
                r#"calls_total{source="a\"b\\\n",tool="limited",outcome="rate-limited"} 1"#,
                r#"calls_total{source="a\"b\\\n",tool="outer",outcome="ok"} 1"#,
                r#"calls_total{source="",tool="(unknown)",outcome="unknown-tool"} 3"#,
                r#"call_duration_seconds_bucket{source="a\"b\\\n",tool="ok",le="300"} 2"#,
                r#"call_duration_seconds_count{source="a\"b\\\n",tool="ok"} 2"#,
                r#"source_up{source="a\"b\\\n"} 1"#,
            ],
        );
        assert!(!metrics.contains("invented"));
    }
}

#[tokio::test]
async fn tools_past_the_cap_share_one_series() {
    let names = Vec::from_iter((0..1010).map(|it| format!("t{it}")));
    let tools = names.iter().map(|it| FnTool::new(it, "", |_: Value| ""));
    let names = Arc::new(names.clone());
    let all = FnTool::new("all", "", move |_: Value, cx: Context| {
        let names = Arc::clone(&names);
        async move {
            for name in &*names {
                cx.call_tool(name, json!({})).await?;
            }
            anyhow::Ok("")
        }
    });
    let tools = tools.chain([all.with_inner_calls(InnerCalls::Allowed)]);
    let server = McpServer::start(ToolList::new("many", tools), http().monitoring(true));
    let server = server.await.unwrap();
    let client = client(&server, NEW).await;
    client.execute("all", json!({})).await.unwrap();
    let metrics = scrape(&server).await;
    assert_eq!(metrics.matches("\ntoolnexus_calls_total{").count(), 1001);
    assert_lines(
        &metrics,
        &[r#"calls_total{source="",tool="(other)",outcome="ok"} 11"#],
    );
}

#[tokio::test]
async fn calls_in_flight_sessions_and_refusals_are_shown() {
    let stage = Stage::new();
    let config = http().monitoring(true).max_calls(1).max_sessions(1);
    let server = McpServer::start(stage.source(), config).await.unwrap();
    let (client, url) = (client(&server, OLD).await, server.url().unwrap());
    let while_held = async {
        stage.reaches((1, 0)).await;
        assert!(client.execute("echo", json!({})).await.unwrap().is_error());
        let full = post(&url, &initialize()).send().await.unwrap();
        full.text().await.unwrap();
        let foreign = post(&url, &initialize()).header("origin", "https://else.example");
        assert_eq!(status(foreign).await, 403);
        let lost = post(&url, &super::call(1, "echo", json!({}))).header("mcp-session-id", "x");
        assert_eq!(status(lost).await, 404);
        assert_lines(
            &scrape(&server).await,
            &[
                "calls_in_flight 1",
                "sessions 1",
                r#"calls_total{source="",tool="(unknown)",outcome="limit-exceeded"} 1"#,
                r#"refused_requests_total{reason="session-limit"} 1"#,
                r#"refused_requests_total{reason="forbidden"} 1"#,
                r#"refused_requests_total{reason="unknown-session"} 1"#,
                r#"refused_requests_total{reason="unauthorized"} 0"#,
            ],
        );
        stage.release();
    };
    let (held, ()) = tokio::join!(client.execute("hold", json!({})), while_held);
    held.unwrap();
    assert_lines(&scrape(&server).await, &["calls_in_flight 0"]);
}

#[tokio::test]
async fn the_routes_are_guarded_as_mcp_is_and_only_readyz_needs_no_token() {
    let config = http().bearer_token("hunter2").allow_host("tools.example");
    let server = McpServer::start(Stage::new().source(), config.monitoring(true));
    let server = server.await.unwrap();
    for path in ["/metrics", "/status"] {
        let with_token = || get(&server, path).bearer_auth("hunter2");
        assert_eq!(status(get(&server, path)).await, 401);
        assert_eq!(status(get(&server, path).bearer_auth("no")).await, 401);
        for (header, value, expected) in [
            ("host", "tools.example", 200),
            ("host", "rebound.example", 403),
            ("origin", "http://localhost:1", 200),
            ("origin", "https://else.example", 403),
        ] {
            assert_eq!(status(with_token().header(header, value)).await, expected);
        }
        let post = post(&server.url().unwrap().replace("/mcp", path), &json!({}));
        assert_eq!(status(post.bearer_auth("hunter2")).await, 405);
    }
    assert_eq!(status(get(&server, "/readyz")).await, 200);
}

/// Serves an app, and returns its URL.
async fn mount(app: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

#[tokio::test]
async fn without_the_setting_each_of_the_paths_is_still_an_mcp_endpoint() {
    let server = McpServer::start(Stage::new().source(), McpServerConfig::mounted());
    let server = server.await.unwrap();
    let app = mount(axum::Router::new().fallback_service(server.service())).await;
    for path in ["/metrics", "/status", "/readyz"] {
        assert!(!session(&format!("{app}{path}")).await.is_empty());
    }
    let own_port = McpServer::start(Stage::new().source(), http());
    assert_eq!(status(get(&own_port.await.unwrap(), "/metrics")).await, 404);
}

#[cfg(unix)]
#[tokio::test]
async fn it_is_ready_from_the_end_of_the_first_load_even_a_failed_one_until_a_shutdown() {
    let upstream = FaultServer::new(json!({"silentOn": "initialize"}));
    let entry = upstream.entry_with(json!({"timeout": 900, "protocolVersion": OLD}));
    let source = crate::source_with(entry, McpOptions::new()).await;
    let config = McpServerConfig::mounted().monitoring(true);
    let config = config.startup_wait(std::time::Duration::from_secs(900));
    let server = McpServer::start(source, config).await.unwrap();
    let app = mount(axum::Router::new().nest_service("/mcp", server.service())).await;
    let ask = async |path| {
        let response = reqwest::get(format!("{app}/mcp/{path}")).await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    upstream.wait_for("initialize", 1).await;
    assert_eq!(ask("readyz").await, (503, "starting\n".to_owned()));
    assert_eq!(ask("healthz").await.0, 200);

    let mut kill = std::process::Command::new("kill");
    kill.arg(upstream.pids()[0].to_string()).status().unwrap();
    let is_ready = async { while ask("readyz").await.0 != 200 {} };
    let patience = std::time::Duration::from_secs(30);
    tokio::time::timeout(patience, is_ready).await.unwrap();
    assert_lines(&ask("metrics").await.1, &[r#"source_up{source="mcp:s"} 0"#]);

    server.shutdown().await.unwrap();
    assert_eq!(ask("readyz").await, (503, "shutting down\n".to_owned()));
}
