//! Counts calls and refusals, and writes them in the text format of Prometheus.
//!
//! Each scrape gets only the series that its caller may know of, so there is no registry that
//! could be written out as it stands.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::{Mutex, RwLock};
use serde_json::json;
use toolnexus_core::{Error, ErrorKind, InnerCall, Report, SourceId, Status, ToolResult, ToolSpec};

/// The most tools, and the most sources, that get series of their own.
const MAX_NAMES: usize = 1000;
/// A tool with a longer name gets none.
const MAX_NAME_LENGTH: usize = 128;
/// The `tool` of the calls that reached no tool. Their names are whatever a client made up.
const UNKNOWN: &str = "(unknown)";
/// The `tool` of the calls to tools that have no series of their own.
pub(super) const OTHER: &str = "(other)";
/// The upper bounds of the histogram's buckets, in seconds. The last is a call's default timeout.
const BUCKETS: [f64; 12] = [
    0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0,
];

/// A source's id and a tool's name.
pub(super) type Labels<'a> = (&'a str, &'a str);
type Series = Arc<Mutex<Calls>>;

pub(super) struct Metrics {
    /// The source of a tool that has no origin.
    served: SourceId,
    /// By source, and then by tool.
    tools: RwLock<HashMap<String, HashMap<String, Series>>>,
    unknown: Series,
    other: Series,
    refusals: Mutex<[u64; Reason::ALL.len()]>,
}

/// What a scrape reads from the server as it is now.
pub(super) struct Gauges<'a> {
    pub(super) calls_in_flight: usize,
    pub(super) sessions: usize,
    pub(super) sources: &'a [Report],
}

/// The calls to one tool.
#[derive(Default)]
struct Calls {
    outcomes: Vec<(Outcome, u64)>,
    /// How many fell into each bucket, and not into the one before.
    buckets: [u64; BUCKETS.len()],
    seconds: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ok,
    Error,
    NoResult(ErrorKind),
}

/// Why a request was refused before it could become a call.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    Unauthorized,
    Forbidden,
    UnknownSession,
    SessionLimit,
    TooLarge,
    Malformed,
    Unavailable,
}

/// A client's call in flight. It is counted when this is dropped, as cancelled unless it has ended.
pub(super) struct Measurement<'a> {
    metrics: &'a Metrics,
    series: Option<Series>,
    began: Instant,
    outcome: Outcome,
}

impl Metrics {
    pub(super) fn new(served: SourceId) -> Self {
        Self {
            served,
            tools: RwLock::default(),
            unknown: Series::default(),
            other: Series::default(),
            refusals: Mutex::default(),
        }
    }

    pub(super) fn begin_call(&self) -> Measurement<'_> {
        Measurement {
            metrics: self,
            series: None,
            began: Instant::now(),
            outcome: Outcome::NoResult(ErrorKind::Cancelled),
        }
    }

    pub(super) fn count_inner(&self, call: &InnerCall<'_>) {
        let series = call.spec().map(|spec| self.series(spec));
        let mut calls = series.as_ref().unwrap_or(&self.unknown).lock();
        calls.record(Outcome::of(call.outcome()), call.duration());
    }

    pub(super) fn count_refusal(&self, reason: Reason) {
        self.refusals.lock()[reason as usize] += 1;
    }

    pub(super) fn labels<'a>(&'a self, tool: &'a ToolSpec) -> Labels<'a> {
        let source = tool.origin().map_or(&self.served, |it| it.source());
        (source.as_str(), tool.name())
    }

    fn series(&self, tool: &ToolSpec) -> Series {
        let (source, name) = self.labels(tool);
        if let Some(series) = self.tools.read().get(source).and_then(|it| it.get(name)) {
            return Arc::clone(series);
        }
        let mut tools = self.tools.write();
        let count: usize = tools.values().map(HashMap::len).sum();
        if count >= MAX_NAMES || name.len() > MAX_NAME_LENGTH {
            return Arc::clone(&self.other);
        }
        let of_source = tools.entry(source.to_owned()).or_default();
        Arc::clone(of_source.entry(name.to_owned()).or_default())
    }

    /// Writes every metric. `shown_as` gives the `tool` under which a tool's calls appear, if they do.
    pub(super) fn write(
        &self,
        out: &mut String,
        gauges: &Gauges<'_>,
        shown_as: impl for<'a> Fn(Labels<'a>) -> Option<&'a str>,
    ) -> fmt::Result {
        let mut shown = BTreeMap::<String, Calls>::new();
        let mut show = |source, tool, series: &Series| {
            let labels = format!("source={},tool={}", Quoted(source), Quoted(tool));
            shown.entry(labels).or_default().merge(&series.lock());
        };
        let tools = self.tools.read();
        show("", UNKNOWN, &self.unknown);
        show("", OTHER, &self.other);
        for (source, of_source) in &*tools {
            for (name, series) in of_source {
                if let Some(name) = shown_as((source, name)) {
                    show(source, name, series);
                }
            }
        }
        drop(tools);
        shown.retain(|_, calls| !calls.outcomes.is_empty());
        write_calls(out, &shown)?;

        let name = "toolnexus_refused_requests_total";
        describe(out, name, "counter", "Requests refused before any call.")?;
        let refusals = *self.refusals.lock();
        for (reason, label) in Reason::ALL {
            let count = refusals[reason as usize];
            writeln!(out, r#"{name}{{reason="{label}"}} {count}"#)?;
        }
        write_gauges(out, gauges)
    }
}

