//! Sends one request to a provider over HTTP, with retries, and reads the reply.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::header::HeaderMap;
use reqwest::{Response, Url};
use serde_json::{Map, Value};
use toolnexus_core::{Context, Error, ToolSpec};
use toolnexus_io::http::{self, Credentials, Http, HttpOptions, Limits};
use toolnexus_io::secrets::{self, Secrets};

use super::event::EventSender;
use super::retry::{Failure, back_off};
use super::{Event, ModelRequest, Provider, Reply, json};
use crate::ToolSchemas;

/// This is large because a stream takes a few hundred bytes of framing for each token.
const MAX_REPLY: usize = 256 << 20;
const MAX_ERROR_BODY: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) base_url: Option<String>,
    pub(super) key: Option<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) extra: Vec<Value>,
    http_options: HttpOptions,
    http: Arc<Http>,
    pub(super) max_retries: usize,
    pub(super) timeout: Option<Duration>,
}

/// A tool list, translated and serialized for this provider.
pub(super) struct EncodedTools {
    schemas: ToolSchemas,
    /// The names of the body fields that declare the tools.
    keys: Vec<String>,
    /// Those fields, serialized as a JSON object.
    fields: String,
}

impl Endpoint {
    pub(super) fn new(provider: Arc<dyn Provider>) -> Self {
        let variable = |name: &str| {
            std::env::var(name)
                .ok()
                .filter(|value| !value.trim().is_empty())
        };
        Self {
            base_url: provider.base_url_variable().and_then(variable),
            key: provider
                .key_variables()
                .iter()
                .find_map(|name| variable(name)),
            provider,
            headers: Vec::new(),
            extra: Vec::new(),
            http_options: HttpOptions::default(),
            http: Arc::default(),
            max_retries: 3,
            timeout: None,
        }
    }

    pub(super) fn set_http(&mut self, change: impl FnOnce(&mut HttpOptions)) {
        change(&mut self.http_options);
        self.http = Arc::new(Http::new(&self.http_options).trusting_client());
    }

