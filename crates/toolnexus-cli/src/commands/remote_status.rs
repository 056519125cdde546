//! `status --url`: the report of a gateway that is running.

use std::time::Duration;

use anyhow::{Context as _, bail};
use reqwest::{Method, Request, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Map, Value};
use toolnexus::{Notice, NoticeKind, Report, Status};
use toolnexus_io::http::{self, Http, Limits};

use super::{Outcome, status};
use crate::console::Console;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SIZE: usize = 32 << 20;

pub(super) async fn run(url: &str, source: Option<&str>, json: bool) -> anyhow::Result<Outcome> {
    let url = http::parse_url(url).context("--url must be a URL, such as http://localhost:8080")?;
    let gateway = http::shown(&url);
    let all = tokio::time::timeout(TIMEOUT, fetch(&url, &gateway)).await;
    let all = all.with_context(|| format!("{gateway} has not answered in {TIMEOUT:?}"))??;
    let one = source
        .map(|source| status::find(&all, source))
        .transpose()?;
    status::show(&Console::local(), &all, one, &[], json)
}

async fn fetch(url: &Url, gateway: &str) -> anyhow::Result<Report> {
    let token = std::env::var_os("TOOLNEXUS_TOKEN");
    let token = token.map(|it| it.to_string_lossy().trim().to_owned());
    let token = token.filter(|it| !it.is_empty());
    let http = Http::default();
    let ask = async |base: &str| -> anyhow::Result<Response> {
        let mut request = Request::new(Method::GET, url.clone());
        request.url_mut().set_path(&format!("{base}/status"));
        if let Some(token) = &token {
            let header = http::header("authorization", &format!("Bearer {token}")).ok();
            let header = header.context("TOOLNEXUS_TOKEN has a character that no token has")?;
            request.headers_mut().extend([header]);
        }
        let response = http.execute(request).await;
        response.with_context(|| format!("cannot reach {gateway}"))
    };
    // In a host's own app the route is below the MCP endpoint, and under `serve` it is beside it.
    let path = url.path().trim_end_matches('/');
    let mut response = ask(path).await?;
    if let (StatusCode::NOT_FOUND, Some(base)) = (response.status(), path.strip_suffix("/mcp")) {
        response = ask(base).await?;
    }

    let no_gateway = "is not a toolnexus gateway that gives its status";
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED if token.is_some() => {
            bail!("{gateway} does not accept the token in TOOLNEXUS_TOKEN")
        }
        StatusCode::UNAUTHORIZED => bail!("{gateway} needs a token: set TOOLNEXUS_TOKEN"),
        StatusCode::FORBIDDEN => {
            bail!("{gateway} does not allow this caller, or this host name (see --allow-host)")
        }
        status if status.is_redirection() => {
            bail!("{gateway} redirects ({status}); give the gateway's final URL")
        }
        status if status.is_server_error() => bail!("{gateway} answered {status}"),
        status => bail!("{gateway} {no_gateway}: it answered {status}"),
    }
    let bytes = http::read(response, Limits::of_size(MAX_SIZE)).await;
    let bytes = bytes.with_context(|| format!("cannot read the answer of {gateway}"))?;
    let report = serde_json::from_slice::<SentReport>(&bytes);
    Ok(report
        .with_context(|| format!("{gateway} {no_gateway}"))?
        .into())
}

/// A [`Report`] as JSON.
#[derive(Deserialize)]
struct SentReport {
    id: String,
    status: String,
    cause: Option<String>,
    tools: Option<usize>,
    #[serde(default)]
    details: Map<String, Value>,
    notices: Vec<SentNotice>,
    #[serde(default)]
    sources: Vec<Self>,
}

#[derive(Deserialize)]
struct SentNotice {
    kind: String,
    message: String,
    file: Option<String>,
    line: Option<usize>,
}

impl From<SentReport> for Report {
    fn from(sent: SentReport) -> Self {
        let status = match sent.status.as_str() {
            "ready" => Status::Ready,
            "connecting" => Status::Connecting,
            "connected" => Status::Connected,
            "disabled" => Status::Disabled,
            "needs-sign-in" => Status::NeedsSignIn,
            "closed" => Status::Closed,
            "failed" => Status::Failed(sent.cause.unwrap_or_default()),
            other => Status::Failed(format!("it is `{other}`, which this version does not know")),
        };
        let report = Self::new(sent.id.into(), status);
        let mut report = sent.tools.into_iter().fold(report, Self::with_tool_count);
        for (label, value) in sent.details {
            report = match value {
                Value::String(text) => report.with_detail(label, text),
                other => report.with_detail(label, other),
            };
        }
        report
            .with_notices(sent.notices.into_iter().map(Notice::from))
            .with_sources(sent.sources.into_iter().map(Self::from))
    }
}

impl From<SentNotice> for Notice {
    fn from(sent: SentNotice) -> Self {
        let kind = match sent.kind.as_str() {
            "skipped" => NoticeKind::Skipped,
            "shadowed" => NoticeKind::Shadowed,
            _ => NoticeKind::Warning,
        };
        let notice = Self::new(kind, sent.message);
        match sent.file {
            Some(file) => notice.at(file, sent.line),
            None => notice,
        }
    }
}
