//! JSON-RPC to one agent.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Response, StatusCode};
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;
use toolnexus_core::{CancellationToken, Content, Context, Error, ErrorKind, ToolResult};
use toolnexus_io::http::{self, Http, Limits};
use toolnexus_io::secrets::Secrets;
use toolnexus_io::text;
use uuid::Uuid;

use crate::card::Endpoint;
use crate::protocol::{Method, Outgoing, Update, Version};

/// The limit on the size of one reply, or of a whole stream.
const LIMITS: Limits = Limits::of_size(64 << 20);
const MAX_QUOTED: usize = 1 << 10;

#[derive(Clone)]
pub(crate) struct Agent {
    pub(crate) name: String,
    pub(crate) http: Arc<Http>,
    pub(crate) credentials: http::Credentials,
    /// Whether there are headers to send, from the config or from the user's `Credentials`.
    pub(crate) has_credentials: bool,
    pub(crate) secrets: Secrets,
    /// The context of the call that the requests serve.
    pub(crate) cx: Context,
    pub(crate) endpoint: Endpoint,
    pub(crate) streams: bool,
    pub(crate) poll_every: Duration,
    pub(crate) calls: Calls,
}

/// Tracks the calls in flight. Each outlives its caller for long enough to cancel its remote task.
#[derive(Clone, Debug, Default)]
pub(crate) struct Calls {
    pub(crate) running: TaskTracker,
    pub(crate) closed: CancellationToken,
}

/// Why a request gave no update.
pub(crate) enum Fault {
    /// The agent answered with a JSON-RPC error.
    Refused {
        code: i64,
        message: String,
    },
    Status(StatusCode, String),
    Malformed(serde_json::Error),
    Transport(io::Error),
    /// The credentials failed, so nothing was sent.
    NotSent(Error),
}

pub(crate) type Updates = BoxStream<'static, Result<Update, Fault>>;

impl Agent {
    /// Returns a copy of the agent for the requests of one call.
    pub(crate) fn for_call(&self, cx: &Context) -> Self {
        Self {
            secrets: self.secrets.fork(),
            cx: cx.clone(),
            ..self.clone()
        }
    }

    /// Returns the reply to a message as a stream. The message is sent when the stream is first
    /// polled.
    pub(crate) fn send(self: Arc<Self>, message: &Outgoing) -> Updates {
        let params = self.endpoint.version.send(message);
        let reply = async move {
            if self.streams {
                let opened = self.request(Method::Stream, params.clone()).await;
                let (first, rest) = opened
                    .unwrap_or_else(|fault| stream::iter([Err(fault)]).boxed())
                    .into_future()
                    .await;
                // A card may claim streaming that its agent does not support. The message is then
                // sent again without it.
                if !matches!(&first, Some(Err(fault)) if fault.is_unsupported()) {
                    return Ok(stream::iter(first).chain(rest).boxed());
                }
            }
            self.request(Method::Send, params).await
        };
        stream::once(reply).try_flatten().boxed()
    }

    /// The events of a stream, or the one result of any other reply.
    async fn request(&self, method: Method, mut params: Value) -> Result<Updates, Fault> {
        let Endpoint {
            url,
            version,
            tenant,
        } = &self.endpoint;
        if let Some(tenant) = tenant {
            params["tenant"] = tenant.as_str().into();
        }
        let body = json!({"jsonrpc": "2.0", "id": Uuid::new_v4().to_string(), "method": version.method(method), "params": params});
        let mut request = http::post_json(url.clone(), body.to_string());
        let accept = match method {
            Method::Stream => "text/event-stream, application/json",
            _ => "application/json",
        };
        request
            .headers_mut()
            .insert(ACCEPT, HeaderValue::from_static(accept));
        if *version == Version::V1 {
            request
                .headers_mut()
                .insert("a2a-version", HeaderValue::from_static(version.as_str()));
        }

        let (cx, credentials) = (&self.cx, &self.credentials);
        let response = self
            .http
            .send_for(cx, request, credentials, &self.secrets)
            .await?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        if http::is_event_stream(&response) {
            let events = http::events(response, LIMITS).map_err(Fault::from);
            return Ok(events.and_then(|data| ready(read(&data))).boxed());
        }
        let update = read(&text::decode(&http::read(response, LIMITS).await?).text);
        Ok(stream::once(ready(update)).boxed())
    }

    /// Gets or cancels a task.
    pub(crate) async fn task_request(
        &self,
        method: Method,
        id: &str,
        limit: Duration,
    ) -> Result<Update, Fault> {
        let update = async {
            let mut updates = self.request(method, json!({"id": id})).await?;
            updates
                .next()
                .await
                .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?
        };
        tokio::time::timeout(limit, update)
            .await
            .map_err(io::Error::from)?
    }

