//! `status --url`, and what the `OTEL_*` variables do short of a real collector.

use std::net::TcpListener;

use fixture_servers::{FaultServer, Listening, ScriptedHttp, Sent};
use serde_json::json;

use crate::served::{Served, command, eventually, hello};
use crate::{Project, Run};

fn run(project: &Project, args: &[&str], variables: &[(&str, &str)]) -> Run {
    let mut command = project.command(args);
    let output = command.envs(variables.iter().copied()).output().unwrap();
    Run {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// The URL of a port on which nothing listens.
fn dead_url() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    format!("http://{}", listener.local_addr().unwrap())
}

#[cfg(unix)]
#[test]
fn the_status_of_a_running_gateway_is_shown_as_the_local_one_is() {
    let project = Project::mixed();
    let serve = r#"exec "$0" serve --config mcp.json --http 0 2>&1"#;
    let mut serve = project.command_of("sh", &["-c", serve, env!("CARGO_BIN_EXE_toolnexus")]);
    let gateway = Listening::start(serve.env("TOOLNEXUS_TOKEN", "hunter2"));
    let status = |path, args: &[&str], token| {
        let url = gateway.url(path);
        let args = [&["status", "--url", &url], args].concat();
        run(&project, &args, &[("TOOLNEXUS_TOKEN", token)])
    };
    assert!(eventually(|| {
        let table = status("", &[], "hunter2").stdout;
        table.contains("connected") && !table.contains("connecting")
    }));
    let local = project.run(&["status", "--no-builtins"]);
    for path in ["", "/", "/mcp", "/mcp/"] {
        let remote = status(path, &[], "hunter2");
        assert_eq!((remote.code, &remote.stdout), (1, &local.stdout), "{path}");
    }
    assert_eq!(status("", &["demo"], "hunter2").code, 0);
    assert_eq!(
        status("", &["broken", "--json"], "hunter2").json(),
        project.run(&["status", "broken", "--json"]).json()
    );
    status("", &["dmeo"], "hunter2").assert_refused("Did you mean `demo`?");
    status("", &[], "").assert_refused("needs a token: set TOOLNEXUS_TOKEN");
    status("", &[], "wrong").assert_refused("does not accept the token");
    status("/else", &[], "hunter2").assert_refused("is not a toolnexus gateway");
}

#[test]
fn what_is_no_gateway_gets_a_clear_error_and_remote_text_is_made_printable() {
    let project = Project::new(json!({}));
    let status = |url: &str| run(&project, &["status", "--url", url], &[]);
    status("localhost:8080").assert_refused("--url must be a URL");
    status(&dead_url()).assert_refused("cannot reach http://127.0.0.1:");
    let source =
        json!({"id": "mcp:\u{1b}[2J", "status": "failed", "cause": "\u{202e}no", "notices": []});
    let notice = json!({"kind": "new", "message": "\u{1b}]0;title\u{7}"});
    let report = json!({"id": "t", "status": "ready", "notices": [notice], "sources": [source]});
    let server = ScriptedHttp::queue([
        Sent::new(200, "text/html", "<html>"),
        Sent::new(302, "text/plain", "").header("location", "/login"),
        Sent::json(&report),
    ]);
    status(&server.url("")).assert_refused("is not a toolnexus gateway");
    status(&server.url("")).assert_refused("redirects");
    let shown = status(&server.url(""));
    assert!(
        shown.code == 1 && shown.stderr.contains("title"),
        "{shown:?}"
    );
    assert!(!(shown.stdout + &shown.stderr).contains(['\u{1b}', '\u{7}', '\u{202e}']));
}

#[test]
fn variables_that_cannot_be_followed_are_a_warning_and_the_call_runs() {
    let server = FaultServer::new(json!({}));
    let project = Project::new(json!({"s": server.entry()}));
    let collector = ScriptedHttp::start(|_| Sent::new(200, "application/x-protobuf", ""));
    let (url, dead) = (collector.url(""), dead_url());
    let call = |variable| {
        let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*url), variable];
        let args = ["call", "s_echo", "--config", "mcp.json"];
        let run = run(&project, &args, &variables);
        assert_eq!(run.code, 0, "{run:?}");
        run.stderr
    };
    for (name, value, warning) in [
        (
            "OTEL_EXPORTER_OTLP_PROTOCOL",
            "grpc",
            "only `http/protobuf`",
        ),
        ("OTEL_TRACES_EXPORTER", "zipkin", "`otlp` or `none`"),
        ("OTEL_TRACES_SAMPLER", "half", "is `half`"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "hunter2", "must be pairs"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s", "milliseconds"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "hunter2:1", "must be a URL"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &dead, "cannot be sent to"),
    ] {
        let said = call((name, value));
        assert!(
            said.contains(warning) && !said.contains("hunter2"),
            "{said}"
        );
    }
    for off in [
        ("OTEL_SDK_DISABLED", "TRUE"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
    ] {
        assert_eq!(call(off), "");
    }
    assert!(collector.received().is_empty());

    assert_eq!(call(("OTEL_EXPORTER_OTLP_HEADERS", "api-key=a%20b")), "");
    let [batch] = &collector.received()[..] else {
        panic!("the spans are sent once, at the end");
    };
    assert_eq!(batch.headers["api-key"], "a b");
}

#[test]
fn a_trace_reaches_the_upstream_only_with_tracing_on_and_a_silent_collector_holds_no_call() {
    // It takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let upstream_gets = |variables: &[(&str, &str)], parent: &str| {
        let server = FaultServer::new(json!({}));
        let project = Project::new(json!({"s": server.entry()}));
        let mut command = command(&project, &[]);
        command.env("OTEL_BSP_SCHEDULE_DELAY", "1");
        command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
        let mut served = Served::spawn(command.envs(variables.iter().copied())).greet(hello());
        let meta = json!({"traceparent": parent, "tracestate": "a=1", "baggage": "user=ada"});
        for _ in 0..20 {
            let result = served.request("tools/call", json!({"name": "s_echo", "_meta": meta}));
            assert_ne!(result["isError"], true, "{result}");
        }
        assert_eq!(served.end(), Some(0));
        let meta = server.received("tools/call")[0]["params"]["_meta"].clone();
        assert!(meta.get("baggage").is_none());
        let field = |name| meta[name].as_str().unwrap_or_default().to_owned();
        (field("traceparent"), field("tracestate"))
    };
    let parent = format!("00-{trace}-b7ad6b7169203331-01");
    let on = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url);
    assert_eq!(upstream_gets(&[], &parent), Default::default());
    let kept_here = [on, ("OTEL_PROPAGATORS", "none")];
    assert_eq!(upstream_gets(&kept_here, &parent), Default::default());

    let (ours, state) = upstream_gets(&[on], &parent);
    assert!(ours.contains(trace) && ours != parent && state == "a=1");
    let (ours, state) = upstream_gets(&[on], &format!("00-{trace}-malformed"));
    assert!(ours.len() == parent.len() && !ours.contains(trace) && state.is_empty());
}