fn write_calls(out: &mut String, tools: &BTreeMap<String, Calls>) -> fmt::Result {
    let name = "toolnexus_calls_total";
    describe(out, name, "counter", "Calls that have ended.")?;
    for (labels, calls) in tools {
        for (outcome, count) in &calls.outcomes {
            writeln!(out, "{name}{{{labels},outcome={outcome}}} {count}")?;
        }
    }
    let name = "toolnexus_call_duration_seconds";
    describe(out, name, "histogram", "How long calls took.")?;
    for (labels, calls) in tools {
        let mut so_far = 0;
        for (bound, count) in BUCKETS.iter().zip(calls.buckets) {
            so_far += count;
            writeln!(out, r#"{name}_bucket{{{labels},le="{bound}"}} {so_far}"#)?;
        }
        let total: u64 = calls.outcomes.iter().map(|(_, count)| count).sum();
        writeln!(out, r#"{name}_bucket{{{labels},le="+Inf"}} {total}"#)?;
        writeln!(out, "{name}_sum{{{labels}}} {}", calls.seconds)?;
        writeln!(out, "{name}_count{{{labels}}} {total}")?;
    }
    Ok(())
}

fn write_gauges(out: &mut String, gauges: &Gauges<'_>) -> fmt::Result {
    let name = "toolnexus_calls_in_flight";
    describe(out, name, "gauge", "Calls of clients that are running.")?;
    writeln!(out, "{name} {}", gauges.calls_in_flight)?;

    let name = "toolnexus_sessions";
    describe(out, name, "gauge", "Open sessions and subscriptions.")?;
    writeln!(out, "{name} {}", gauges.sessions)?;

    let name = "toolnexus_source_up";
    describe(out, name, "gauge", "Whether a source is working.")?;
    let is_enabled = |source: &&Report| *source.status() != Status::Disabled;
    for source in gauges.sources.iter().filter(is_enabled).take(MAX_NAMES) {
        let is_up = matches!(source.status(), Status::Ready | Status::Connected);
        let id = Quoted(source.id().as_str());
        writeln!(out, "{name}{{source={id}}} {}", u8::from(is_up))?;
    }
    Ok(())
}

fn describe(out: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")
}

impl Calls {
    fn record(&mut self, outcome: Outcome, duration: Duration) {
        let seconds = duration.as_secs_f64();
        if let Some(bucket) = BUCKETS.iter().position(|bound| seconds <= *bound) {
            self.buckets[bucket] += 1;
        }
        self.seconds += seconds;
        self.add(outcome, 1);
    }

    fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.buckets.iter_mut().zip(other.buckets) {
            *ours += theirs;
        }
        self.seconds += other.seconds;
        for &(outcome, count) in &other.outcomes {
            self.add(outcome, count);
        }
    }

    fn add(&mut self, outcome: Outcome, count: u64) {
        match self.outcomes.iter_mut().find(|(it, _)| *it == outcome) {
            Some((_, so_far)) => *so_far += count,
            None => self.outcomes.push((outcome, count)),
        }
    }
}

impl Outcome {
    fn of(outcome: &Result<ToolResult, Error>) -> Self {
        match outcome {
            Ok(result) if result.is_error() => Self::Error,
            Ok(_) => Self::Ok,
            Err(error) => Self::NoResult(error.kind()),
        }
    }
}

/// The audit log's word, in quotes.
impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok => Quoted("ok").fmt(f),
            Self::Error => Quoted("error").fmt(f),
            Self::NoResult(kind) => json!(kind).fmt(f),
        }
    }
}

impl Reason {
    const ALL: [(Self, &str); 7] = [
        (Self::Unauthorized, "unauthorized"),
        (Self::Forbidden, "forbidden"),
        (Self::UnknownSession, "unknown-session"),
        (Self::SessionLimit, "session-limit"),
        (Self::TooLarge, "too-large"),
        (Self::Malformed, "malformed"),
        (Self::Unavailable, "unavailable"),
    ];

    /// The refusal that a response with this status is, if it is one.
    pub(super) fn of(status: StatusCode) -> Option<Self> {
        match status {
            StatusCode::UNAUTHORIZED => Some(Self::Unauthorized),
            StatusCode::FORBIDDEN => Some(Self::Forbidden),
            StatusCode::NOT_FOUND => Some(Self::UnknownSession),
            StatusCode::PAYLOAD_TOO_LARGE => Some(Self::TooLarge),
            StatusCode::SERVICE_UNAVAILABLE => Some(Self::Unavailable),
            // It is how a server without sessions says that it has no event stream.
            StatusCode::METHOD_NOT_ALLOWED => None,
            _ => status.is_client_error().then_some(Self::Malformed),
        }
    }
}

impl Measurement<'_> {
    pub(super) fn set_tool(&mut self, tool: &ToolSpec) {
        self.series = Some(self.metrics.series(tool));
    }

    pub(super) fn end(mut self, outcome: &Result<ToolResult, Error>) {
        self.outcome = Outcome::of(outcome);
    }
}

impl Drop for Measurement<'_> {
    fn drop(&mut self) {
        let series = self.series.as_ref().unwrap_or(&self.metrics.unknown);
        series.lock().record(self.outcome, self.began.elapsed());
    }
}

/// A label's value. The format has escapes for these three characters, and for no others.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.replace('\\', r"\\").replace('"', r#"\""#);
        write!(f, "\"{}\"", text.replace('\n', r"\n"))
    }
}
