use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use toolnexus_core::Context;

use super::audit::Audit;
use super::caller::Identify;
use super::stdio::Streams;
use crate::SignIns;

/// How and where an [`McpServer`](crate::McpServer) serves.
///
/// Start with a transport: [`stdio`](Self::stdio), [`streams`](Self::streams), [`http`](Self::http)
/// or [`mounted`](Self::mounted). A setting that is wrong is reported when the server starts.
///
/// ```
/// use toolnexus_mcp::McpServerConfig;
///
/// let config = McpServerConfig::http(([0, 0, 0, 0], 8080))
///     .bearer_token("a-long-random-token")
///     .audit_file("calls.jsonl");
/// ```
pub struct McpServerConfig {
    pub(super) transport: Transport,
    pub(super) settings: Settings,
}

pub(super) enum Transport {
    Stdio,
    Streams(Streams),
    Http(SocketAddr),
    Mounted,
}

pub(super) struct Settings {
    pub(super) name: String,
    pub(super) token: Option<String>,
    pub(super) identify: Option<Identify>,
    pub(super) resource_metadata: Option<Box<dyn Fn() -> Option<Value> + Send + Sync>>,
    pub(super) sign_ins: Option<SignIns>,
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<String>,
    pub(super) is_stateless: bool,
    pub(super) has_monitoring: bool,
    pub(super) max_name_length: usize,
    pub(super) max_message_size: usize,
    pub(super) max_sessions: usize,
    pub(super) max_calls: usize,
    pub(super) idle_timeout: Duration,
    pub(super) startup_wait: Duration,
    pub(super) drain_timeout: Duration,
    audit_file: Option<PathBuf>,
    audit_arguments: bool,
}

impl Settings {
    pub(super) fn resource_metadata(&self) -> Option<Value> {
        self.resource_metadata.as_ref()?()
    }

    pub(super) async fn open_audit(&self) -> Result<Option<Audit>, String> {
        match self.audit_file.clone() {
            Some(file) => Audit::open(file, self.audit_arguments).await.map(Some),
            None => Ok(None),
        }
    }
}

impl McpServerConfig {
    /// Serves one client on stdin and stdout. Nothing else may print to stdout.
    pub fn stdio() -> Self {
        Self::new(Transport::Stdio)
    }

    /// Serves one client over a socket or any other pair of streams, with the same framing as on
    /// stdio.
    pub fn streams(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self::new(Transport::Streams((Box::new(input), Box::new(output))))
    }

    /// Serves streamable HTTP at `/mcp`, with `/healthz` beside it. Port 0 is any free one.
    /// An address that is not loopback needs a [`bearer_token`](Self::bearer_token), or
    /// [`identify`](Self::identify).
    pub fn http(address: impl Into<SocketAddr>) -> Self {
        Self::new(Transport::Http(address.into()))
    }

    /// Serves streamable HTTP inside an app of your own. The server opens no port, and you mount
    /// its [`service`](crate::McpServer::service) in your router.
    pub fn mounted() -> Self {
        Self::new(Transport::Mounted)
    }

    fn new(transport: Transport) -> Self {
        let is_http = matches!(transport, Transport::Http(_) | Transport::Mounted);
        let settings = Settings {
            name: "toolnexus".to_owned(),
            token: None,
            identify: None,
            resource_metadata: None,
            sign_ins: None,
            hosts: Vec::new(),
            origins: Vec::new(),
            is_stateless: false,
            has_monitoring: false,
            max_name_length: 64,
            max_message_size: 32 << 20,
            max_sessions: 1024,
            max_calls: 1024,
            idle_timeout: Duration::from_secs(30 * 60),
            startup_wait: Duration::from_secs(8),
            drain_timeout: Duration::from_millis(if is_http { 30_000 } else { 500 }),
            audit_file: None,
            audit_arguments: false,
        };
        Self {
            transport,
            settings,
        }
    }

