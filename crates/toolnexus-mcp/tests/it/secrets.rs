use std::io::Write;
use std::sync::{Arc, Mutex};

use fixture_servers::{FaultServer, Listening, fault_server};
use serde_json::json;
use toolnexus_core::{ToolSource, ToolSourceExt};
use toolnexus_mcp::{ConfigInput, McpConfig, McpOptions};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::{assert_has, call, source};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    /// The test's runtime has one thread, so this catches every task.
    fn capture(&self, filter: Targets) -> tracing::subscriber::DefaultGuard {
        let log = self.clone();
        let layer = tracing_subscriber::fmt::layer().with_writer(move || log.clone());
        tracing::subscriber::set_default(
            tracing_subscriber::registry().with(layer.with_filter(filter)),
        )
    }

    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_secret_shows_in_no_log_error_report_or_debug() {
    let mut log = Log::default();
    let _capture = log.capture(Targets::new().with_default(Level::TRACE));
    let gone = Listening::demo(0).url("/mcp");
    let echoes =
        json!({"stderr": "bad key hunter2-variable, or hunter2-literal", "exit": 1}).to_string();
    let config = json!({
        "echoes": {"command": [fault_server(), echoes, "--key", "${KEY}", "--token=hunter2-argument", "postgres://me:hunter2-url@db/x"], "env": {"API_TOKEN": "hunter2-literal"}},
        "missing": {"command": "/no/${KEY}"},
        "no_folder": {"command": "x", "cwd": "/no/${KEY}"},
        "remote": {"url": format!("{gone}/${{KEY}}?api_key=hunter2-query"), "headers": {"Authorization": "Bearer hunter2-header"}},
    });
    let (input, options) = (
        ConfigInput::from(config),
        McpOptions::new().variable("KEY", "hunter2-variable"),
    );
    let config = McpConfig::load(input.clone()).await.unwrap();
    writeln!(log, "{input:?} {config:?} {options:?}").unwrap();
    for source in config.sources(&options) {
        let error = source.tools().await.unwrap_err();
        writeln!(
            log,
            "{error:#} {error:?} {source:?} {:?} {}",
            source.report(),
            json!(source.report())
        )
        .unwrap();
    }

    let text = log.text();
    assert_has(&text, "bad key ${KEY}, or ${API_TOKEN}");
    assert_has(&text, "/mcp/${KEY}");
    assert_eq!(text.lines().find(|line| line.contains("hunter2")), None);
}

#[tokio::test]
async fn a_server_s_log_stderr_and_stray_lines_go_into_tracing() {
    let log = Log::default();
    let _capture = log.capture(Targets::new().with_default(Level::DEBUG));
    let server = FaultServer::new(json!({"stderr": "warming up", "garbage": true}));
    let source =
        source(server.entry_with(json!({"env": {"SECRET": "hunter2", "BANNER_KEY": "listening"}})))
            .await;
    let params = json!({"level": "warning", "logger": "db", "data": "hunter2 is slow"});
    call(
        &source,
        "s_notify",
        json!({"method": "notifications/message", "params": params}),
    )
    .await;
    let error = source
        .execute(
            "s_refuse",
            json!({"error": {"code": 1, "message": "hunter2 is wrong"}}),
        )
        .await;
    assert_has(error.unwrap().output(), "${SECRET} is wrong");

    assert_has(
        log.text(),
        "toolnexus_mcp::log: ${SECRET} is slow server=\"s\" logger=\"db\"",
    );
    assert_has(log.text(), "toolnexus_mcp::stderr: warming up");
    assert_has(
        log.text(),
        "toolnexus_mcp::stdout: skipped: Server ${BANNER_KEY}!",
    );
    assert_eq!(
        log.text().lines().find(|line| line.contains("hunter2")),
        None
    );
}
