//! The span of a client's request, named by OpenTelemetry's conventions for MCP. It exists only if
//! the host has set a [propagator](toolnexus_core::trace).

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use toolnexus_core::{Error, ToolResult, ToolSpec, trace};
use tracing::Span;
use tracing::field::{Empty, debug, display};

use super::envelope::Envelope;

/// Returns the span of a request, under the client's own.
pub(super) fn of(method: &'static str, request: &Envelope<'_>) -> Span {
    let span = || {
        tracing::info_span!(
            // rmcp's span lasts for a whole session, which is no one trace.
            parent: None,
            "mcp_request",
            otel.name = method,
            otel.kind = "server",
            otel.status_code = Empty,
            mcp.method.name = method,
            mcp.protocol.version = request.version.as_ref().map(|it| it.as_str()),
            network.transport = if request.http.is_some() { "tcp" } else { "pipe" },
            gen_ai.tool.name = Empty,
            error.type = Empty,
        )
    };
    // `_meta` belongs to this very message, so it comes before the headers, which a proxy may set.
    trace::incoming(span, |name| match request.meta.get_traceparent() {
        Some(_) => request.meta.get(name)?.as_str(),
        None => request.http?.headers.get(name)?.to_str().ok(),
    })
}

/// Names a call's span after its tool. The name that the client sent is not used, since it can be
/// any text at all.
pub(super) fn set_tool(span: &Span, tool: &ToolSpec) {
    let name = tool.name();
    span.record("otel.name", display(format_args!("tools/call {name}")));
    span.record("gen_ai.tool.name", name);
}

pub(super) fn end_call(span: &Span, outcome: &Result<ToolResult, Error>) {
    match outcome {
        Ok(result) if result.is_error() => {
            span.record("error.type", "tool_error");
            span.record("otel.status_code", "error");
        }
        Ok(_) => {}
        Err(error) => fail(span, error),
    }
}

/// Runs a request that is not a call within its span.
pub(super) async fn record<T>(
    method: &'static str,
    request: &RequestContext<RoleServer>,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let span = of(method, &Envelope::of(request));
    let outcome = tracing::Instrument::instrument(work, span.clone()).await;
    outcome.inspect_err(|error| fail(&span, error))
}

/// Records only the kind, since a message may quote arguments.
fn fail(span: &Span, error: &Error) {
    span.record("error.type", debug(error.kind()));
    span.record("otel.status_code", "error");
}
