//! The one place where clients are set up, and where credentials are put on a request.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use reqwest::dns::Resolve;
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Request, Response, StatusCode};
use tokio::sync::OnceCell;
use toolnexus_core::{Context, Error, ErrorKind, HttpRequest};
use url::Url;

use super::redirect::{self, MAX_REDIRECTS};
use super::{Credentials, failure, header, is_loopback};
use crate::secrets::Secrets;

/// Shorter than any common server keeps an idle connection. Gunicorn's two seconds are the least.
const MAX_SESSION_IDLE: Duration = Duration::from_millis(1500);

/// What a user can bring to anything that speaks HTTP.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HttpOptions {
    /// A client to use in place of ours.
    pub client: Option<Client>,
    /// What gives the headers of each request.
    pub credentials: Option<Arc<dyn toolnexus_core::Credentials>>,
}

// The configs that hold these were released as unwind safe. Both fields are shared handles that
// we never change.
impl UnwindSafe for HttpOptions {}
impl RefUnwindSafe for HttpOptions {}

impl HttpOptions {
    /// Whether each caller has credentials of its own.
    pub fn is_per_caller(&self) -> bool {
        let credentials = self.credentials.as_ref();
        credentials.is_some_and(|credentials| credentials.is_per_caller())
    }

    /// The options for what is fetched once for everybody, and so with no one caller's credentials.
    pub fn for_everybody(&self) -> Self {
        let mut options = self.clone();
        options.credentials.take_if(|it| it.is_per_caller());
        options
    }

    /// These options, with `other`'s where these have none.
    pub fn or(self, other: Self) -> Self {
        Self {
            client: self.client.or(other.client),
            credentials: self.credentials.or(other.credentials),
        }
    }
}

/// Sends requests. Its clients are built at their first use.
#[derive(Debug, Default)]
pub struct Http {
    loopback: OnceCell<Client>,
    remote: OnceCell<Client>,
    credentials: Option<Arc<dyn toolnexus_core::Credentials>>,
    is_for_sessions: bool,
    /// The user's client follows redirects by itself, and would take our headers along.
    follows_redirects: bool,
    trusts_client: bool,
    stays_in_origin: bool,
    resolver: Option<Resolver>,
}

struct Resolver(Arc<dyn Resolve>);

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Resolver")
    }
}

