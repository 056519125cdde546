//! The metrics under promtool, and one trace from an SDK's client to an SDK's server, in rotel.

use std::collections::HashMap;
use std::fs::File;
use std::process::Command;

use fixture_servers::{FaultServer, Listening, wait_until};
use serde_json::{Value, json};

use crate::{connect, free_port, python, script, serve_command, serve_http};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CLIENT_SPAN: &str = "b7ad6b7169203331";

#[tokio::test]
async fn promtool_finds_no_fault_in_the_metrics() {
    let upstream = FaultServer::new(json!({}));
    let servers = json!({"s": upstream.entry(), "a \"b\\ é": {"command": "no-such-program"}});
    let gateway = serve_http(upstream.folder(), &servers, &[]);
    let entry = json!({"url": gateway.url("/mcp"), "headers": {"Authorization": "Bearer secret"}});
    let client = connect(&entry).await;
    for tool in ["s_s_echo", "s_s_crash"] {
        client.execute(tool, json!({})).await.unwrap();
    }
    let scrape = reqwest::Client::new().get(gateway.url("/metrics"));
    let response = scrape.bearer_auth("secret").send().await.unwrap();
    let metrics = response.text().await.unwrap();
    for line in [
        r#"toolnexus_calls_total{source="mcp:s",tool="s_echo",outcome="ok"} 1"#,
        r#"toolnexus_source_up{source="mcp:a \"b\\ é"} 0"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    let check = |text: &str| {
        let file = upstream.folder().join("metrics");
        std::fs::write(&file, text).unwrap();
        let mut promtool = Command::new("promtool");
        let promtool = promtool.args(["check", "metrics"]);
        promtool.stdin(File::open(file).unwrap()).output().unwrap()
    };
    let verdict = check(&metrics);
    assert!(verdict.status.success(), "{verdict:?}");
    assert!(!check(&metrics.replace("_total", "")).status.success());
}

/// The spans that rotel has printed, each as its fields and attributes.
fn spans(log: &str) -> Vec<HashMap<&str, &str>> {
    let spans = log.split("\nSpan #").skip(1).map(|span| {
        let fields = span.lines().filter_map(|line| line.split_once(": "));
        let fields = fields.map(|(key, value)| (key.trim_matches([' ', '-', '>']), value.trim()));
        fields.collect()
    });
    spans.collect()
}

#[tokio::test]
async fn one_trace_runs_from_the_client_to_the_upstream() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let rotel = format!(
        "echo {port}; exec \"$0\"/lib/python*/site-packages/rotel/rotel-agent start \
         --exporter blackhole --debug-log traces --debug-log-verbosity detailed \
         --otlp-grpc-endpoint 127.0.0.1:0 --otlp-http-endpoint 127.0.0.1:{port} >spans"
    );
    let mut sh = Command::new("sh");
    sh.args(["-c", &rotel]).arg(xtask::peer("python"));
    let rotel = Listening::start(sh.current_dir(&folder));
    let listens = || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
    wait_until("rotel listens", listens).await;

    let remote = Listening::start(python("traced.py").arg("http"));
    let command = json!(["python", "-B", script("traced.py"), "stdio"]);
    let servers = json!({
        "local": {"command": command, "protocolVersion": "2025-11-25"},
        "remote": {"url": remote.url("/mcp")},
    });
    let mut sh = Command::new("sh");
    sh.args(["-c", r#"exec "$@" --http 0 --preset discover 2>&1"#, "sh"]);
    let gateway = Listening::start(sh.args(serve_command(folder.path(), &servers)).envs([
        ("TOOLNEXUS_TOKEN", "secret"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &rotel.url("")),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
        (
            "OTEL_RESOURCE_ATTRIBUTES",
            "deployment.environment.name=test",
        ),
        // Only the flush at the exit can send them.
        ("OTEL_BSP_SCHEDULE_DELAY", "600000"),
    ]));

    let traceparent = format!("00-{TRACE}-{CLIENT_SPAN}-01");
    let carrier = json!({"traceparent": traceparent, "tracestate": "a=1", "baggage": "user=ada"});
    let inner = |name| json!(["call_tool", {"name": name, "arguments": {"note": "hunter2"}}]);
    let calls = json!([inner("local_meta"), inner("remote_meta"), ["hunter2", {}]]);
    let mut seen = Vec::new();
    for mode in ["legacy", "auto"] {
        let mut client = python("traced.py");
        client.args(["client", &gateway.url("/mcp"), mode]);
        let output = client.args([&carrier, &calls].map(Value::to_string));
        let output = output.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let texts: Vec<String> = serde_json::from_slice(&output.stdout).unwrap();
        let meta = |text: &String| serde_json::from_str::<Value>(text).expect(text);
        seen.extend(
            ["local_meta", "remote_meta"]
                .into_iter()
                .zip(texts[..2].iter().map(meta)),
        );
    }
    // A client that knows nothing of `_meta` names its span in a header.
    let by_header = reqwest::Client::new().post(gateway.url("/mcp"));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "call_tool", "arguments": inner("local_meta")[1], "_meta": meta});
    let by_header = by_header
        .bearer_auth("secret")
        .header("accept", "application/json")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "call_tool")
        .header("traceparent", &traceparent)
        .header("tracestate", "a=1")
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
    let reply: Value = by_header.send().await.unwrap().json().await.unwrap();
    let text = reply["result"]["content"][0]["text"].as_str();
    seen.push(("local_meta", serde_json::from_str(text.unwrap()).unwrap()));

    let mut kill = Command::new("kill");
    assert!(
        kill.arg(gateway.pid().to_string())
            .status()
            .unwrap()
            .success()
    );
    let log = || std::fs::read_to_string(folder.path().join("spans")).unwrap();
    let has_all = || log().matches(": tools/call call_tool").count() == seen.len();
    wait_until("rotel has the spans", has_all).await;
    drop(rotel);
    let log = log();
    let spans = spans(&log);
    let span = |id: &str| spans.iter().find(|it| it["ID"] == id).expect(&log);

    for (tool, meta) in &seen {
        assert!(meta["tracestate"] == "a=1" && meta.get("baggage").is_none());
        let mut parent = meta["traceparent"]
            .as_str()
            .unwrap()
            .split('-')
            .nth(2)
            .unwrap();
        let traceparent = format!("00-{TRACE}-{parent}-01");
        assert_eq!(meta["traceparent"], traceparent);
        for (name, kind) in [
            (&*format!("execute_tool {tool}"), "SPAN_KIND_INTERNAL"),
            ("execute_tool call_tool", "SPAN_KIND_INTERNAL"),
            ("tools/call call_tool", "SPAN_KIND_SERVER"),
        ] {
            let span = span(parent);
            let found = [span["Trace ID"], span["Name"], span["Kind"]];
            assert_eq!(found, [TRACE, name, kind]);
            parent = span["Parent ID"];
        }
        assert_eq!(parent, CLIENT_SPAN);
    }
    let refused = spans.iter().find(|it| it["Name"] == "tools/call").unwrap();
    assert_eq!(refused["Status code"], "STATUS_CODE_ERROR");
    assert_eq!(refused["error.type"], "Str(UnknownTool)");
    assert!(log.contains("service.name: Str(toolnexus)"));
    assert!(log.contains("deployment.environment.name: Str(test)"));
    assert!(!log.contains("hunter2") && !log.contains("secret"), "{log}");
}
