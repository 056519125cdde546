//! What `/metrics` and `/status` tell each caller of a served toolkit.

use anyhow::Context as _;
use fixture_servers::{FaultServer, Listening};
use serde_json::{Value, json};
use toolnexus::mcp::{McpServer, McpServerConfig};
use toolnexus::{CallerToken, Context, FnTool, Preset, Toolkit, ToolkitBuilder};

/// A server whose callers give their names as their tokens.
async fn serve(builder: ToolkitBuilder) -> (Toolkit, McpServer) {
    let toolkit = builder.builtins(false).build().await.unwrap();
    let config = McpServerConfig::http(([127, 0, 0, 1], 0)).identify(|request| async move {
        let token = request.headers.get("authorization").context("no token")?;
        Ok(Context::new().with_caller(token.to_str()?.trim_start_matches("Bearer ")))
    });
    let server = McpServer::start(toolkit.clone(), config.stateless(true).monitoring(true));
    (toolkit, server.await.unwrap())
}

async fn get(server: &McpServer, caller: &str, path: &str) -> String {
    let request = reqwest::Client::new().get(server.url().unwrap().replace("/mcp", path));
    let response = request.bearer_auth(caller).send().await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

async fn ask(server: &McpServer, caller: &str, method: &str, params: Value) -> Value {
    let request = reqwest::Client::new().post(server.url().unwrap());
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let request = request.header("accept", "application/json").json(&message);
    let response = request.bearer_auth(caller).send().await.unwrap();
    response.json::<Value>().await.unwrap()["result"].take()
}

#[tokio::test]
async fn a_caller_is_told_of_the_tools_that_it_can_reach_and_of_no_other() {
    for preset in [Preset::default(), Preset::Discover] {
        let broken = json!({"type": "object", "$ref": "#/nowhere", "required": "yes"});
        let tools = json!([{"name": "echo"}, {"name": "payroll", "inputSchema": broken}]);
        let upstream = FaultServer::new(json!({"tools": tools}));
        let own = FnTool::new("own_payroll", "Pays.", |_: Value| "paid");
        let other = FaultServer::new(json!({}));
        let builder = Toolkit::builder()
            .mcp_config(json!({"s": upstream.entry(), "payroll": other.entry()}))
            .extra_tools([own.with_input_schema(broken)])
            .preset(preset)
            .caller_filter(|cx, tool| {
                cx.caller() == Some("ada") || !tool.name().contains("payroll")
            });
        let (_toolkit, server) = serve(builder).await;
        ask(&server, "ada", "tools/list", json!({})).await;
        for name in ["s_echo", "s_payroll"] {
            let call = match preset {
                Preset::Discover => json!({"name": "call_tool", "arguments": {"name": name}}),
                _ => json!({"name": name}),
            };
            ask(&server, "ada", "tools/call", call.clone()).await;
            ask(&server, "bob", "tools/call", call).await;
        }
        let echo = r#"toolnexus_calls_total{source="mcp:s",tool="s_echo",outcome="ok"} 2"#;
        let of_ada = get(&server, "ada", "/metrics").await;
        assert!(of_ada.contains(echo), "{of_ada}");
        assert!(of_ada.contains(r#"tool="s_payroll""#), "{of_ada}");
        let status = get(&server, "ada", "/status").await;
        assert!(status.contains("mcp:payroll"), "{status}");
        // The source repairs the first. The server repairs the second, if it lists it.
        assert!(status.contains("`payroll` is repaired"), "{status}");
        let is_listed = preset != Preset::Discover;
        assert_eq!(status.contains("`own_payroll` is repaired"), is_listed);

        let of_bob = get(&server, "bob", "/metrics").await + &get(&server, "bob", "/status").await;
        assert!(of_bob.contains(echo), "{of_bob}");
        assert!(!of_bob.contains("payroll"), "{of_bob}");
        assert!(!of_bob.contains("(other)"), "{of_bob}");
    }
}

#[tokio::test]
async fn a_scrape_opens_no_connection_of_its_own_and_gets_the_sum_of_the_callers() {
    let upstream = Listening::demo(0);
    let (asked_for, seen) = std::sync::mpsc::channel();
    let token = CallerToken::new(move |cx| {
        asked_for.send(cx.caller()?.to_owned()).ok()?;
        Some("a-token-of-the-upstream".to_owned())
    });
    let builder = Toolkit::builder()
        .mcp_config(json!({"s": {"url": upstream.url("/mcp")}}))
        .credentials("mcp:s", token);
    let (_toolkit, server) = serve(builder).await;
    let list = ask(&server, "ada", "tools/list", json!({})).await;
    let tool = list["tools"][0]["name"].as_str().unwrap();
    ask(&server, "ada", "tools/call", json!({"name": tool})).await;

    let tool = &format!(r#"tool="{tool}""#);
    let scraped = get(&server, "prometheus", "/metrics").await;
    let sum = r#"toolnexus_call_duration_seconds_count{source="mcp:s",tool="(other)"} 1"#;
    assert!(
        scraped.contains(sum) && !scraped.contains(tool),
        "{scraped}"
    );
    assert!(
        get(&server, "prometheus", "/status")
            .await
            .contains("mcp:s")
    );
    assert!(seen.try_iter().all(|caller| caller == "ada"));

    assert!(get(&server, "ada", "/metrics").await.contains(tool));
    assert!(get(&server, "ada", "/status").await.contains("connected"));
}
