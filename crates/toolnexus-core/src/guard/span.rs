use tracing::Instrument;
use tracing::field::{Empty, debug};

use crate::{Context, Error, ToolResult, ToolSpec};

/// Covers a call with OpenTelemetry's `execute_tool` span. Arguments and results stay out of it,
/// since they may hold secrets.
pub(super) async fn record(
    spec: &ToolSpec,
    cx: &Context,
    call: impl Future<Output = Result<ToolResult, Error>>,
) -> Result<ToolResult, Error> {
    let span = tracing::info_span!(
        "execute_tool",
        otel.name = %format_args!("execute_tool {}", spec.name()),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = spec.name(),
        toolnexus.source = spec.origin().map(|origin| origin.source().as_str()),
        toolnexus.outer_tool = cx.outer_tool(),
        error.type = Empty,
        otel.status_code = Empty,
    );
    let outcome = call.instrument(span.clone()).await;
    match &outcome {
        Ok(result) if result.is_error() => span.record("error.type", "tool_error"),
        Ok(_) => return outcome,
        Err(error) => span.record("error.type", debug(error.kind())),
    };
    span.record("otel.status_code", "error");
    outcome
}
