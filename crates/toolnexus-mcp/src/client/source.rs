use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use toolnexus_core::{
    Changes, Context, Error, ErrorKind, Library, LoadPolicy, Report, SourceId, Tool, ToolSource,
    async_trait,
};
use toolnexus_io::per_caller::{ExistingOnly, PerCaller};
use toolnexus_io::section::Section;

use super::digest::digest;
use super::failure::{Failure, OWN_ENTRY};
use super::launch::started_this_process;
use super::library::McpLibrary;
use super::listing::Listing;
use super::options::{McpOptions, Start};
use super::owner::Unverified;
use super::pool::Pool;
use super::session::Lease;
use super::supervisor::{ConnectionState, Supervisor, Unavailable};
use super::{caller_sign_in, lifecycle, refresh, report, sign_in, sign_in_tools, tool};
use crate::config::{Endpoint, McpConfig, Presentation, ServerConfig};

/// The default limits on the connections of one server's callers.
const MAX_CALLER_PROCESSES: usize = 64;
const MAX_CALLER_CONNECTIONS: usize = 1024;

/// One MCP server, as the source `mcp:<name>`. [`McpConfig::sources`] makes them.
///
/// It connects on first use. If the server dies, its tools stay listed, and the next call brings
/// it back. [`close`](ToolSource::close) asks the server to exit before it kills it. Dropping the
/// source kills it at once. After either, its tools fail with [`Closed`](ErrorKind::Closed).
///
/// ```no_run
/// use serde_json::json;
/// use toolnexus_core::{ToolSource, ToolSourceExt};
/// use toolnexus_mcp::{McpConfig, McpOptions};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let config = McpConfig::load(json!({"time": {"command": "uvx mcp-server-time"}})).await?;
/// let time = config.sources(&McpOptions::new()).remove(0);
///
/// let now = time.execute("time_get_current_time", json!({"timezone": "UTC"})).await?;
/// println!("{}", now.output());
/// time.close().await?;
/// # Ok(()) }
/// ```
pub struct McpSource {
    supervisor: Arc<Supervisor>,
    /// The tools of the latest listing.
    tools: Mutex<Option<(Arc<Listing>, Tools)>>,
    /// Each caller's own source, if the credentials are per caller. This one then never connects.
    callers: Option<PerCaller<Arc<McpSource>>>,
}

type Tools = Arc<[Arc<dyn Tool>]>;

impl McpConfig {
    /// One source for each server. Each connects when it is first used.
    pub fn sources(&self, options: &McpOptions) -> Vec<McpSource> {
        let is_missing = |wanted: &&String| self.names().all(|name| name != *wanted);
        let named = options
            .credentials
            .keys()
            .chain(options.client_credentials.keys());
        for name in named.filter(is_missing) {
            tracing::warn!("there are credentials for `{name}`, and no server of that name");
        }
        let sources = self.servers.iter();
        sources.map(|it| McpSource::of(it, options)).collect()
    }

    /// Refuses to serve a config that has an entry which started this process. It blocks.
    #[doc(hidden)]
    pub fn check_is_not_served_by_parent(&self) -> Result<(), Error> {
        match self.servers.iter().any(|it| started_this_process(it)) {
            true => Err(Error::invalid_config(OWN_ENTRY)),
            false => Ok(()),
        }
    }

    /// The keys of every config that are about other sources, with the variables of `options`.
    #[doc(hidden)]
    pub fn sections(&self, options: &McpOptions) -> Vec<Section> {
        let mut sections = self.sections.clone();
        for section in &mut sections {
            let variables = Arc::make_mut(&mut section.variables);
            variables.given.clone_from(&options.variables);
        }
        sections
    }
}

impl McpSource {
    fn of(server: &Arc<ServerConfig>, options: &McpOptions) -> Self {
        let (pool, mut options) = (pool(server, options), options.clone());
        if pool.is_some() {
            // What a caller is shown must not reach the disk, where another could be given it.
            (options.cache_dir, options.start) = (None, Start::Cold);
        } else if !options.needed.includes(server) {
            options.start = Start::Cached;
        }
        let supervisor = Arc::new(Supervisor::new(Arc::clone(server), Arc::new(options), pool));
        if let Some(sign_ins) = &supervisor.options.sign_ins
            && supervisor.sign_in_tools().is_some()
        {
            sign_ins.register(&server.name, Arc::<Supervisor>::downgrade(&supervisor));
        }
        let mut source = Self::new(supervisor);
        source.callers = source
            .supervisor
            .pool
            .as_ref()
            .map(|_| PerCaller::default());
        source
    }

    fn new(supervisor: Arc<Supervisor>) -> Self {
        Self {
            supervisor,
            tools: Mutex::default(),
            callers: None,
        }
    }

    /// The server's name in its config.
    pub fn name(&self) -> &str {
        self.supervisor.name()
    }

