//! The spans of a run and of a model call, with the fields of OpenTelemetry's GenAI conventions.
//! No message goes into them, since it may hold secrets.

use toolnexus_core::ErrorKind;
use tracing::Span;
use tracing::field::{Empty, debug};

use super::{Finish, ModelRequest, Reply, Settings, Usage};
use crate::profile::Server;

pub(super) fn run(settings: &Settings, agent: Option<&str>) -> Span {
    tracing::info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {}", agent.unwrap_or_default()).trim_end(),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = agent,
        gen_ai.provider.name = provider(settings),
        gen_ai.request.model = settings.model,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        toolnexus.usage.is_estimate = Empty,
        toolnexus.ending = Empty,
        error.type = Empty,
        otel.status_code = Empty,
    )
}

pub(super) fn model_call(settings: &Settings, request: &ModelRequest) -> Span {
    tracing::info_span!(
        "chat",
        otel.name = %format_args!("chat {}", request.model()),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider(settings),
        gen_ai.request.model = request.model(),
        gen_ai.request.max_tokens = request.max_tokens().map(i64::from),
        gen_ai.request.stream = request.is_streamed(),
        gen_ai.output.type = request.answer.as_ref().map(|_| "json"),
        server.address = settings.endpoint.host(),
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        toolnexus.usage.is_estimate = Empty,
        error.type = Empty,
        otel.status_code = Empty,
    )
}

pub(super) fn record_usage(span: &Span, usage: Usage) {
    for (field, tokens) in [
        ("gen_ai.usage.input_tokens", usage.input_tokens()),
        ("gen_ai.usage.output_tokens", usage.output_tokens()),
        (
            "gen_ai.usage.cache_read.input_tokens",
            usage.cached_tokens(),
        ),
        (
            "gen_ai.usage.cache_creation.input_tokens",
            usage.cache_write_tokens(),
        ),
        (
            "gen_ai.usage.reasoning.output_tokens",
            usage.reasoning_tokens(),
        ),
    ] {
        // OpenTelemetry has no unsigned numbers, and would get a string.
        span.record(field, i64::try_from(tokens).unwrap_or(i64::MAX));
    }
    span.record("toolnexus.usage.is_estimate", usage.is_estimate());
}

pub(super) fn record_finish(span: &Span, reply: &Reply) {
    let reason = match reply.finish() {
        Finish::Complete if reply.calls().is_empty() => "stop",
        Finish::Complete => "tool_call",
        Finish::Paused => "pause",
        Finish::MaxTokens => "length",
        Finish::Stopped(reason) => reason,
    };
    // The conventions ask for a list, which `tracing` can hold only as text.
    span.record("gen_ai.response.finish_reasons", debug([reason]));
}

pub(super) fn record_error(span: &Span, kind: ErrorKind) {
    span.record("error.type", debug(kind));
    span.record("otel.status_code", "error");
}

/// The provider's name in the conventions. A server that they do not name goes by its API.
fn provider(settings: &Settings) -> &str {
    let recipient = settings.endpoint.recipient(&settings.model);
    match recipient.map_or(Server::Other, |it| it.server) {
        Server::Anthropic => "anthropic",
        Server::Azure => "azure.ai.openai",
        Server::DeepSeek => "deepseek",
        Server::Gemini => "gcp.gemini",
        Server::Groq => "groq",
        Server::Mistral => "mistral_ai",
        _ => (settings.endpoint.provider.name()).trim_end_matches("-responses"),
    }
}
