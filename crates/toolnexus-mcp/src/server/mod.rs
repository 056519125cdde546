//! Any source as one MCP server. A transport (`stdio` or `http`) gives each client a `handler`,
//! and all of them share one `gateway`, through which each `call` runs. A call starts as a
//! `direct` one, and goes to rmcp only if it has more to send than a small result.

mod apps;
mod audit;
mod audit_file;
mod call;
mod caller;
mod config;
mod convert;
mod direct;
mod envelope;
mod gateway;
mod handler;
mod held;
mod http;
mod list_changes;
mod metrics;
mod outbox;
mod question;
mod span;
mod stdio;
mod suspended;
mod tool_list;

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;
use toolnexus_core::{Error, ErrorKind, Notice, Report, ToolSource};

pub use self::config::McpServerConfig;
use self::config::Transport;
use self::gateway::Gateway;
pub use self::http::McpService;

/// A running MCP server in front of a [`ToolSource`].
///
/// It never closes the source: you do, after [`shutdown`](Self::shutdown). Dropping it cancels
/// the calls in flight, and stops it.
///
/// ```
/// use std::sync::Arc;
/// use serde_json::Value;
/// use toolnexus_core::{FnTool, ToolList};
/// use toolnexus_mcp::{McpServer, McpServerConfig};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let source = Arc::new(ToolList::new("demo", [FnTool::new("ping", "Answers.", |_: Value| "pong")]));
/// let server = McpServer::start(source, McpServerConfig::http(([127, 0, 0, 1], 0))).await?;
/// assert!(server.url().is_some_and(|url| url.ends_with("/mcp")));
/// server.shutdown().await?;
/// # Ok(()) }
/// ```
#[must_use = "dropping the server stops it"]
pub struct McpServer {
    gateway: Arc<Gateway>,
    service: McpService,
    address: Option<SocketAddr>,
    task: AbortOnDropHandle<io::Result<()>>,
    _cancel_calls: DropGuard,
    _end_streams: DropGuard,
}

impl McpServer {
    /// Starts serving `source` in a background task. To keep using the source yourself, pass an
    /// `Arc` of it, or a clone of a toolkit.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig) if the address is taken, or is not loopback and
    /// would let anybody in, or if the audit file cannot be written.
    pub async fn start(
        source: impl ToolSource + 'static,
        config: McpServerConfig,
    ) -> Result<Self, Error> {
        config.check().map_err(Error::invalid_config)?;
        let McpServerConfig {
            transport,
            settings,
        } = config;
        let audit = settings.open_audit().await.map_err(Error::invalid_config)?;
        if let Some(token) = &settings.token {
            toolnexus_io::secrets::remember("bearer_token", token);
        }
        let listener = match transport {
            Transport::Http(address) => Some(http::bind(address).await.map_err(|error| {
                Error::invalid_config(format!("cannot listen on {address}: {error}"))
            })?),
            _ => None,
        };
        let address = listener.as_ref().map(|(_, address)| *address);
        let loopback = address.filter(|it| it.ip().is_loopback());
        if let Some((sign_ins, address)) = settings.sign_ins.as_ref().zip(loopback) {
            sign_ins.set_default_url(&format!("http://{address}"));
        }
        let gateway = Gateway::new(
            source
                .for_many_clients()
                .unwrap_or_else(|| Arc::new(source)),
            settings,
            audit,
        );
        let service = McpService::new(&gateway, address);

        let (shared, mounted) = (Arc::clone(&gateway), service.clone());
        let task = tokio::spawn(async move {
            let serve = async {
                match (transport, listener) {
                    (_, Some((listener, _))) => http::serve(listener, mounted).await,
                    (Transport::Stdio, _) => stdio::serve(&shared, stdio::standard()?).await,
                    (Transport::Streams(streams), _) => stdio::serve(&shared, streams).await,
                    _ => mounted.drained().await,
                }
            };
            let _ended = shared.stopped.clone().drop_guard();
            // `/readyz` waits for the first load, so that must not wait for a first client.
            let load = async {
                shared.loaded().await;
                std::future::pending().await
            };
            tokio::select! {
                outcome = serve => outcome,
                never = load, if shared.metrics.is_some() => never,
                never = list_changes::count_changes(&*shared.source, &shared.changes, &shared.known_lists) => match never {},
            }
        });
        Ok(Self {
            _cancel_calls: gateway.cancelled.clone().drop_guard(),
            _end_streams: gateway.stopped.clone().drop_guard(),
            task: AbortOnDropHandle::new(task),
            gateway,
            service,
            address,
        })
    }

    /// Returns the URL for clients, if the server was started with [`McpServerConfig::http`].
    pub fn url(&self) -> Option<String> {
        self.address.map(|address| format!("http://{address}/mcp"))
    }

    /// Returns the server's streamable HTTP endpoint as a tower service, to mount in an app of your
    /// own. [`McpService`] has an example.
    pub fn service(&self) -> McpService {
        self.service.clone()
    }

    /// Returns what has gone wrong in the server itself: an audit file that cannot be written, and
    /// tools that had to be repaired for the last list.
    pub fn notices(&self) -> Vec<Notice> {
        self.gateway.notices()
    }

    /// Returns the source's report, with the server's own [notices](Self::notices) added.
    pub fn report(&self) -> Report {
        self.gateway.source.report().with_notices(self.notices())
    }

    /// Waits until the server ends by itself, as it does at the end of stdin.
    pub async fn finished(&self) {
        self.gateway.stopped.cancelled().await;
    }

    /// Stops the server gracefully, and waits until it has stopped.
    ///
    /// New calls are refused. Calls in flight get the [drain
    /// timeout](McpServerConfig::drain_timeout) to finish, and are then cancelled.
    ///
    /// # Errors
    ///
    /// If the transport had an I/O error, or the server's task panicked.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.gateway.draining.cancel();
        let outcome = self
            .task
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)));
        outcome.map_err(|error| {
            Error::new(ErrorKind::Other, "the MCP server failed").with_source(error)
        })
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
