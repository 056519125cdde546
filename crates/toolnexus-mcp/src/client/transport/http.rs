//! Streamable HTTP, which is rmcp's, over a client of ours.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{StatusCode, redirect};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use serde::de::DeserializeOwned;
use toolnexus_io::http::{self, Limits};
use url::Url;

use crate::client::launch::Address;
use crate::mend;

const MAX_REQUESTS_IN_FLIGHT: usize = 1024;
const MAX_REDIRECTS: usize = 10;
const MAX_DOCUMENT: usize = 1 << 20;

/// What servers on the TypeScript SDK say, with status 400, to a session that they have forgotten.
const UNKNOWN_SESSION: [&str; 2] = [
    "Bad Request: No valid session ID",
    "Bad Request: Server not initialized",
];

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;
pub(super) type Headers = HashMap<HeaderName, HeaderValue>;
pub(super) type Events = BoxStream<'static, Result<sse_stream::Sse, sse_stream::Error>>;

pub(in crate::client) fn streamable<C: StreamableHttpClient>(
    client: C,
    address: &Address,
    max_message_size: usize,
) -> StreamableHttpClientTransport<C> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(address.url.as_str())
        .custom_headers(address.headers.clone())
        .max_concurrent_requests(MAX_REQUESTS_IN_FLIGHT)
        .max_sse_event_size(max_message_size)
        .max_json_response_size(max_message_size)
        // The supervisor does it, and lists the tools again too.
        .reinit_on_expired_session(false);
    // By default a broken stream is resumed for ever, and its call would hang on a dead server.
    let mut resume = ExponentialBackoff::default();
    (resume.base_duration, resume.max_times) = (Duration::from_millis(250), Some(2));
    config.retry_config = Arc::new(resume);
    StreamableHttpClientTransport::with_client(client, config)
}

/// reqwest, with errors that do not hold the URL: rmcp logs them, and a URL may hold a key.
#[derive(Clone)]
pub(in crate::client) struct HttpClient(reqwest::Client);

impl HttpClient {
    pub(in crate::client) async fn new(url: &Url) -> anyhow::Result<Self> {
        let builder = http::builder(url)
            .redirect(redirect::Policy::custom(within_origin))
            // A write to a pooled connection that the server has closed cannot be told from a
            // request that it got, and such a call could not be sent again.
            .pool_max_idle_per_host(0);
        // It reads the system's certificates.
        let client = tokio::task::spawn_blocking(|| builder.build()).await?;
        Ok(Self(client.context("cannot set up HTTP")?))
    }

    pub(in crate::client) async fn get_json<T: DeserializeOwned>(
        &self,
        url: Url,
    ) -> anyhow::Result<T> {
        let response = self.0.get(url).send().await?.error_for_status()?;
        let body = http::read(response, Limits::of_size(MAX_DOCUMENT)).await?;
        Ok(serde_json::from_slice(&body)?)
    }
}

/// Another origin must not see the headers, and any other status would drop the body.
fn within_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let keeps_body = [
        StatusCode::TEMPORARY_REDIRECT,
        StatusCode::PERMANENT_REDIRECT,
    ];
    let (origin, previous) = (attempt.url().origin(), attempt.previous());
    let is_within = previous.iter().all(|url| url.origin() == origin);
    match is_within && keeps_body.contains(&attempt.status()) && previous.len() <= MAX_REDIRECTS {
        true => attempt.follow(),
        false => attempt.stop(),
    }
}

fn mended(events: Events) -> Events {
    let mend = |mut event: sse_stream::Sse| {
        event.data = event
            .data
            .map(|data| mend::surrogates(data.into()).into_owned());
        event
    };
    Box::pin(events.map_ok(mend))
}

fn without_url(error: HttpError) -> HttpError {
    match error {
        HttpError::Client(error) => HttpError::Client(error.without_url()),
        other => other,
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let limits = StreamableHttpResponseLimits::default();
        self.post_message_with_response_limits(uri, message, session, token, headers, limits)
            .await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let has_session = session.is_some();
        let post = self
            .0
            .post_message_with_response_limits(uri, message, session, token, headers, limits);
        let mut response = post.await.map_err(without_url)?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(refusal), _) = &mut response {
            let says = |text: &&str| refusal.error.message.starts_with(text);
            if has_session && UNKNOWN_SESSION.iter().any(says) {
                return Err(HttpError::SessionExpired);
            }
            // Middleware does not know the id of what it refuses, and the call would wait on.
            refusal.id = id;
        }
        Ok(match response {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(mended(events), session)
            }
            other => other,
        })
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        self.0
            .get_stream(uri, session, last_event, token, headers)
            .await
            .map_err(without_url)
    }

    async fn get_stream_with_max_sse_event_size(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
        max_size: usize,
    ) -> Result<Events, HttpError> {
        let get = self
            .0
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, max_size);
        get.await.map(mended).map_err(without_url)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0
            .delete_session(uri, session, token, headers)
            .await
            .map_err(without_url)
    }
}
