//! `/metrics` and `/status`, each of which says only what its caller may know.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use serde_json::{Value, json};
use toolnexus_core::{Notice, NoticeKind, Report, Tool, ToolSource};
use toolnexus_io::per_caller::ExistingOnly;
use toolnexus_io::secrets;

use crate::server::caller::{Client, Identity};
use crate::server::gateway::Gateway;
use crate::server::metrics::{Gauges, Metrics, OTHER};

pub(super) const READY_PATH: &str = "/readyz";
pub(super) const METRICS_PATH: &str = "/metrics";
pub(super) const STATUS_PATH: &str = "/status";
/// How long a caller's tools may take to list. Prometheus gives up after ten seconds.
const LIST_WAIT: Duration = Duration::from_secs(5);

/// What one caller may know of the server.
struct View {
    report: Report,
    /// The tools that it can reach. It is `None` if all callers see the same.
    tools: Option<Vec<Arc<dyn Tool>>>,
}

/// Answers an authenticated request for one of the two paths.
pub(super) async fn respond(
    (gateway, metrics): (&Gateway, &Metrics),
    (method, path): (&Method, &str),
    identity: Option<&Identity>,
) -> Response {
    if ![Method::GET, Method::HEAD].contains(method) {
        return (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET, HEAD")]).into_response();
    }
    let view = View::of(gateway, identity).await;
    let (media_type, body) = match path {
        METRICS_PATH => (
            "text/plain; version=0.0.4; charset=utf-8",
            view.metrics(gateway, metrics),
        ),
        _ => ("application/json", view.status(gateway).to_string()),
    };
    let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-store")];
    (headers, body).into_response()
}

impl View {
    async fn of(gateway: &Gateway, identity: Option<&Identity>) -> Self {
        let caller = Client::new("monitor".to_owned(), 0, identity).context;
        let own = gateway
            .source
            .for_caller(&caller.with_extension(ExistingOnly));
        let differs = identity.is_some() || own.is_some();
        let source = own.unwrap_or_else(|| Arc::clone(&gateway.source));
        let tools = match differs {
            true => Some(reachable(&source).await),
            false => None,
        };
        let report = source.report();
        Self { report, tools }
    }

    fn metrics(&self, gateway: &Gateway, metrics: &Metrics) -> String {
        let sources = match self.report.sources() {
            [] => std::slice::from_ref(&self.report),
            sources => sources,
        };
        let gauges = Gauges {
            calls_in_flight: gateway.calls_in_flight(),
            sessions: gateway.open_sessions(),
            sources,
        };
        let known = self.tools.as_ref().map(|tools| {
            HashSet::<_>::from_iter(tools.iter().map(|tool| metrics.labels(tool.spec())))
        });
        // Such a server lists its tools to each caller apart, and a scraper has no connection of
        // its own. It gets the sum of the server's calls, and not the names in others' lists.
        let is_per_caller = |it: &&Report| {
            it.details()
                .any(|it| it == toolnexus_io::per_caller::REPORT_DETAIL)
        };
        let summed = sources.iter().filter(is_per_caller);
        let summed = HashSet::<_>::from_iter(summed.map(|it| it.id().as_str()));

        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = metrics.write(&mut text, &gauges, |(source, tool)| {
            match known.as_ref().is_none_or(|it| it.contains(&(source, tool))) {
                true => Some(tool),
                false => summed.contains(source).then_some(OTHER),
            }
        });
        text
    }

    fn status(self, gateway: &Gateway) -> Value {
        let mut notices = gateway.repair_notices();
        let mut of_audit = gateway.audit_notices();
        if let Some(tools) = &self.tools {
            // The repairs are those of the last list, which may have been another caller's.
            let names = HashSet::<_>::from_iter(tools.iter().map(|tool| tool.spec().name()));
            let is_of_known_tool = |notice: &Notice| {
                let rest = notice.message().strip_prefix("the tool `");
                let name = rest.and_then(|rest| rest.split_once("` is "));
                name.is_some_and(|(name, _)| names.contains(name))
            };
            notices.retain(is_of_known_tool);
            let without_path = |it: &Notice| Notice::new(NoticeKind::Warning, it.message());
            of_audit = of_audit.iter().map(without_path).collect();
        }
        let mut report = json!(self.report.with_notices(notices).with_notices(of_audit));
        hide_secrets(&mut report);
        report
    }
}

/// The tools that are listed, those that are only discoverable, and those of apps' pages. A list
/// that fails or hangs adds none, so that a scrape still says which sources are down.
async fn reachable(source: &Arc<dyn ToolSource>) -> Vec<Arc<dyn Tool>> {
    let lists = [
        Some(Arc::clone(source)),
        source.for_inner_calls(),
        source.for_app_pages(),
    ];
    let lists = lists.iter().flatten();
    let lists = join_all(lists.map(|it| tokio::time::timeout(LIST_WAIT, it.tools()))).await;
    lists.into_iter().flatten().flatten().flatten().collect()
}

/// Hides secrets in the free text of a report. Each source hides its own, but one may quote
/// another's.
fn hide_secrets(value: &mut Value) {
    match value {
        Value::String(text) => *text = secrets::hide_known(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(hide_secrets),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(key, _)| !["id", "status", "kind"].contains(&key.as_str()))
            .for_each(|(_, value)| hide_secrets(value)),
        _ => {}
    }
}
