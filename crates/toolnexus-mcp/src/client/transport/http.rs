//! Connects rmcp's streamable HTTP transport to our own HTTP client.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, GetExtensions, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use toolnexus_core::{Context, HttpRequest};
use toolnexus_io::http::Http;

use crate::client::in_flight::InFlightCall;
use crate::client::launch::{Address, Launch};
use crate::json_repair;

const MAX_REQUESTS_IN_FLIGHT: usize = 1024;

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
        // We open a new session ourselves, so that the tools are listed again too.
        .reinit_on_expired_session(false);
    // By default a broken stream is resumed for ever, and its call would hang on a dead server.
    let mut resume = ExponentialBackoff::default();
    (resume.base_duration, resume.max_times) = (Duration::from_millis(250), Some(2));
    config.retry_config = Arc::new(resume);
    StreamableHttpClientTransport::with_client(client, config)
}

/// rmcp's client on reqwest, with the user's credentials on each request.
///
/// Its errors do not hold the URL, since rmcp logs them and a URL may hold a key.
#[derive(Clone)]
pub(in crate::client) struct HttpClient {
    client: reqwest::Client,
    http: Arc<Http>,
    launch: Arc<Launch>,
}

/// The parts of a request that the user's `Credentials` get to see.
struct Outgoing<'a> {
    method: &'a str,
    uri: &'a str,
    body: &'a [u8],
    /// The context of the call that the request serves, if it serves one.
    call: Option<&'a Context>,
}

impl<'a> Outgoing<'a> {
    fn without_body(method: &'a str, uri: &'a str) -> Self {
        Self {
            method,
            uri,
            body: &[],
            call: None,
        }
    }
}

impl HttpClient {
    pub(in crate::client) async fn new(
        launch: &Arc<Launch>,
        address: &Address,
    ) -> Result<Self, HttpError> {
        let http = Http::new(&launch.http).for_sessions();
        let configured = HeaderMap::from_iter(address.headers.clone());
        http.check_redirects(&configured, address.url.query().is_some())?;
        Ok(Self {
            client: http.client(&address.url).await?.clone(),
            http: Arc::new(http),
            launch: Arc::clone(launch),
        })
    }

    /// Runs `attempt` with the configured `headers`, and those of the credentials on top.
    async fn send<T, F: Future<Output = Result<T, HttpError>>>(
        &self,
        outgoing: Outgoing<'_>,
        headers: Headers,
        attempt: impl Fn(Headers) -> F,
    ) -> Result<T, HttpError> {
        let mut cx = outgoing.call.cloned().unwrap_or_default();
        if let Some(owner) = &self.launch.owner {
            cx = cx.with_identity(&owner.context());
        }
        let request = HttpRequest::new(&cx, outgoing.method, outgoing.uri, outgoing.body);
        let attempt = |given: HeaderMap| {
            let given = given.iter().map(|it| (it.0.clone(), it.1.clone()));
            attempt(headers.clone().into_iter().chain(given).collect())
        };
        let is_rejected = |outcome: &Result<T, _>| outcome.as_ref().is_err_and(is_unauthorized);
        let secrets = &self.launch.secrets;
        let outcome = self
            .http
            .authorized(&request, secrets, attempt, is_rejected);
        outcome.await?.map_err(without_url)
    }

    async fn post(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        (session, token): (Option<Arc<str>>, Option<String>),
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let post = |message, headers| {
            let (uri, session, token) = (uri.clone(), session.clone(), token.clone());
            self.client
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
        };
        if self.launch.http.credentials.is_none() {
            return post(message, headers).await.map_err(without_url);
        }
        let call = match &message {
            JsonRpcMessage::Request(sent) => sent.request.extensions().get::<Arc<InFlightCall>>(),
            _ => None,
        };
        let outgoing = Outgoing {
            method: "POST",
            uri: &uri,
            // rmcp serializes the message in the same way, so a signature over these bytes is valid
            // for the real body.
            body: &serde_json::to_vec(&message)?,
            call: call.map(|call| &call.cx),
        };
        let attempt = |headers| post(message.clone(), headers);
        self.send(outgoing, headers, attempt).await
    }
}

/// Whether the server answered with status 401. rmcp has three ways to say so.
pub(super) fn is_unauthorized(error: &HttpError) -> bool {
    match error {
        HttpError::AuthRequired(_) => true,
        HttpError::UnexpectedServerResponse(text) => text.starts_with("HTTP 401"),
        HttpError::Client(error) => error.status() == Some(StatusCode::UNAUTHORIZED),
        _ => false,
    }
}

fn repaired(events: Events) -> Events {
    let repair = |mut event: sse_stream::Sse| {
        event.data = event
            .data
            .map(|data| json_repair::surrogates(data.into()).into_owned());
        event
    };
    Box::pin(events.map_ok(repair))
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
        let post = self.post(uri, message, (session, token), headers, limits);
        let mut response = post.await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(refusal), _) = &mut response {
            let says = |text: &&str| refusal.error.message.starts_with(text);
            if has_session && UNKNOWN_SESSION.iter().any(says) {
                return Err(HttpError::SessionExpired);
            }
            // Middleware may refuse a request without knowing its id. The id is filled in here, or
            // the call would wait forever for its reply.
            refusal.id = id;
        }
        Ok(match response {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(repaired(events), session)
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
        let get = |headers| {
            let (session, last_event) = (session.clone(), last_event.clone());
            self.client
                .get_stream(uri.clone(), session, last_event, token.clone(), headers)
        };
        self.send(Outgoing::without_body("GET", &uri), headers, get)
            .await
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
        let get = |headers| {
            let (uri, session, last_event) = (uri.clone(), session.clone(), last_event.clone());
            let token = token.clone();
            self.client.get_stream_with_max_sse_event_size(
                uri, session, last_event, token, headers, max_size,
            )
        };
        let events = self.send(Outgoing::without_body("GET", &uri), headers, get);
        events.await.map(repaired)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let delete = |headers| {
            self.client
                .delete_session(uri.clone(), session.clone(), token.clone(), headers)
        };
        self.send(Outgoing::without_body("DELETE", &uri), headers, delete)
            .await
    }
}