/// The start of a client for `url`. A proxy is never used to reach loopback.
pub fn builder(url: &Url) -> ClientBuilder {
    let builder = Client::builder().user_agent(concat!("toolnexus/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) {
        builder.no_proxy()
    } else {
        builder
    }
}

impl Http {
    /// One that has the user's client and credentials, if there are any.
    pub fn new(options: &HttpOptions) -> Self {
        let client = &options.client;
        Self {
            loopback: OnceCell::new_with(client.clone()),
            remote: OnceCell::new_with(client.clone()),
            credentials: options.credentials.clone(),
            follows_redirects: client.as_ref().is_some_and(redirect::are_followed_by),
            ..Self::default()
        }
    }

    /// Sets its clients up for a library that sends the requests itself, as rmcp does.
    ///
    /// They follow a redirect only within its origin. They also reuse a connection only if it has
    /// been idle for a short time. A write to one that the server is just closing looks like a
    /// request that the server got, and such a call cannot safely be sent again.
    pub fn for_sessions(mut self) -> Self {
        self.is_for_sessions = true;
        self
    }

    /// Has our own clients look up names with `resolver`, which may refuse some addresses.
    pub fn with_resolver(mut self, resolver: impl Resolve + 'static) -> Self {
        self.resolver = Some(Resolver(Arc::new(resolver)));
        self
    }

    /// Makes a redirect to another origin an error, for a URL that the user did not choose.
    pub fn within_origin(mut self) -> Self {
        self.stays_in_origin = true;
        self
    }

    /// Lets the user's client decide where a redirect takes the configured headers.
    pub fn trusting_client(mut self) -> Self {
        self.trusts_client = true;
        self
    }

    /// Like [`send_for`](Self::send_for), for a request that serves no call, and whose response
    /// is never quoted.
    pub async fn send(&self, request: Request, configured: &Credentials) -> io::Result<Response> {
        let (cx, secrets) = (Context::new(), Secrets::default());
        self.send_for(&cx, request, configured, &secrets).await
    }

    /// Sends a request, and follows its redirects.
    ///
    /// A hop gets credentials and the trace context only if its origin is among those of
    /// `configured`. What the user's credentials give is added to `secrets`.
    ///
    /// # Errors
    ///
    /// After [`NotConnected`](io::ErrorKind::NotConnected), no server has acted on the request.
    /// If the credentials fail, [`refusal`] finds their error.
    pub async fn send_for(
        &self,
        cx: &Context,
        mut request: Request,
        configured: &Credentials,
        secrets: &Secrets,
    ) -> io::Result<Response> {
        if !self.trusts_client {
            self.check_redirects(&configured.headers, !configured.query.is_empty())?;
        }
        for hop in 0..=MAX_REDIRECTS {
            let mut sent = copy(&request)?;
            configured.add_to(&mut sent);
            if configured.reach(sent.url()) {
                add_trace_context(sent.headers_mut());
            }
            let response = match self.credentials.is_some() && configured.reach(sent.url()) {
                true => Box::pin(self.execute_authorized(cx, &sent, secrets)).await,
                false => self.execute(sent).await,
            };
            let response = response.map_err(|error| match hop {
                0 => error,
                _ => io::Error::other(format!("after a redirect: {error}")),
            })?;
            match redirect::target(&response) {
                Some(url) if self.stays_in_origin && url.origin() != request.url().origin() => {
                    return Err(io::Error::other("it redirects to another origin"));
                }
                Some(url) => redirect::follow(&mut request, response.status(), url),
                None => return Ok(response),
            }
        }
        Err(io::Error::other(format!(
            "it redirects more than {MAX_REDIRECTS} times"
        )))
    }

    /// Sends one request as it is. It adds no credentials, and leaves a redirect to the caller.
    pub async fn execute(&self, request: Request) -> io::Result<Response> {
        let client = self.client(request.url()).await?;
        client.execute(request).await.map_err(failure)
    }

    async fn execute_authorized(
        &self,
        cx: &Context,
        request: &Request,
        secrets: &Secrets,
    ) -> io::Result<Response> {
        let body = request.body().and_then(reqwest::Body::as_bytes);
        let (method, url) = (request.method().as_str(), request.url().as_str());
        let seen = HttpRequest::new(cx, method, url, body.unwrap_or_default());
        let attempt = |headers| async {
            let mut request = copy(request)?;
            request.headers_mut().extend::<HeaderMap>(headers);
            self.execute(request).await
        };
        let is_rejected = |outcome: &io::Result<Response>| {
            outcome
                .as_ref()
                .is_ok_and(|response| response.status() == StatusCode::UNAUTHORIZED)
        };
        self.authorized(&seen, secrets, attempt, is_rejected)
            .await?
    }

    /// Makes an attempt at `request` with the headers of the user's credentials, if there are any.
    ///
    /// If the server rejects them, the credentials are told. When they then give other headers,
    /// there is one more attempt.
    ///
    /// # Errors
    ///
    /// If the credentials fail, in which case that attempt is not made.
    pub async fn authorized<T, F: Future<Output = T>>(
        &self,
        request: &HttpRequest<'_>,
        secrets: &Secrets,
        attempt: impl Fn(HeaderMap) -> F,
        is_rejected: impl Fn(&T) -> bool,
    ) -> Result<T, io::Error> {
        let Some(credentials) = &self.credentials else {
            return Ok(attempt(HeaderMap::new()).await);
        };
        let ask = || async {
            let given = credentials.headers(request).await;
            given.map_err(|error| refused(&error, secrets))
        };
        let first = ask().await?;
        let outcome = attempt(self.headers(&first, secrets)?).await;
        if !is_rejected(&outcome) {
            return Ok(outcome);
        }
        credentials.rejected(request, &first).await;
        let second = ask().await?;
        if second == first {
            return Ok(outcome);
        }
        drop(outcome);
        let outcome = attempt(self.headers(&second, secrets)?).await;
        if is_rejected(&outcome) {
            credentials.rejected(request, &second).await;
        }
        Ok(outcome)
    }

    fn headers(&self, given: &[(String, String)], secrets: &Secrets) -> io::Result<HeaderMap> {
        let invalid = |problem: String| {
            let message = format!("the credentials cannot be sent: {problem}");
            io::Error::other(Error::new(ErrorKind::Unauthorized, message))
        };
        let mut headers = HeaderMap::new();
        for (name, value) in given {
            secrets.learn(name, value);
            let (name, value) = header(name, value).map_err(invalid)?;
            let added = headers.try_append(name, value);
            added.map_err(|error| invalid(error.to_string()))?;
        }
        self.check_redirects(&headers, false)?;
        Ok(headers)
    }

    /// Refuses to send credentials that the user's client could take to another origin.
    ///
    /// On such a redirect reqwest removes `Authorization` and `Cookie`. It keeps any other header,
    /// and passes the query on in `Referer`.
    pub fn check_redirects(&self, headers: &HeaderMap, has_query: bool) -> io::Result<()> {
        let is_kept = |name| name != AUTHORIZATION && name != COOKIE;
        if self.follows_redirects && (has_query || headers.keys().any(is_kept)) {
            return Err(io::Error::other(Error::invalid_config(
                "your HTTP client follows redirects, and could take the credentials to another \
                 origin. Build it with `redirect(reqwest::redirect::Policy::none())`",
            )));
        }
        Ok(())
    }

    /// The client that reaches `url`.
    pub async fn client(&self, url: &Url) -> io::Result<&Client> {
        let cell = if is_loopback(url) {
            &self.loopback
        } else {
            &self.remote
        };
        cell.get_or_try_init(|| async {
            let mut builder = builder(url).redirect(match self.is_for_sessions {
                true => Policy::custom(redirect::within_origin),
                false => Policy::none(),
            });
            if let Some(Resolver(resolver)) = &self.resolver {
                builder = builder.dns_resolver(Arc::clone(resolver));
            }
            // A server may tie a connection to the user who first sent something on it.
            let is_per_caller = self
                .credentials
                .as_ref()
                .is_some_and(|it| it.is_per_caller());
            if self.is_for_sessions {
                // Each connection to a server has clients of its own, and so one caller at most.
                builder = builder.pool_idle_timeout(MAX_SESSION_IDLE);
            } else if is_per_caller {
                builder = builder.pool_max_idle_per_host(0);
            }
            // Building blocks, since it reads the system's certificates.
            tokio::task::spawn_blocking(|| builder.build())
                .await?
                .map_err(failure)
        })
        .await
    }
}

/// The user's own client. If that follows redirects itself, its own rules hold for them.
impl From<Client> for Http {
    fn from(client: Client) -> Self {
        let options = HttpOptions {
            client: Some(client),
            credentials: None,
        };
        Self::new(&options).trusting_client()
    }
}

/// Why a request was not sent, if its credentials or the user's client were the cause.
pub fn refusal(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

fn refused(error: &anyhow::Error, secrets: &Secrets) -> io::Error {
    let kind = error
        .downcast_ref()
        .map_or(ErrorKind::Unauthorized, Error::kind);
    let message = format!("there are no credentials to send: {error:#}");
    io::Error::other(Error::new(kind, secrets.hide(message)))
}

/// Names the current span as the request's parent, unless the request names one of its own.
fn add_trace_context(headers: &mut HeaderMap) {
    let fields = toolnexus_core::trace::outgoing();
    if fields.iter().all(|(name, _)| !headers.contains_key(*name)) {
        let fields = fields.iter().map(|(name, value)| header(name, value));
        headers.extend(fields.flatten());
    }
}

fn copy(request: &Request) -> io::Result<Request> {
    let copy = request.try_clone();
    copy.ok_or_else(|| io::Error::other("the body is a stream"))
}