    /// Sets the name that clients see. The default is `toolnexus`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Requires `Authorization: Bearer <token>` on every HTTP request except those to `/healthz`
    /// and `/readyz`. By default no token is required.
    ///
    /// The token must be visible ASCII, with no space.
    pub fn bearer_token(mut self, token: impl Into<String>) -> Self {
        self.settings.token = Some(token.into());
        self
    }

    /// Tells who sends each HTTP request. By default each session is an anonymous caller of its own.
    ///
    /// `identify` gets the request's method, URI, headers and extensions, so it can read what your
    /// middleware has found. The [`Context`] that it returns decides
    /// [what the caller sees](toolnexus_core::ToolSource::for_caller), and reaches each hook, tool
    /// and `Credentials`. Name the caller in it: a session or an open question then belongs to
    /// that name alone, and each audit line has it.
    ///
    /// An error refuses the request with status 401. For an [`Error`](toolnexus_core::Error) of the
    /// kind `Denied` it is 403, and for `Unreachable` 503. Its text is logged, and not sent.
    ///
    /// To revoke a caller at once, give its contexts a
    /// [cancellation token](Context::with_cancellation). That ends its calls and its event streams.
    ///
    /// ```
    /// use anyhow::Context as _;
    /// use toolnexus_core::Context;
    /// use toolnexus_mcp::McpServerConfig;
    ///
    /// # async fn user_of_key(_: &str) -> anyhow::Result<String> { Ok("ada".into()) }
    /// let config = McpServerConfig::mounted().identify(|request| async move {
    ///     let key = request.headers.get("x-api-key").context("no key")?;
    ///     Ok(Context::new().with_caller(user_of_key(key.to_str()?).await?))
    /// });
    /// ```
    pub fn identify<F>(self, identify: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<Context>> + Send + 'static,
    {
        self.identify_borrowed(move |request| Box::pin(identify(request.clone())))
    }

    /// Like [`identify`](Self::identify), without a copy of each request's head.
    #[doc(hidden)]
    pub fn identify_borrowed(
        mut self,
        identify: impl Fn(&Parts) -> BoxFuture<'_, anyhow::Result<Context>> + Send + Sync + 'static,
    ) -> Self {
        self.settings.identify = Some(Arc::new(identify));
        self
    }

    /// Says that [`identify`](Self::identify) takes bearer tokens, and publishes the protected
    /// resource metadata of RFC 9728, with which a client finds out where to get one.
    ///
    /// `metadata` is asked each time, and may have none. It is served below
    /// `/.well-known/oauth-protected-resource`, and each 401 names that address at the origin of its
    /// `resource`. In your own app, route that path to the [service](crate::McpServer::service) too.
    pub fn resource_metadata(
        mut self,
        metadata: impl Fn() -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        self.settings.resource_metadata = Some(Box::new(metadata));
        self
    }

    /// Serves `/oauth/callback`, to which a caller's browser comes back from signing in to an MCP
    /// server. By default that path is not served. Pass a clone of what
    /// [`McpOptions::sign_ins`](crate::McpOptions::sign_ins) got.
    ///
    /// The path needs no token. If [`identify`](Self::identify) knows the browser, as by a cookie,
    /// its caller is signed in at once. Otherwise the page shows a code for the caller to enter.
    pub fn sign_ins(mut self, sign_ins: SignIns) -> Self {
        self.settings.sign_ins = Some(sign_ins);
        self
    }

    /// Accepts requests with this `Host` header, given as `name` or `name:port`.
    ///
    /// By default only loopback names and the listening address are accepted. The exception is a
    /// server that has a [`bearer_token`](Self::bearer_token) or
    /// [`resource_metadata`](Self::resource_metadata): it accepts any host until you add one here.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.settings.hosts.push(host.into());
        self
    }