#[test]
fn an_api_and_an_agent_get_the_trace_in_a_header_and_another_origin_does_not() {
    let project = Project::new(json!({}));
    let collector = ScriptedHttp::start(|_| Sent::new(200, "application/x-protobuf", ""));
    let elsewhere = ScriptedHttp::start(|_| Sent::json(&json!({})));
    let target = elsewhere.url("/moved");
    let server = ScriptedHttp::start(move |request| {
        let url = format!("http://{}/rpc", request.headers["host"]);
        let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
        let skill = json!({"id": "do", "name": "do", "description": "Does.", "tags": []});
        let paths = json!({"/ping": {"get": {"operationId": "ping"}}});
        match request.target.as_str() {
            "/ping" => Sent::new(307, "text/plain", "").header("location", &target),
            "/rpc" => Sent::new(500, "text/plain", "only the request counts"),
            "/openapi.json" => Sent::json(&json!({"openapi": "3.0.0", "paths": paths})),
            _ => Sent::json(
                &json!({"name": "a", "supportedInterfaces": [interface], "skills": [skill]}),
            ),
        }
    });
    let (document, agent) = (server.url("/openapi.json"), server.url(""));
    let calls: [(_, &[&str]); 2] = [
        ("/ping", &["call", "ping", "--openapi", &document]),
        ("/rpc", &["call", "a_do", "task=go", "--agent", &agent]),
    ];
    for (path, args) in calls {
        for (endpoint, is_traced) in [("", false), (&*collector.url(""), true)] {
            let run = run(&project, args, &[("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)]);
            let request = server.received().pop().unwrap();
            assert_eq!(request.target, path, "{run:?}");
            assert_eq!(request.headers.contains_key("traceparent"), is_traced);
        }
    }
    let redirected = elsewhere.received();
    assert!(redirected.len() == 2 && !redirected[1].headers.contains_key("traceparent"));
}
