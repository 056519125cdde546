use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use toolnexus_core::Credentials;
use toolnexus_io::http::HttpOptions;

use super::client_credentials::ClientCredentials;
use super::needed::Needed;
use super::sign_ins::SignIns;
use super::token_store::{MemoryTokenStore, TokenStore};

/// The settings of MCP servers that come from your program, and not from a config.
///
/// ```
/// use std::time::Duration;
/// use toolnexus_mcp::McpOptions;
///
/// let options = McpOptions::new()
///     .variable("WORKSPACE", "/srv/app")
///     .lazy("~/.cache/my-agent")
///     .idle_timeout(Duration::from_secs(60));
/// ```
#[derive(Clone)]
pub struct McpOptions {
    pub(super) variables: BTreeMap<String, String>,
    pub(super) inherit_env: bool,
    pub(super) elicitation: bool,
    pub(super) roots: Vec<PathBuf>,
    pub(super) apps: bool,
    pub(super) cache_dir: Option<PathBuf>,
    pub(super) start: Start,
    pub(super) needed: Needed,
    pub(super) idle_timeout: Duration,
    pub(super) max_caller_connections: Option<usize>,
    pub(super) expects_callers: bool,
    pub(super) sign_ins: Option<SignIns>,
    pub(super) max_message_size: usize,
    pub(super) token_store: Arc<dyn TokenStore>,
    client: Option<reqwest::Client>,
    pub(super) credentials: BTreeMap<String, Arc<dyn Credentials>>,
    pub(super) client_credentials: BTreeMap<String, ClientCredentials>,
}

/// When a server that has a cached list is started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// At once, and the cached list is not used.
    Cold,
    /// In the background, while the cached list is used.
    Warm,
    /// By its first call.
    Lazy,
    /// A server that is not [`Needed`] has whatever list is cached, and starts only for a call.
    Cached,
}

impl McpOptions {
    /// Creates the default options. Each setter states its default.
    pub fn new() -> Self {
        Self {
            variables: BTreeMap::new(),
            inherit_env: false,
            elicitation: false,
            roots: Vec::new(),
            apps: false,
            cache_dir: None,
            start: Start::Cold,
            needed: Needed::All,
            idle_timeout: Duration::from_secs(5 * 60),
            max_caller_connections: None,
            expects_callers: true,
            sign_ins: None,
            max_message_size: 64 << 20,
            token_store: Arc::new(MemoryTokenStore::default()),
            client: None,
            credentials: BTreeMap::new(),
            client_credentials: BTreeMap::new(),
        }
    }

    /// Gives `${name}` and `${input:name}` a value, ahead of the process's environment. The value
    /// itself is not expanded.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Sets whether local servers get this process's whole environment. The default is `false`,
    /// with which they get only `PATH`, `HOME` and the like, and what their entry lists.
    ///
    /// An entry's `inheritEnv` takes precedence.
    pub fn inherit_env(mut self, inherit: bool) -> Self {
        self.inherit_env = inherit;
        self
    }

    /// Tells servers that they may ask a person. Off by default, and on in a toolkit that has
    /// `wait_for`. Switch it on if you answer through a handler or a call's context.
    pub fn elicitation(mut self, offer: bool) -> Self {
        self.elicitation = offer;
        self
    }

    /// Tells servers which folders to work in. An entry's `roots` take precedence.
    ///
    /// By default no roots are sent, because a server may use them in place of the folders that the
    /// user allowed it.
    pub fn roots(mut self, roots: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.roots = roots.into_iter().map(Into::into).collect();
        self
    }

    /// Tells servers that the pages of MCP Apps can be shown. Off by default. Some servers offer
    /// their pages only to a client that says so.
    pub fn apps(mut self, offer: bool) -> Self {
        self.apps = offer;
        self
    }

    /// Caches each server's tools, instructions, prompts and resources in this folder. A server
    /// with a cached list starts on its first call, and every server stops when it is idle.
    ///
    /// By default nothing is cached. Of this, [`warm_start`](Self::warm_start) and
    /// [`fill_cache`](Self::fill_cache), the last one that you call counts.
    pub fn lazy(self, cache_dir: impl Into<PathBuf>) -> Self {
        self.cache(cache_dir, Start::Lazy)
    }

    /// Caches each server's lists in this folder, and answers from them while the server starts in
    /// the background. If its lists turn out to differ, that is announced as a change.
    ///
    /// A server without a cached list is [awaited](toolnexus_core::Report::is_awaited) only at its
    /// first start ever, unless its list cannot be cached.
    pub fn warm_start(self, cache_dir: impl Into<PathBuf>) -> Self {
        self.cache(cache_dir, Start::Warm)
    }

