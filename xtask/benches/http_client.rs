//! A client with nothing between it and the wire, so that it sees an answer too many.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

pub(crate) const WITH_SESSION: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";

pub(crate) struct Client {
    http: reqwest::Client,
    url: String,
    session: Option<String>,
    /// Without a session, a client speaks the revision that has none, unless this is changed.
    pub(crate) revision: &'static str,
    /// Every client counts from the same number, so that ids collide across clients.
    next_id: AtomicU64,
}

impl Client {
    pub(crate) async fn open(token: Option<&str>, url: &str, with_session: bool) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
        }
        let http = reqwest::Client::builder()
            .default_headers(headers)
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(30));
        let mut client = Self {
            http: http.build()?,
            url: url.to_owned(),
            session: None,
            revision: if with_session {
                WITH_SESSION
            } else {
                STATELESS
            },
            next_id: 1.into(),
        };
        if with_session {
            let params = json!({"protocolVersion": WITH_SESSION, "capabilities": {}, "clientInfo": {"name": "stress", "version": "1"}});
            let hello =
                json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
            let response = client
                .request(Method::POST)
                .json(&hello)
                .send()
                .await?
                .error_for_status()?;
            let session = response
                .headers()
                .get("mcp-session-id")
                .context("no session")?;
            client.session = Some(session.to_str()?.to_owned());
            response.text().await?;
            let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
            client
                .request(Method::POST)
                .json(&ready)
                .send()
                .await?
                .error_for_status()?;
        }
        Ok(client)
    }

    /// The result. There must be exactly one, and all progress must carry `mark`.
    pub(crate) async fn call(&self, mark: u64, tool: &str, arguments: Value) -> Result<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (mut request, mut meta) = (
            self.request(Method::POST),
            json!({"progressToken": format!("{mark}/{id}")}),
        );
        if self.revision == STATELESS {
            request = request
                .header("mcp-method", "tools/call")
                .header("mcp-name", tool);
            meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let message = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let body = async { request.json(&message).send().await?.text().await };
        let body = body
            .await
            .with_context(|| format!("no answer to {message}"))?;

        let messages = body.lines().filter_map(|line| {
            serde_json::from_str::<Value>(line.trim_start_matches("data:")).ok()
        });
        let (mut answers, progress): (Vec<_>, Vec<_>) =
            messages.partition(|message| message.get("method").is_none());
        let is_ours = |report: &Value| report["params"]["progressToken"] == meta["progressToken"];
        ensure!(
            progress.iter().all(is_ours),
            "{message} got another call's progress: {body}"
        );
        match &mut answers[..] {
            [answer] if answer["id"] == id && answer["result"].is_object() => {
                Ok(answer["result"].take())
            }
            _ => bail!("{message} did not get exactly one result: {body}"),
        }
    }

    pub(crate) async fn leave(self) -> Result<()> {
        if self.session.is_some() {
            self.request(Method::DELETE)
                .send()
                .await?
                .error_for_status()?;
        }
        Ok(())
    }

    pub(crate) fn request(&self, method: Method) -> RequestBuilder {
        let request = self
            .http
            .request(method, &self.url)
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", self.revision);
        match &self.session {
            Some(session) => request.header("mcp-session-id", session),
            None => request,
        }
    }
}
