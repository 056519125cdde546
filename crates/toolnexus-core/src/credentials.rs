//! Headers that prove who sends an HTTP request.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{Context, Error, ErrorKind};

/// Gives the headers that authenticate an HTTP request: a token for each user, a token that
/// expires, or a signature.
///
/// MCP servers, A2A agents, HTTP tools, OpenAPI documents and model providers all take one. It is
/// asked before each attempt at a request, and only for the origins that you configured, so a
/// redirect cannot take the headers elsewhere. Their values are sent as they are, with no
/// variable expanded, and are hidden in error messages.
///
/// ```
/// use tokio::sync::Mutex;
/// use toolnexus_core::{Credentials, HttpRequest, async_trait};
///
/// # async fn fetch_token() -> anyhow::Result<String> { Ok("token".into()) }
/// /// A token that is fetched on first use, and again once a server has refused it.
/// struct Expiring(Mutex<Option<String>>);
///
/// #[async_trait]
/// impl Credentials for Expiring {
///     fn is_per_caller(&self) -> bool {
///         false
///     }
///
///     async fn headers(&self, _: &HttpRequest<'_>) -> anyhow::Result<Vec<(String, String)>> {
///         let mut kept = self.0.lock().await;
///         let token = match &*kept {
///             Some(token) => token,
///             None => kept.insert(fetch_token().await?),
///         };
///         Ok(vec![("authorization".into(), format!("Bearer {token}"))])
///     }
///
///     async fn rejected(&self, _: &HttpRequest<'_>, _: &[(String, String)]) {
///         *self.0.lock().await = None;
///     }
/// }
/// ```
#[async_trait]
pub trait Credentials: Send + Sync {
    /// Whether the headers depend on who is calling.
    ///
    /// If so, callers share no connection, and each gets its own MCP session and list of tools.
    /// They are told apart by [`Context::caller`]. What is fetched once for everybody, which is an
    /// OpenAPI document or an agent's card, is then fetched without these headers.
    fn is_per_caller(&self) -> bool;

    /// The headers for one attempt, as names and values. Each replaces a configured header of the
    /// same name.
    ///
    /// # Errors
    ///
    /// An error keeps the request from being sent. The call fails with
    /// [`Unauthorized`](ErrorKind::Unauthorized), or with the kind of an [`Error`] inside.
    async fn headers(&self, request: &HttpRequest<'_>) -> anyhow::Result<Vec<(String, String)>>;

    /// Tells that the server answered the headers `sent` with status 401. By default it does
    /// nothing.
    ///
    /// [`headers`](Self::headers) is then asked again. If it gives other values, the request is
    /// sent one more time.
    async fn rejected(&self, request: &HttpRequest<'_>, sent: &[(String, String)]) {
        let _ = (request, sent);
    }
}

#[async_trait]
impl<C: Credentials + ?Sized> Credentials for Arc<C> {
    fn is_per_caller(&self) -> bool {
        C::is_per_caller(self)
    }

    async fn headers(&self, request: &HttpRequest<'_>) -> anyhow::Result<Vec<(String, String)>> {
        C::headers(self, request).await
    }

    async fn rejected(&self, request: &HttpRequest<'_>, sent: &[(String, String)]) {
        C::rejected(self, request, sent).await;
    }
}

impl fmt::Debug for dyn Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// A request that is about to be sent, as [`Credentials`] see it.
#[derive(Clone, Copy)]
pub struct HttpRequest<'a> {
    context: &'a Context,
    method: &'a str,
    url: &'a str,
    body: &'a [u8],
}

impl<'a> HttpRequest<'a> {
    /// A request from its parts, such as for a test of your credentials.
    pub fn new(context: &'a Context, method: &'a str, url: &'a str, body: &'a [u8]) -> Self {
        Self {
            context,
            method,
            url,
            body,
        }
    }

    /// The context of the call that the request serves. A request that serves no call, such as a
    /// handshake, has the caller and the extensions of whoever the connection belongs to, or none.
    pub fn context(&self) -> &'a Context {
        self.context
    }

    /// The method, in capitals.
    pub fn method(&self) -> &'a str {
        self.method
    }

    /// The whole URL, with its query.
    pub fn url(&self) -> &'a str {
        self.url
    }

    /// The exact bytes of the body. They are empty if there is none.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }
}

/// The URL and the body may hold secrets, so they are left out.
impl fmt::Debug for HttpRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpRequest")
            .field("method", &self.method)
            .finish_non_exhaustive()
    }
}

/// [`Credentials`] that send each caller's own bearer token.
///
/// ```
/// use toolnexus_core::CallerToken;
///
/// struct User { github_token: String }
///
/// let github = CallerToken::new(|cx| Some(cx.extension::<User>()?.github_token.clone()));
/// ```
#[derive(Clone)]
pub struct CallerToken(Arc<FindToken>);

type FindToken = dyn Fn(&Context) -> Option<String> + Send + Sync;

impl CallerToken {
    /// Takes the token from each request's context. If `token` gives `None`, the request is not
    /// sent, and fails with [`Unauthorized`](ErrorKind::Unauthorized).
    pub fn new(token: impl Fn(&Context) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(token))
    }
}

#[async_trait]
impl Credentials for CallerToken {
    fn is_per_caller(&self) -> bool {
        true
    }

    async fn headers(&self, request: &HttpRequest<'_>) -> anyhow::Result<Vec<(String, String)>> {
        let missing = || Error::new(ErrorKind::Unauthorized, "this caller has no token");
        let token = self.0(request.context()).ok_or_else(missing)?;
        Ok(vec![("authorization".into(), format!("Bearer {token}"))])
    }
}

impl fmt::Debug for CallerToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallerToken").finish_non_exhaustive()
    }
}
