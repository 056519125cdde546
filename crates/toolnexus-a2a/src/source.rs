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
use crate::{AgentConfig, card, tool};

const CARD_TIMEOUT: Duration = Duration::from_secs(30);

/// A remote A2A agent as a source of tools, with the id `a2a:<name>`.
///
/// Each skill on the agent's card becomes the tool `<agent>_<skill>`, and an agent without skills
/// becomes one tool. A tool takes a `task` in plain words, and optionally the `contextId` of an
/// earlier result to continue that conversation.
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

        let http = Http::new(&remote.http.for_everybody());
        let limit = remote.timeout.min(CARD_TIMEOUT);
        let fetched = tokio::time::timeout(limit, card::fetch(&http, &access)).await;
        let fetched = fetched.unwrap_or_else(|_| Err(format!("it gave no card within {limit:?}")));
        let (card, found_at) = fetched
            .map_err(|problem| Error::new(ErrorKind::Unreachable, access.secrets.hide(problem)))?;
        let endpoint = card
            .endpoint(&found_at)
            .map_err(|problem| Error::new(ErrorKind::Unsupported, problem))?;

        let agent = Arc::new(Agent {
            name: card.name.clone(),
            http: Arc::new(match remote.http.is_per_caller() {
                true => Http::new(&remote.http),
                false => http,
            }),
            has_credentials: remote.http.credentials.is_some()
                || !access.credentials.headers.is_empty(),
            credentials: access.credentials,
            secrets: access.secrets,
            cx: Context::new(),
            endpoint,
            streams: card.capabilities.streaming,
            poll_every: self.config.poll_every,
            calls: self.calls.clone(),
        });
        let tools = tool::tools(&card, &agent, &self.id, remote.timeout);
        Ok(Loaded { agent, tools })
    }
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
        let Some(agent) = self.loader.get().map(|loaded| Arc::clone(&loaded.agent)) else {
            return report;
        };
        report
            .with_detail("agent", &agent.name)
            .with_detail("url", agent.secrets.hide(http::shown(&agent.endpoint.url)))
            .with_detail("protocol", agent.endpoint.version.as_str())
            .with_detail("updates", if agent.streams { "streamed" } else { "polled" })
            .with_notices(
                agent
                    .warning()
                    .map(|warning| Notice::new(NoticeKind::Warning, warning)),
            )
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
