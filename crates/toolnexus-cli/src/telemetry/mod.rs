//! Sends spans to an OpenTelemetry collector, if the standard `OTEL_*` variables ask for it.

mod client;
mod variables;

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::Key;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use toolnexus::trace::{self, Propagator};
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

use self::client::Client;
pub(crate) use self::variables::is_wanted;
use crate::args::{Command, Query};
use crate::output;

/// How long the end of a command waits for a collector that does not answer.
const FLUSH_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Telemetry(SdkTracerProvider);

impl Telemetry {
    /// Starts the exporter, if it is wanted and the command makes spans.
    ///
    /// A variable that cannot be followed is a warning and no error, since these variables are often
    /// set for a whole cluster, with other programs in mind.
    pub(crate) fn start(command: &Command) -> Option<Self> {
        let retries = match command {
            Command::Serve(_) | Command::Run(_) => RetryPolicy::recommended(),
            // Its spans are sent as it ends, when somebody waits for it.
            Command::Query(Query::Call { .. }) => RetryPolicy::disabled(),
            _ => return None,
        };
        let warn = |error| output::note(format_args!("warning: no traces are sent: {error:#}"));
        is_wanted().then(|| Self::new(retries).map_err(warn).ok())?
    }

    fn new(retries: RetryPolicy) -> anyhow::Result<Self> {
        variables::check()?;
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_http_client(Client::new(variables::timeout()?)?)
            .with_retry_policy(retries)
            .build()?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(exporter);
        let w3c = variables::propagates().then(TraceContextPropagator::new);
        trace::set_propagator(W3c(w3c));
        Ok(Self(provider.build()))
    }

    /// The layer that exports our own spans. It takes no events, since their text may quote a result.
    pub(crate) fn layer<S>(&self) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let ours = filter_fn(|it| {
            it.is_span() && *it.level() <= Level::INFO && it.target().starts_with("toolnexus")
        });
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("toolnexus"))
            .with_context_activation(false)
            .with_location(false)
            .with_target(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(ours.with_max_level_hint(Level::INFO))
    }

    /// Sends the spans that are still queued.
    pub(crate) fn flush(self) {
        let began = std::time::Instant::now();
        // Of any failure but this one, the client has said more already.
        if self.0.shutdown_with_timeout(FLUSH_WAIT).is_err() && began.elapsed() >= FLUSH_WAIT {
            let warning = "warning: the last spans are lost: the collector does not answer\n";
            crate::log_queue::to_stderr(warning);
        }
    }
}

/// What the variables say of this service, with our name if they give none.
fn resource() -> Resource {
    let detected = Resource::builder().build();
    let name = detected.get(&Key::from_static_str("service.name"));
    match name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        true => Resource::builder().with_service_name("toolnexus").build(),
        false => detected,
    }
}

/// With `None`, each request begins a trace of its own, which ends with us.
struct W3c(Option<TraceContextPropagator>);

impl Propagator for W3c {
    fn set_parent(&self, span: &Span, fields: &HashMap<String, String>) {
        if let Some(w3c) = &self.0 {
            // It fails only for a span that has begun, or that is not exported.
            let _ = span.set_parent(w3c.extract(fields));
        }
    }

    fn inject(&self, span: &Span, fields: &mut HashMap<String, String>) {
        if let Some(w3c) = &self.0 {
            w3c.inject_context(&span.context(), fields);
        }
    }
}
