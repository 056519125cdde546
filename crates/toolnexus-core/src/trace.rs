//! Carries a trace from a client, through your process, to the servers and APIs that it calls.
//!
//! toolnexus makes its spans with `tracing`, which has no trace ids: those belong to the layer that
//! exports the spans. A [`Propagator`] is how toolnexus asks that layer. Until you
//! [set one](set_propagator), no trace context is read or sent.
//!
//! Only the two fields of W3C Trace Context travel, `traceparent` and `tracestate`.

use std::collections::HashMap;
use std::sync::OnceLock;

use tracing::Span;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
/// The length of `tracestate` that W3C Trace Context asks everybody to pass on.
const MAX_FIELD: usize = 512;

static PROPAGATOR: OnceLock<Box<dyn Propagator>> = OnceLock::new();

/// Translates between a `tracing` span and the fields of W3C Trace Context.
///
/// OpenTelemetry's propagators read and write such a map as it is, so with `tracing-opentelemetry`
/// each method is one line.
pub trait Propagator: Send + Sync {
    /// Makes `span` a child of the remote span that `fields` names. `span` has not been entered
    /// yet. The fields are as a client sent them, and may be malformed.
    fn set_parent(&self, span: &Span, fields: &HashMap<String, String>);

    /// Adds the fields that name `span`, for a request that is sent within it.
    fn inject(&self, span: &Span, fields: &mut HashMap<String, String>);
}

/// Sets the propagator of this process, as you set its `tracing` subscriber. It returns `false`,
/// and changes nothing, if there is one already.
pub fn set_propagator(propagator: impl Propagator + 'static) -> bool {
    PROPAGATOR.set(Box::new(propagator)).is_ok()
}

/// Returns the span of a request from outside, under the parent that its fields name. Without a
/// propagator, the span is not even made.
#[doc(hidden)]
pub fn incoming<'a>(span: impl FnOnce() -> Span, field: impl Fn(&str) -> Option<&'a str>) -> Span {
    let Some(propagator) = PROPAGATOR.get() else {
        return Span::none();
    };
    let read = |name: &str| {
        let value = field(name).filter(|value| is_fit(value))?;
        Some((name.to_owned(), value.to_owned()))
    };
    let span = span();
    if let Some(parent) = read(PARENT) {
        let fields = [parent].into_iter().chain(read(STATE)).collect();
        propagator.set_parent(&span, &fields);
    }
    span
}

/// Returns the fields for a request that is sent within the current span.
#[doc(hidden)]
pub fn outgoing() -> Vec<(&'static str, String)> {
    let Some(propagator) = PROPAGATOR.get() else {
        return Vec::new();
    };
    let mut fields = HashMap::new();
    propagator.inject(&Span::current(), &mut fields);
    let take = |name| Some((name, fields.remove(name).filter(|value| is_fit(value))?));
    [PARENT, STATE].into_iter().filter_map(take).collect()
}

/// Whether a value is short enough, and could stand in an HTTP header.
fn is_fit(value: &str) -> bool {
    let is_plain = |byte| matches!(byte, b'\t' | b' '..=b'~');
    (1..=MAX_FIELD).contains(&value.len()) && value.bytes().all(is_plain)
}