    /// A digest of its entry. A config that is read again gives the same one, unless the entry has
    /// changed.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let config = &self.supervisor.config;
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
    ///
    /// A server with [client credentials](crate::ClientCredentials) needs no such step. For one of
    /// those, this only connects with a new token.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) for a server that has no sign-in, and
    /// [`Unauthorized`](ErrorKind::Unauthorized) if the sign-in fails or is declined.
    pub async fn login(&self, cx: &Context) -> Result<(), Error> {
        if sign_in::check_applies(&self.supervisor).await?.is_service() {
            self.supervisor.reset();
            return self.connect().await.map(drop);
        }
        // The server's refusal says where to sign in, and for which scopes.
        let challenge = match lifecycle::connect(&self.supervisor).await {
            Ok(_) => None,
            Err(Unavailable::Down(Failure {
                challenge: Some(challenge),
                ..
            })) => Some(challenge),
            // Stored tokens that cannot be refreshed must not stand in the way of new ones.
            Err(Unavailable::Down(failure)) if failure.is_token_failure => None,
            Err(unavailable) => return Err(self.supervisor.error(unavailable)),
        };
        sign_in::sign_in(&self.supervisor, challenge.as_deref(), cx).await?;
        self.connect().await.map(drop)
    }

    /// Forgets the server's tokens, and tells whether there were any.
    pub async fn logout(&self) -> Result<bool, Error> {
        sign_in::sign_out(&self.supervisor).await
    }

    async fn connect(&self) -> Result<Lease, Error> {
        lifecycle::connect(&self.supervisor)
            .await
            .map_err(|unavailable| self.supervisor.error(unavailable))
    }

    /// The latest listing, unless the caller has to sign in first.
    fn listing(&self) -> Option<Arc<Listing>> {
        let listing = self.supervisor.listing();
        listing.filter(|_| !self.supervisor.needs_sign_in())
    }

    /// Whether this is the source of one caller, who signs in to it.
    fn has_own_sign_in(&self) -> bool {
        self.supervisor.owner.is_some() && self.supervisor.sign_in_tools().is_some()
    }

    /// Why there are no tools and no attempt to connect: there is no caller, or it lacks a variable.
    fn lack(&self) -> Option<Error> {
        let lack = match self.callers {
            Some(_) => "this call names none".to_owned(),
            None => self.supervisor.missing_variable()?,
        };
        let server = self.name();
        let message =
            format!("the MCP server `{server}` has credentials for each caller, and {lack}");
        Some(Error::new(ErrorKind::Unauthorized, message))
    }

    fn known_tools(&self) -> Tools {
        let Some(listing) = self.listing() else {
            self.tools.lock().take();
            return Tools::default();
        };
        let mut known = self.tools.lock();
        known.take_if(|(of, _)| !Arc::ptr_eq(of, &listing));
        let make = || {
            (
                listing.clone(),
                tool::tools(&self.supervisor, &listing).into(),
            )
        };
        Arc::clone(&known.get_or_insert_with(make).1)
    }

    fn is_down(&self) -> bool {
        let state = self.supervisor.state.borrow();
        matches!(state.connection, ConnectionState::Down { .. })
    }

    /// Gets a list from the cache or the server, unless there is one.
    async fn load(&self) -> Result<(), Error> {
        let supervisor = &self.supervisor;
        // A missing variable is no error here, or a toolkit would keep the last list and try again.
        if matches!(supervisor.config.entry, Ok(None)) || self.lack().is_some() {
            return Ok(());
        }
        if self.has_own_sign_in() {
            caller_sign_in::sync(supervisor).await?;
            return match self.listing() {
                Some(_) => Ok(()),
                None => sign_in_tools::connect(supervisor).await,
            };
        }
        if supervisor.listing().is_some() {
            return Ok(());
        }
        if !supervisor.load_cached().await && supervisor.options.start != Start::Cached {
            let connected = self.connect().await;
            supervisor
                .state
                .send_modify(|state| state.first_start = None);
            connected?;
        } else if supervisor.options.start == Start::Warm {
            lifecycle::connect_soon(supervisor);
        }
        Ok(())
    }
}

#[async_trait]
impl ToolSource for McpSource {
    fn id(&self) -> &SourceId {
        &self.supervisor.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        self.load().await?;
        let mut tools = self.known_tools().to_vec();
        if self.has_own_sign_in() && self.lack().is_none() {
            tools.retain(|tool| !self.supervisor.is_sign_in_tool(tool.spec().name()));
            tools.extend(sign_in_tools::listed(&self.supervisor));
        }
        Ok(tools)
    }