    /// Converts a fault to the outcome of a call. A JSON-RPC error from the agent is a failed
    /// result, and any other fault is an `Err`.
    pub(crate) fn outcome(&self, fault: Fault) -> Result<ToolResult, Error> {
        let (name, secrets) = (&self.name, &self.secrets);
        let (kind, message) = match fault {
            Fault::Refused { code, message } => {
                return Ok(ToolResult::error(secrets.hide(format!(
                    "{name} answered with the error {code}: {message}"
                ))));
            }
            Fault::Status(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), body) => {
                let advice = self.warning();
                let advice = advice
                    .as_deref()
                    .unwrap_or("check the `headers` of its config");
                (
                    ErrorKind::Unauthorized,
                    format!(
                        "{name} answered HTTP {}: {body} ({advice})",
                        status.as_u16()
                    ),
                )
            }
            Fault::Status(status, body) => (
                ErrorKind::Unreachable,
                format!(
                    "{name} at {} answered HTTP {}: {body}",
                    http::shown(&self.endpoint.url),
                    status.as_u16()
                ),
            ),
            Fault::Malformed(error) => (
                ErrorKind::Other,
                format!("the reply of {name} is not A2A: {error}"),
            ),
            Fault::NotSent(error) => (error.kind(), format!("{name} was not asked: {error}")),
            Fault::Transport(error) => match error.kind() {
                io::ErrorKind::FileTooLarge => (
                    ErrorKind::LimitExceeded,
                    format!("{name} was stopped: {error}"),
                ),
                io::ErrorKind::NotConnected => (
                    ErrorKind::Unreachable,
                    format!(
                        "cannot reach {name} at {}: {error}",
                        http::shown(&self.endpoint.url)
                    ),
                ),
                _ => (
                    ErrorKind::Unreachable,
                    format!(
                        "the connection to {name} broke: {error}. The task may have run, and was not sent again"
                    ),
                ),
            },
        };
        Err(Error::new(kind, secrets.hide(message)))
    }

    /// Hides secrets in a result, because an agent may quote the credentials that it was sent.
    pub(crate) fn without_secrets(&self, mut result: ToolResult) -> ToolResult {
        let is_failure = result.is_error();
        for part in result.content_mut() {
            if let Content::Text { text, .. } = part {
                *text = self
                    .secrets
                    .hide_in_result(std::mem::take(text), is_failure);
            }
        }
        result
    }

    /// Returns a warning if the card's URL is at an origin that does not get the configured
    /// headers.
    pub(crate) fn warning(&self) -> Option<String> {
        let (credentials, url) = (&self.credentials, &self.endpoint.url);
        (self.has_credentials && !credentials.reach(url)).then(|| {
            let origin = url.origin().ascii_serialization();
            format!("its card names {origin}, which gets no headers unless `allowOrigins` has it")
        })
    }
}

impl Fault {
    /// Whether the same request may work a moment later.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Status(status, _) => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 429)
            }
            Self::Transport(error) => error.kind() != io::ErrorKind::FileTooLarge,
            Self::Refused { .. } | Self::Malformed(_) | Self::NotSent(_) => false,
        }
    }

    /// Whether the agent does not offer the method, and so has not acted on the request.
    fn is_unsupported(&self) -> bool {
        const METHOD_NOT_FOUND: i64 = -32601;
        const UNSUPPORTED_OPERATION: i64 = -32004;
        matches!(
            self,
            Self::Refused {
                code: METHOD_NOT_FOUND | UNSUPPORTED_OPERATION,
                ..
            }
        )
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match http::refusal(&error) {
            Some(refusal) => Self::NotSent(refusal.clone()),
            None => Self::Transport(error),
        }
    }
}

fn read(reply: &str) -> Result<Update, Fault> {
    let mut reply: Value = serde_json::from_str(reply).map_err(Fault::Malformed)?;
    if let Some(code) = reply["error"]["code"].as_i64() {
        let message = reply["error"]["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        return Err(Fault::Refused { code, message });
    }
    Update::read(reply.get_mut("result").map(Value::take).unwrap_or_default())
        .map_err(Fault::Malformed)
}

async fn refusal(response: Response) -> Fault {
    let status = response.status();
    let (body, _) = http::head(response, MAX_QUOTED).await.unwrap_or_default();
    let body = text::decode(&body).text;
    match read(&body) {
        Err(refused @ Fault::Refused { .. }) if !matches!(status.as_u16(), 401 | 403) => refused,
        _ => Fault::Status(status, body.trim().to_owned()),
    }
}
