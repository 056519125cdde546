//! Sends one request to a provider over HTTP, with retries, and reads the reply.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::header::HeaderMap;
use reqwest::{Response, Url};
use serde_json::Value;
use toolnexus_core::{Context, Error, Notice, NoticeKind};
use toolnexus_io::http::{self, Credentials, Http, HttpOptions, Limits};
use toolnexus_io::secrets::{self, Secrets};

use super::attempts::Attempts;
use super::fallback::Refusal;
use super::retry::{Failure, back_off};
use super::{Event, Finish, Provider, Reply};
use crate::Profile;
use crate::fit::Scaler;
use crate::profile::{Recipient, Server};

/// This is large because a stream takes a few hundred bytes of framing for each token.
const MAX_REPLY: usize = 256 << 20;
const MAX_ERROR_BODY: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) base_url: Option<String>,
    pub(super) key: Option<String>,
    /// Whether the key is a token, which is sent as a bearer's and not in the provider's own header.
    pub(super) is_token: bool,
    pub(super) profile: Profile,
    pub(super) scaler: Arc<Scaler>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) extra: Vec<Value>,
    http_options: HttpOptions,
    http: Arc<Http>,
    pub(super) max_retries: usize,
    pub(super) timeout: Option<Duration>,
}

pub(super) struct Post<'a> {
    pub(super) path: &'a str,
    pub(super) body: &'a bytes::Bytes,
    pub(super) is_streamed: bool,
    /// The start of the reply, if this request asks for the rest.
    pub(super) start: Option<&'a Reply>,
}

impl Endpoint {
    pub(super) fn new(provider: Arc<dyn Provider>) -> Self {
        let variable = |name: &str| {
            std::env::var(name)
                .ok()
                .filter(|value| !value.trim().is_empty())
        };
        let key = provider
            .key_variables()
            .iter()
            .find_map(|name| variable(name));
        let token = provider.token_variable().and_then(variable);
        Self {
            base_url: provider.base_url_variable().and_then(variable),
            is_token: key.is_none() && token.is_some(),
            key: key.or(token),
            profile: Profile::default(),
            scaler: Arc::default(),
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

    /// Works out which rules apply to `model` here.
    pub(super) fn recipient(&self, model: &str) -> Result<Recipient, Error> {
        let url = self.url("")?;
        let profile = self.profile.clone().or_server(Server::at(&url));
        let mut recipient = profile.recipient(self.provider.style(), model)?;
        recipient.address = format!(
            "{model} {}{}",
            url.origin().ascii_serialization(),
            url.path()
        );
        Ok(recipient)
    }

    /// Sends a request, and sends it again after a transient failure.
    pub(super) async fn send(
        &self,
        post: Post<'_>,
        cx: &Context,
        attempts: &Attempts,
    ) -> Result<Reply, Box<Refusal>> {
        let url = self.url(post.path)?;
        let (mut waits, secrets) = (back_off(self.max_retries), Secrets::default());
        loop {
            // A provider may have renewed its token since the last attempt.
            let configured = Credentials::new(&url, self.headers(&secrets)?);
            let request = http::post_json(url.clone(), post.body.clone());
            let send = self.http.send_for(cx, request, &configured, &secrets);
            attempts.begin();
            let outcome = self.attempt(send, post.is_streamed, attempts).await;
            match &outcome {
                Ok(reply) => attempts.succeeded(reply.usage()),
                Err(failure) => attempts.failed(failure.is_billed),
            }
            let failure = match outcome {
                Ok(reply) => return Ok(reply),
                Err(failure) if failure.is_malformed_call => {
                    let cause = self.error(&failure, &url, secrets).to_string();
                    tracing::warn!("{cause}");
                    attempts.show(Event::Notice(Notice::new(NoticeKind::Warning, cause)));
                    return Ok(Reply::default().with_finish(Finish::malformed_call()));
                }
                Err(failure) => failure,
            };
            let error = self.error(&failure, &url, secrets.clone());
            let Some(wait) = failure.wait(&mut waits) else {
                let mut refusal = Box::<Refusal>::from(error);
                (refusal.complaint, refusal.is_full) = (failure.complaint(), failure.is_full);
                return Err(refusal);
            };
            tracing::warn!("{error}; trying again in {wait:.1?}");
            attempts.retry(error, wait);
            // That event has told the host to discard all of this turn.
            post.start.inspect(|start| attempts.show_reply(start));
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        send: impl Future<Output = io::Result<Response>>,
        is_streamed: bool,
        attempts: &Attempts,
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
            true => self.fold(response, limits, attempts).await?,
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
            attempts.show_reply(&reply);
        }
        Ok(reply)
    }

    async fn fold(
        &self,
        response: Response,
        limits: Limits,
        attempts: &Attempts,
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
                .fold(&mut whole, event, &mut |event| attempts.show(event));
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

    pub(super) fn host(&self) -> Option<String> {
        Some(self.url("").ok()?.host_str()?.to_owned())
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
        let mut own = self.provider.headers(key.filter(|_| !self.is_token));
        let token = key.filter(|_| self.is_token);
        own.extend(token.map(|token| ("authorization", format!("Bearer {token}"))));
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
