use std::fmt;
use std::sync::Arc;

use serde_json::json;
use toolnexus_core::{
    Changes, Context, Error, Library, Report, SourceId, Status, Tool, ToolSource, async_trait,
};

use super::connection::Connection;
use super::failure::{Failure, Phase};
use super::library::McpLibrary;
use super::session::Lease;
use super::supervisor::{Link, Supervisor, Unavailable};
use super::{McpOptions, digest::digest, oauth};
use crate::config::{Presentation, ServerConfig};

/// One MCP server, as the source `mcp:<name>`. [`McpConfig::sources`](crate::McpConfig::sources)
/// makes them.
///
/// It connects on first use. If the server dies, its tools stay listed, and the next call brings
/// it back. [`close`](ToolSource::close) asks the server to leave before it kills it. Dropping the
/// source kills it at once. After either, its tools say [`Closed`](toolnexus_core::ErrorKind::Closed).
pub struct McpSource(Arc<Supervisor>);

impl McpSource {
    pub(crate) fn new(config: Arc<ServerConfig>, options: McpOptions) -> Self {
        Self(Supervisor::new(config, options))
    }

    /// The server's name in its config.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// A digest of its entry. A config that is read again gives the same one, unless the entry has
    /// changed.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let config = &self.0.config;
        let mut written = config.written.clone();
        written.sort_all_objects();
        let is_off = matches!(config.entry, Ok(None));
        digest(&json!([
            written,
            is_off,
            config.variables.inputs,
            config.variables.folder.to_string_lossy()
        ]))
    }

    /// Signs in to a remote server with OAuth, and connects.
    ///
    /// The link to visit goes to `cx` as an [`Authorization`](toolnexus_core::RequestKind) request.
    /// The browser comes back to a port on this machine. Where it cannot, put the address at which
    /// it ended into the answer's data, as `{"url": …}`.
    pub async fn login(&self, cx: &Context) -> Result<(), Error> {
        oauth::check_applies(&self.0).await?;
        // The server's refusal says where to sign in, and for which scopes.
        let challenge = match self.0.connect().await {
            Ok(_) => None,
            Err(Unavailable::Down(Failure {
                challenge: Some(challenge),
                ..
            })) => Some(challenge),
            Err(unavailable) => return Err(self.0.error(unavailable)),
        };
        oauth::sign_in(&self.0, challenge.as_deref(), cx).await?;
        self.connect().await.map(drop)
    }

    /// Forgets the server's tokens, and tells whether there were any.
    pub async fn logout(&self) -> Result<bool, Error> {
        oauth::sign_out(&self.0).await
    }

    async fn connect(&self) -> Result<Lease, Error> {
        self.0
            .connect()
            .await
            .map_err(|unavailable| self.0.error(unavailable))
    }

    fn claims(&self, name: &str) -> bool {
        match &self.0.config.entry {
            Ok(Some(entry)) => entry.presentation.claims(name),
            _ => Presentation::plain(self.name()).claims(name),
        }
    }

    fn known_tools(&self) -> Vec<Arc<dyn Tool>> {
        self.0
            .offer()
            .map(|offer| offer.tools.clone())
            .unwrap_or_default()
    }
}

#[async_trait]
impl ToolSource for McpSource {
    fn id(&self) -> &SourceId {
        &self.0.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let is_disabled = matches!(self.0.config.entry, Ok(None));
        if !is_disabled && self.0.offer().is_none() && self.0.recall().await.is_none() {
            self.connect().await?;
        }
        Ok(self.known_tools())
    }

    /// A name with this server's prefix that is not in the list makes it connect or list again,
    /// so the answer is the server's failure, or is true of the server as it is now.
    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        let find = || self.0.offer()?.get(name);
        let has_failed = matches!(self.0.state.borrow().link, Link::Down { .. });
        if !has_failed
            && let Err(error) = self.tools().await
            && self.claims(name)
        {
            return Err(error);
        }
        if find().is_none() && self.claims(name) {
            match self.0.lease() {
                Some(lease) => lease.refresh(&self.0).await,
                None => drop(self.connect().await?),
            }
        }
        find().ok_or_else(|| Error::unknown_tool(name, &self.known_tools()))
    }

    fn instructions(&self) -> Option<String> {
        let offer = self.0.offer().filter(|offer| !offer.tools.is_empty())?;
        let text = offer.catalog.instructions.as_deref()?.trim();
        (!text.is_empty()).then(|| format!("## MCP server: {}\n\n{text}", self.name()))
    }

    fn changes(&self) -> Option<Changes> {
        Some(self.0.changes.subscribe())
    }

    fn report(&self) -> Report {
        let (config, state) = (&self.0.config, self.0.state.borrow());
        let mut report = Report::new(self.id().clone(), Status::Connecting);
        if let Some(file) = &config.file {
            report = report.with_detail("config", file.display());
        }
        for (label, value) in state.launch.iter().flat_map(|launch| launch.details()) {
            report = report.with_detail(label, value);
        }
        if let Some(offer) = &state.offer {
            report = report.with_notices(offer.notices.iter().cloned());
        }
        match (&config.entry, &state.link) {
            (Ok(None), _) => report.with_status(Status::Disabled),
            (Err(problem), _) => Failure::new(Phase::Config, problem).describe(report),
            (_, Link::Down { failure, .. }) => failure.describe(report),
            _ if self.0.closed.is_cancelled() => report.with_status(Status::Closed),
            (_, Link::Up(session)) => describe(&session.connection, report),
            (_, Link::Idle) if state.offer.is_some() => report.with_status(Status::Ready),
            (_, Link::Idle | Link::Connecting) => report,
        }
    }

    fn library(&self) -> Option<Arc<dyn Library>> {
        let state = self.0.state.borrow();
        let catalog = Arc::clone(&state.offer.as_ref()?.catalog);
        let has_any = catalog.has_prompts || catalog.has_resources;
        let (supervisor, launch) = (Arc::clone(&self.0), state.launch.clone()?);
        has_any.then(|| {
            Arc::new(McpLibrary {
                supervisor,
                launch,
                catalog,
            }) as _
        })
    }

    async fn close(&self) -> Result<(), Error> {
        self.0.close().await;
        Ok(())
    }
}

fn describe(connection: &Connection, mut report: Report) -> Report {
    if let Some(info) = &connection.info {
        report = report.with_detail("protocol", &info.protocol_version);
        if let Some(server) = &info.server_info {
            report =
                report.with_detail("server", format_args!("{} {}", server.name, server.version));
        }
    }
    if let Some(child) = &connection.child {
        report = report.with_detail("pid", child.id());
        let stderr = child.stderr();
        if !stderr.is_empty() {
            report = report.with_detail("stderr", stderr);
        }
    }
    report.with_status(Status::Connected)
}

impl Drop for McpSource {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl fmt::Debug for McpSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpSource").field(&self.name()).finish()
    }
}