    /// Accepts requests with this `Origin` header, such as `https://app.example.com`. By default
    /// only loopback origins are accepted.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.settings.origins.push(origin.into());
        self
    }

    /// Sets whether the server works without HTTP sessions, so that any replica can handle any
    /// request. The default is `false`.
    ///
    /// Without sessions, clients of revisions before 2026-07-28 get no questions and no
    /// notifications of list changes.
    pub fn stateless(mut self, stateless: bool) -> Self {
        self.settings.is_stateless = stateless;
        self
    }

    /// Sets whether the server answers `/metrics` for Prometheus, `/status` with its
    /// [report](crate::McpServer::report) as JSON, and `/readyz`. The default is `false`.
    ///
    /// The first two are checked as MCP requests are, and say only what their caller
    /// [can see](toolnexus_core::ToolSource::for_caller). `/readyz` needs no token. In your own app
    /// they are below the path at which you nest the [service](crate::McpServer::service).
    ///
    /// Like an [audit file](Self::audit_file), it takes the place of an
    /// [observer of inner calls](Context::with_inner_call_observer) in a caller's context.
    pub fn monitoring(mut self, monitoring: bool) -> Self {
        self.settings.has_monitoring = monitoring;
        self
    }

    /// Sets the length to which longer tool names are shortened. The default is 64, and it must be
    /// from 16 to 64. Lower it for clients that add a prefix of their own.
    pub fn max_name_length(mut self, length: usize) -> Self {
        self.settings.max_name_length = length;
        self
    }

    /// Sets the size in bytes past which a client's message is refused. The default is 32 MiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.settings.max_message_size = bytes.max(1);
        self
    }

    /// Sets how many sessions and subscriptions there may be. The default is 1,024.
    pub fn max_sessions(mut self, count: usize) -> Self {
        self.settings.max_sessions = count;
        self
    }

    /// Sets how many calls may be in flight, over all clients. The default is 1,024.
    pub fn max_calls(mut self, count: usize) -> Self {
        self.settings.max_calls = count;
        self
    }

    /// Sets how long an idle session lasts, and how long a call waits for a client to come back
    /// with the answer to its question. The default is 30 minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = timeout;
        self
    }

    /// Sets how long after the server's start a client must wait for sources that are still
    /// loading. Many clients read the tool list only once, and would miss their tools.
    ///
    /// The default is 8 seconds, which is within the 10 that Codex allows. With a
    /// [warm start](crate::McpOptions::warm_start), an MCP server is waited for only once.
    pub fn startup_wait(mut self, wait: Duration) -> Self {
        self.settings.startup_wait = wait;
        self
    }

    /// Sets how long calls may run on at a shutdown. The default is 30 seconds on HTTP, and half a
    /// second on stdio, where the client will soon kill the process.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// Appends a line of JSON to this file for each call, including refused calls. By default there
    /// is no audit file. Several processes can share one.
    ///
    /// If it cannot be written, calls still run, and the server's
    /// [report](crate::McpServer::report) says so.
    pub fn audit_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.audit_file = Some(file.into());
        self
    }

    /// Sets whether the [audit file](Self::audit_file) records the arguments of each call. The
    /// default is `false`, because arguments may hold secrets.
    pub fn audit_arguments(mut self, include: bool) -> Self {
        self.settings.audit_arguments = include;
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let Settings {
            token,
            identify,
            origins,
            max_name_length,
            ..
        } = &self.settings;
        if token.as_ref().is_some_and(|token| {
            token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic())
        }) {
            return Err(
                "the bearer token must be visible ASCII characters, with no space".to_owned(),
            );
        }
        if let Some(origin) = origins
            .iter()
            .find(|origin| super::http::with_port(origin).is_none())
        {
            return Err(format!(
                "`{origin}` is not an origin, such as https://app.example.com"
            ));
        }
        if !(16..=64).contains(max_name_length) {
            return Err("the longest name must be from 16 to 64 characters".to_owned());
        }
        match self.transport {
            Transport::Stdio | Transport::Streams(_) if identify.is_some() => {
                Err("`identify` reads HTTP requests, and this server gets none".to_owned())
            }
            Transport::Http(address)
                if token.is_none()
                    && identify.is_none()
                    && !address.ip().to_canonical().is_loopback() =>
            {
                Err(format!(
                    "other machines could reach {address}, so it needs a bearer token"
                ))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for McpServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServerConfig")
            .field("name", &self.settings.name)
            .finish_non_exhaustive()
    }
}
