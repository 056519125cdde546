use std::io::Write;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolnexus_core::*;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::{guarded, source};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn each_call_has_exactly_one_span_and_no_arguments_in_it() {
    let log = Log::default();
    let writer = log.clone();
    // Global, since tracing caches per call site whether anyone listens.
    let subscriber = tracing_subscriber::fmt().with_span_events(FmtSpan::CLOSE);
    subscriber.with_writer(move || writer.clone()).init();

    let tool = |name| FnTool::new(name, "", |_: Value| async { ToolResult::error("no") });
    let args = json!({"password": "hunter2"});
    source(tool("traced_bare"))
        .execute("traced_bare", args.clone())
        .await
        .unwrap();
    let wrapped = guarded(Guards::new(), tool("traced_wrapped"));
    wrapped.execute("traced_wrapped", args).await.unwrap();

    let outer = FnTool::new("outer", "", async |_: Value, cx: Context| {
        Ok(cx.call_tool("traced_inner", json!({})).await?)
    });
    let tools = [
        outer.with_inner_calls(InnerCalls::Allowed),
        tool("traced_inner"),
    ];
    ToolList::new("list", tools)
        .execute("outer", json!({}))
        .await
        .unwrap();

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for name in ["traced_bare", "traced_wrapped"] {
        let lines: Vec<_> = log.lines().filter(|line| line.contains(name)).collect();
        let fields = format!(
            r#"execute_tool{{otel.name=execute_tool {name} gen_ai.operation.name="execute_tool" gen_ai.tool.name="{name}" error.type="tool_error" otel.status_code="error"}}"#
        );
        assert!(
            matches!(lines[..], [line] if line.contains(&fields)),
            "{lines:#?}"
        );
    }
    let inner = Vec::from_iter(log.lines().filter(|line| line.contains("traced_inner")));
    let is_nested = |line: &str| {
        line.contains(r#"gen_ai.tool.name="outer"}:execute_tool"#)
            && line.contains(r#"toolnexus.outer_tool="outer""#)
    };
    assert!(matches!(inner[..], [line] if is_nested(line)), "{inner:#?}");
    assert!(!log.contains("hunter2"));
}