    pub(super) async fn reply(
        &self,
        request: &ModelRequest,
        cx: &Context,
        sender: &EventSender,
    ) -> Result<Reply, Error> {
        let encoded = request
            .snapshot
            .encoded
            .get_or_init(|| self.declare(request.tools()));
        let encoded = encoded.as_ref().map_err(Error::clone)?;
        let (path, body) = self.provider.encode(request)?;
        let (url, body) = (self.url(&path)?, self.body(body, encoded));

        let (mut waits, secrets) = (back_off(self.max_retries), Secrets::default());
        loop {
            // A provider may have renewed its token since the last attempt.
            let configured = Credentials::new(&url, self.headers(&secrets)?);
            let post = http::post_json(url.clone(), body.clone());
            let send = self.http.send_for(cx, post, &configured, &secrets);
            let failure = match self.attempt(send, request.is_streamed, sender).await {
                Ok(mut reply) => {
                    reply
                        .calls
                        .iter_mut()
                        .for_each(|call| encoded.schemas.restore(call));
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let error = self.error(&failure, &url, secrets.clone());
            let wait = failure.wait(&mut waits).ok_or_else(|| error.clone())?;
            tracing::warn!("{error}; trying again in {wait:.1?}");
            sender.send(|| Event::Retry { error, wait });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        send: impl Future<Output = io::Result<Response>>,
        is_streamed: bool,
        sender: &EventSender,
    ) -> Result<Reply, Failure> {
        let silence =
            self.timeout
                .unwrap_or(Duration::from_secs(if is_streamed { 300 } else { 600 }));
        let timed_out = |_| {
            io::Error::new(
                io::ErrorKind::TimedOut,
                format!("it was silent for {silence:?}"),
            )
        };
        let response = tokio::time::timeout(silence, send)
            .await
            .map_err(timed_out)??;
        if !response.status().is_success() {
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = tokio::time::timeout(silence, http::head(response, MAX_ERROR_BODY)).await;
            let (body, _) = body.ok().and_then(Result::ok).unwrap_or_default();
            return Err(Failure::from_response(
                &*self.provider,
                status,
                &headers,
                &String::from_utf8_lossy(&body),
            ));
        }

        let limits = Limits {
            size: MAX_REPLY,
            silence,
        };
        // Go by the content type. Some servers stream when they were not asked to, and others
        // ignore the request to stream.
        let is_stream = http::is_event_stream(&response);
        let whole = match is_stream {
            true => self.fold(response, limits, sender).await?,
            false => parse(&http::read(response, limits).await?)?,
        };
        if let Some(failure) = Failure::from_body(&*self.provider, &whole) {
            return Err(failure);
        }
        let reply = self.provider.decode(whole);
        let reply = reply.ok_or_else(|| {
            Failure::permanent(
                "its response is not one of this API; check the style and the base URL",
            )
        })?;
        if !is_stream {
            sender.send_reply(&reply);
        }
        Ok(reply)
    }

    async fn fold(
        &self,
        response: Response,
        limits: Limits,
        sender: &EventSender,
    ) -> Result<Value, Failure> {
        let (mut events, mut whole) = (pin!(http::events(response, limits)), Value::Null);
        while let Some(data) = events.try_next().await? {
            if data.trim() == "[DONE]" {
                return Ok(whole);
            }
            let event = parse(data.as_bytes())?;
            if let Some(failure) = Failure::from_body(&*self.provider, &event) {
                return Err(failure);
            }
            self.provider
                .fold(&mut whole, event, &mut |event| sender.send_delta(event));
        }
        match self.provider.is_whole(&whole) {
            true => Ok(whole),
            false => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "its stream ended before the reply did",
            )
            .into()),
        }
    }

    fn declare(&self, tools: &[ToolSpec]) -> Result<EncodedTools, Error> {
        if !self.extra.iter().all(Value::is_object) {
            return Err(Error::invalid_config(
                "the extra body must be a JSON object",
            ));
        }
        let schemas = ToolSchemas::of_specs(self.provider.style(), tools.iter())?;
        let mut fields = match tools {
            [] => Map::new().into(),
            _ => self.provider.declare(schemas.tools().clone()),
        };
        let keys: Vec<String> = json::fields(&fields).map(|(key, _)| key.clone()).collect();
        self.add_extra(&mut fields, |key| keys.contains(key));
        Ok(EncodedTools {
            schemas,
            keys,
            fields: fields.to_string(),
        })
    }

    /// Serializes the request body. The tools are most of it, so their cached JSON text is spliced
    /// in and not serialized again.
    fn body(&self, mut body: Value, encoded: &EncodedTools) -> bytes::Bytes {
        self.add_extra(&mut body, |key| !encoded.keys.contains(key));
        let mut text = serde_json::to_vec(&body).unwrap_or_default();
        if let Some(fields) = encoded.fields.strip_prefix('{').filter(|rest| *rest != "}") {
            text.pop();
            text.extend((text.len() > 1).then_some(b','));
            text.extend_from_slice(fields.as_bytes());
        }
        text.into()
    }

    fn add_extra(&self, onto: &mut Value, is_wanted: impl Fn(&String) -> bool) {
        for extra in &self.extra {
            let wanted = json::fields(extra).filter(|(key, _)| is_wanted(key));
            json::merge(
                onto,
                &wanted
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .collect(),
            );
        }
    }

    fn url(&self, path: &str) -> Result<Url, Error> {
        let base = self.base_url.as_deref().unwrap_or(self.provider.base_url());
        let mut url = http::parse_url(base).ok_or_else(|| {
            Error::invalid_config("the base URL must start with http:// or https://")
        })?;
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        // A base URL may already end with the API version, or even with the whole path. Find the
        // part that it has in common with `path`, so that it is not repeated.
        let (base, path) = (url.path().trim_end_matches('/'), format!("/{path}"));
        let mut ends = path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([path.len()]);
        let shared = ends
            .rfind(|&end| base.ends_with(&path[..end]))
            .unwrap_or_default();
        url.set_path(&format!("{base}{}", &path[shared..]));
        let queries = [url.query().unwrap_or_default(), query].join("&");
        url.set_query(Some(queries.trim_matches('&')).filter(|query| !query.is_empty()));
        Ok(url)
    }

    fn key(&self) -> Option<&str> {
        self.key
            .as_deref()
            .map(str::trim)
            .filter(|key| !key.is_empty())
    }

    fn headers(&self, secrets: &Secrets) -> Result<HeaderMap, Error> {
        let key = self.key();
        if let (None, None, [], [variable, ..]) = (
            key,
            &self.base_url,
            &self.headers[..],
            self.provider.key_variables(),
        ) && self.http_options.credentials.is_none()
        {
            let name = self.provider.name();
            return Err(Error::invalid_config(format!(
                "there is no key for {name}: set {variable}, or the base URL of a server that needs none"
            )));
        }
        let mut headers = HeaderMap::new();
        let own = self.provider.headers(key);
        // The token of a provider of the user's own is not the key, and must be hidden too.
        let tokens = own.iter().filter(|(name, _)| secrets::is_credential(name));
        for (name, value) in tokens.filter(|it| key.is_none_or(|key| !it.1.contains(key))) {
            secrets.learn(name, value);
        }
        let own = own.iter().map(|(name, value)| (*name, value));
        for (name, value) in own.chain(
            self.headers
                .iter()
                .map(|(name, value)| (name.as_str(), value)),
        ) {
            let (name, value) = http::header(name, value).map_err(Error::invalid_config)?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// Builds the error to report, with secrets redacted, because an error response may quote the
    /// API key.
    fn error(&self, failure: &Failure, url: &Url, mut secrets: Secrets) -> Error {
        secrets.add("key", self.key.as_deref().unwrap_or_default());
        self.headers
            .iter()
            .for_each(|(name, value)| secrets.note(name, value));
        url.query_pairs()
            .for_each(|(name, value)| secrets.note(&name, &value));
        let (url, cause) = (
            http::shown(url),
            failure.describe(|text| secrets.hide(text)),
        );
        let advice = match (failure.status, self.provider.key_variables()) {
            (Some(401), [variable, ..])
                if self.key().is_none() && self.http_options.credentials.is_none() =>
            {
                format!(" (no key was sent: set {variable})")
            }
            (Some(404), _) => {
                " (check the model's name, and the base URL with its version)".to_owned()
            }
            _ => String::new(),
        };
        Error::new(
            failure.kind,
            format!("the model at {url} failed: {cause}{advice}"),
        )
    }
}

fn parse(bytes: &[u8]) -> Result<Value, Failure> {
    serde_json::from_slice(bytes).map_err(|error| {
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_ERROR_BODY)]);
        Failure::permanent(format!(
            "its response is not JSON ({error}): {}",
            start.trim()
        ))
    })
}
