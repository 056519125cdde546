use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use toolnexus_core::{
    Context, Error, ErrorKind, LoadPolicy, Notice, NoticeKind, Report, SourceId, Status, Tool,
    ToolSource, async_trait,
};
use toolnexus_io::http::{self, Http};
use toolnexus_io::loader::Loader;

use crate::agent::{Agent, Calls};
use crate::card::{self, Found};
use crate::config::Access;
use crate::{AgentConfig, interface, tool};

const CARD_TIMEOUT: Duration = Duration::from_secs(30);

/// A remote A2A agent as a source of tools, with the id `a2a:<name>`.
///
/// Each skill on the agent's card becomes the tool `<agent>_<skill>`, and an agent without skills
/// becomes one tool. A tool takes a `task` in plain words, and optionally the `contextId` of an
/// earlier result to continue that conversation. It can send `data` and `files` too, but a local
/// file only from a folder that you [allow](AgentConfig::allow_files).
///
/// The card is fetched on first use. If that fails, the next use tries again.
/// [`close`](ToolSource::close) cancels the tasks that are still running.
///
/// # Examples
///
/// ```no_run
/// use serde_json::json;
/// use toolnexus_a2a::AgentSource;
/// use toolnexus_core::{ToolSource, ToolSourceExt};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let planner = AgentSource::new("https://planner.example.com");
/// for tool in planner.tools().await? {
///     println!("{}: {}", tool.spec().name(), tool.spec().description());
/// }
///
/// let plan = planner.execute("Planner_trip", json!({"task": "Two days in Oslo"})).await?;
/// println!("{}", plan.output());
/// planner.close().await?;
/// # Ok(()) }
/// ```
pub struct AgentSource {
    id: SourceId,
    config: AgentConfig,
    calls: Calls,
    loader: Loader<Loaded>,
}

struct Loaded {
    agent: Arc<Agent>,
    tools: Vec<Arc<dyn Tool>>,
    warnings: Vec<String>,
}

impl AgentSource {
    /// Creates a source from a URL or an [`AgentConfig`]. Nothing is fetched until the source is
    /// first used.
    pub fn new(config: impl Into<AgentConfig>) -> Self {
        let config = config.into();
        Self {
            id: config.id(),
            config,
            calls: Calls::default(),
            loader: Loader::default(),
        }
    }

    async fn load(&self) -> Result<Loaded, Error> {
        let config = self.config.clone();
        let access = tokio::task::spawn_blocking(move || config.access())
            .await
            .map_err(anyhow::Error::from)?;
        let (access, remote) = (access.map_err(Error::invalid_config)?, &self.config.remote);

        let http = Http::new(&access.options.for_everybody());
        let limit = remote.timeout.min(CARD_TIMEOUT);
        let fetched = tokio::time::timeout(limit, card::fetch(&http, &access)).await;
        let fetched = fetched.unwrap_or_else(|_| Err(format!("it gave no card within {limit:?}")));
        let found = fetched
            .map_err(|problem| Error::new(ErrorKind::Unreachable, access.secrets.hide(problem)))?;
        let card = &found.card;
        let endpoint = interface::choose(card, &found.url, access.endpoint.as_ref())
            .map_err(|problem| Error::new(ErrorKind::Unsupported, problem))?;

        let mut warnings = Vec::from_iter(other_agent_warning(&found, &access));
        let agent = Arc::new(Agent {
            name: card.name.clone(),
            http: Arc::new(match access.options.is_per_caller() {
                true => Http::new(&access.options),
                false => http,
            }),
            has_credentials: access.options.credentials.is_some()
                || !access.credentials.headers.is_empty(),
            credentials: access.credentials,
            secrets: access.secrets,
            cx: Context::new(),
            is_elsewhere: access.endpoint.is_none() && endpoint.url.origin() != found.url.origin(),
            endpoint,
            streams: card.capabilities.streaming,
            poll_every: self.config.poll_every,
            calls: self.calls.clone(),
        });
        let mut tools = tool::tools(
            card,
            &agent,
            &self.id,
            remote.timeout,
            access.folders.into(),
        );
        let skill = |tool: &Arc<dyn Tool>| Some(tool.spec().origin()?.name().to_owned());
        let (lists, skills) = (
            &self.config.lists,
            HashSet::from_iter(tools.iter().filter_map(skill)),
        );
        tools.retain(|tool| skill(tool).is_some_and(|skill| lists.allows(&skill)));
        let unknown = |name| format!("the entry names `{name}`, and the card has no such skill");
        warnings.extend(lists.unmatched(&skills).into_iter().map(unknown));
        warnings.extend(agent.warning());
        Ok(Loaded {
            agent,
            tools,
            warnings,
        })
    }
}

/// Returns a warning if the card was found above the configured path, and names no path like it. A
/// mistyped path on a host with several agents gives that.
fn other_agent_warning(found: &Found, access: &Access) -> Option<String> {
    let configured = format!("{}/", interface::path(&access.url));
    let urls = found
        .card
        .interfaces()
        .filter_map(|it| found.url.join(&it.url).ok());
    let mut paths = urls.map(|url| format!("{}/", interface::path(&url)));
    (found.is_above && !paths.any(|path| path.starts_with(&configured))).then(|| {
        let (url, card) = (http::shown(&access.url), http::shown(&found.url));
        format!("{url} has no card, so the one at {card} is used, which does not name that path")
    })
}

#[async_trait]
impl ToolSource for AgentSource {
    fn id(&self) -> &SourceId {
        &self.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        if self.config.remote.is_off {
            return Ok(Vec::new());
        }
        Ok(self.loader.get_or_load(self.load()).await?.tools.clone())
    }

    fn load_policy(&self) -> LoadPolicy {
        // Fetching the card has a limit of its own.
        LoadPolicy::new().with_timeout(None)
    }

    fn report(&self) -> Report {
        let status = match self.loader.status() {
            _ if self.config.remote.is_off => Status::Disabled,
            Status::Ready | Status::Connecting if self.calls.closed.is_cancelled() => {
                Status::Closed
            }
            status => status,
        };
        let report = Report::new(self.id.clone(), status);
        let Some(loaded) = self.loader.get() else {
            return report;
        };
        let agent = &loaded.agent;
        let warning = |text: &String| Notice::new(NoticeKind::Warning, agent.secrets.hide(text));
        report
            .with_detail("agent", &agent.name)
            .with_detail("url", agent.secrets.hide(http::shown(&agent.endpoint.url)))
            .with_detail("protocol", agent.endpoint.version.as_str())
            .with_detail("binding", agent.endpoint.binding.as_str())
            .with_detail("updates", if agent.streams { "streamed" } else { "polled" })
            .with_notices(loaded.warnings.iter().map(warning))
    }

    async fn close(&self) -> Result<(), Error> {
        self.calls.closed.cancel();
        self.calls.running.close();
        self.calls.running.wait().await;
        Ok(())
    }
}

impl fmt::Debug for AgentSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AgentSource").field(&self.id).finish()
    }
}