    /// For a name that has this server's prefix and is not in the list, it connects or lists
    /// again. The answer is then the server's failure, or is true of the server as it is now.
    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        if let Some(lack) = self.lack().filter(|_| self.claims_tool(name)) {
            return Err(lack);
        }
        if self.has_own_sign_in() && self.claims_tool(name) {
            if !self.supervisor.is_sign_in_tool(name) {
                self.load().await?;
            }
            if self.supervisor.is_sign_in_tool(name) || self.supervisor.needs_sign_in() {
                return Ok(sign_in_tools::named(&self.supervisor, name));
            }
        }
        let is_named = |tool: &&Arc<dyn Tool>| tool.spec().name() == name;
        let find = || self.known_tools().iter().find(is_named).cloned();
        if !self.is_down()
            && let Err(error) = self.load().await
            && self.claims_tool(name)
        {
            return Err(error);
        }
        if let Some(tool) = find() {
            return Ok(tool);
        }
        match self.supervisor.lease() {
            _ if !self.claims_tool(name) => {}
            Some(lease) => {
                lease.connection.handler.note_tool_change();
                refresh::tools(&self.supervisor, &lease).await;
            }
            None => drop(self.connect().await?),
        }
        find().ok_or_else(|| Error::unknown_tool(name, &self.known_tools()))
    }

    fn claims_tool(&self, name: &str) -> bool {
        match &self.supervisor.config.entry {
            Ok(Some(entry)) => {
                entry.presentation.claims(name) || self.supervisor.is_sign_in_tool(name)
            }
            _ => Presentation::plain(self.name()).claims(name),
        }
    }

    fn load_policy(&self) -> LoadPolicy {
        // The entry's `startupTimeout` is the limit.
        LoadPolicy::new().with_timeout(None).with_server(true)
    }

    /// A running server announces its own changes, so this only ends the back-off of one that is down.
    async fn reload_tools(&self) -> Result<(), Error> {
        if self.is_down() {
            self.supervisor.reset();
        }
        Ok(())
    }

    /// A caller may have signed in or out on another replica.
    async fn tools_outdated(&self) -> bool {
        self.has_own_sign_in()
            && self.lack().is_none()
            && caller_sign_in::is_outdated(&self.supervisor).await
    }

    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        let (callers, name) = (self.callers.as_ref()?, cx.caller()?);
        let entry = self.supervisor.entry()?;
        if entry.per_caller.is_per_caller() && Unverified::marks(cx) {
            return None;
        }
        if cx.extension::<ExistingOnly>().is_some() {
            return Some(callers.get(Some(name))?);
        }
        let make = || Arc::new(Self::new(self.supervisor.for_caller(name, cx)));
        let own = callers.get_or_insert_with(Some(name), make);
        own.supervisor.update_owner(cx);
        Some(own)
    }

    fn instructions(&self) -> Option<String> {
        let listing = self.listing().filter(|it| !it.tools.is_empty())?;
        let text = listing.catalog.instructions.as_deref()?.trim();
        (!text.is_empty()).then(|| format!("## MCP server: {}\n\n{text}", self.name()))
    }

    fn changes(&self) -> Option<Changes> {
        Some(self.supervisor.changes.subscribe())
    }

    fn report(&self) -> Report {
        report::of(&self.supervisor)
    }

    fn library(&self) -> Option<Arc<dyn Library>> {
        let catalog = Arc::clone(&self.listing()?.catalog);
        let state = self.supervisor.state.borrow();
        let has_any = catalog.has_prompts || catalog.has_resources;
        let (supervisor, launch) = (Arc::clone(&self.supervisor), state.launch.clone()?);
        has_any.then(|| {
            Arc::new(McpLibrary {
                supervisor,
                launch,
                catalog,
            }) as _
        })
    }

    async fn close(&self) -> Result<(), Error> {
        match self.supervisor.owner {
            // The caller may come back, and must then be able to connect again.
            Some(_) => self.supervisor.reset(),
            None => self.supervisor.close().await,
        }
        self.callers.iter().for_each(PerCaller::clear);
        Ok(())
    }
}

/// The pool of a server that is per caller.
fn pool(server: &ServerConfig, options: &McpOptions) -> Option<Arc<Pool>> {
    let entry = server.entry.as_ref().ok()?.as_ref()?;
    let (has_own_credentials, default) = match entry.endpoint {
        Endpoint::Local(_) => (false, MAX_CALLER_PROCESSES),
        Endpoint::Remote(_) => (
            options.http(&server.name).is_per_caller(),
            MAX_CALLER_CONNECTIONS,
        ),
    };
    let limit = entry.per_caller.max_connections;
    let limit = limit.or(options.max_caller_connections).unwrap_or(default);
    (has_own_credentials || entry.per_caller.is_per_caller()).then(|| Arc::new(Pool::new(limit)))
}

impl Drop for McpSource {
    fn drop(&mut self) {
        // A caller's own source is dropped when that caller is forgotten, which must not cut a
        // call in flight. Its process stops after that call, or with the shared source.
        match self.supervisor.owner {
            Some(_) => self.supervisor.reset(),
            None => self.supervisor.kill(),
        }
    }
}

impl fmt::Debug for McpSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpSource").field(&self.name()).finish()
    }
}