    /// Writes each server's lists into this folder for other processes, and never uses them itself.
    pub fn fill_cache(self, cache_dir: impl Into<PathBuf>) -> Self {
        self.cache(cache_dir, Start::Cold)
    }

    /// Starts only the servers that a command needs. By default all are started.
    #[doc(hidden)]
    pub fn only_needed(mut self, needed: Needed) -> Self {
        self.needed = needed;
        self
    }

    fn cache(mut self, folder: impl Into<PathBuf>, start: Start) -> Self {
        (self.cache_dir, self.start) = (Some(folder.into()), start);
        self
    }

    /// Sets how long a [`lazy`](Self::lazy) server runs on without a call, and how long one caller's
    /// own connection or process does. The default is five minutes.
    ///
    /// For a caller's own, an entry's `callerIdleTimeout` takes precedence.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// Sets how many callers can have a connection of their own to one server at a time. The default
    /// is 64 for a local server, where each is a process, and 1,024 for a remote one.
    ///
    /// At the limit, the one that has been idle for longest is stopped. If each is in the middle of
    /// a call, the new caller gets [`LimitExceeded`](toolnexus_core::ErrorKind::LimitExceeded). An
    /// entry's `maxCallerConnections` takes precedence.
    pub fn max_caller_connections(mut self, count: usize) -> Self {
        self.max_caller_connections = Some(count.max(1));
        self
    }

    /// Sets whether this program identifies callers, as it does by default. If not, an entry that is
    /// per caller is reported as left out.
    #[doc(hidden)]
    pub fn expect_callers(mut self, expects: bool) -> Self {
        self.expects_callers = expects;
        self
    }

    /// Lets callers sign in to servers that have `oauth.perCaller`. By default they cannot, since
    /// their browsers have nowhere to come back to.
    pub fn sign_ins(mut self, sign_ins: SignIns) -> Self {
        self.sign_ins = Some(sign_ins);
        self
    }

    /// Sets the size in bytes past which a server's message is refused. The default is 64 MiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.max_message_size = bytes.max(1);
        self
    }

    /// Keeps OAuth tokens here. By default they are in memory, and end with the process.
    pub fn token_store(mut self, store: impl TokenStore + 'static) -> Self {
        self.token_store = Arc::new(store);
        self
    }

    /// Signs in to the remote server of this name as a service, with no person and no
    /// [`login`](crate::McpSource::login).
    ///
    /// They take the place of any client in the entry's `oauth`, whose other settings still count.
    /// The server must not also have an `Authorization` header or [`credentials`](Self::credentials).
    pub fn client_credentials(
        mut self,
        server: impl Into<String>,
        credentials: ClientCredentials,
    ) -> Self {
        self.client_credentials.insert(server.into(), credentials);
        self
    }

    /// Asks `credentials` for the headers of each request to the remote server of this name.
    ///
    /// The server then has no OAuth sign-in, and its list is never cached on disk. If they are
    /// [per caller](Credentials::is_per_caller), each named caller gets a connection and a list of
    /// its own through [`for_caller`](toolnexus_core::ToolSource::for_caller), and the source
    /// itself has no tools.
    pub fn credentials(
        mut self,
        server: impl Into<String>,
        credentials: impl Credentials + 'static,
    ) -> Self {
        self.credentials
            .insert(server.into(), Arc::new(credentials));
        self
    }

    /// Reaches remote servers and their authorization servers with a client of your own, such as
    /// one with a private CA or a client certificate.
    ///
    /// Build it with `redirect(Policy::none())`, and give each server's final URL. A client that
    /// follows redirects is refused if that could take a header or a token to another origin.
    /// During a sign-in, our own client refuses a name that resolves to a link-local or reserved
    /// address, and yours must see to that itself. Give it a `user_agent` too, since some firewalls
    /// refuse a request that has none.
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.client = Some(client);
        self
    }

    pub(super) fn http(&self, server: &str) -> HttpOptions {
        let mut http = HttpOptions::default();
        http.client.clone_from(&self.client);
        http.credentials = self.credentials.get(server).cloned();
        http
    }
}

impl Default for McpOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for McpOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpOptions")
            .field("variables", &self.variables.keys())
            .field("roots", &self.roots)
            .field("cache_dir", &self.cache_dir)
            .finish_non_exhaustive()
    }
}
