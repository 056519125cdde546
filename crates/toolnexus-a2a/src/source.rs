use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use toolnexus_core::{
    Error, ErrorKind, Notice, NoticeKind, Report, SourceId, Status, Tool, ToolSource, async_trait,
};
use toolnexus_io::http::{self, Http};

use crate::agent::{Agent, Calls};
use crate::{AgentConfig, card, tool};

const CARD_TIMEOUT: Duration = Duration::from_secs(30);

/// One agent, as the source `a2a:<name>`.
///
/// It fetches the card on first use, and tries again on the next if that fails.
/// [`close`](ToolSource::close) cancels the tasks that are still running.
pub struct AgentSource {
    id: SourceId,
    config: AgentConfig,
    calls: Calls,
    loaded: OnceCell<Loaded>,
    failure: Mutex<Option<String>>,
}

struct Loaded {
    agent: Arc<Agent>,
    tools: Vec<Arc<dyn Tool>>,
}

impl AgentSource {
    /// A source that has not fetched its card yet.
    pub fn new(config: impl Into<AgentConfig>) -> Self {
        let config = config.into();
        Self {
            id: config.id(),
            config,
            calls: Calls::default(),
            loaded: OnceCell::new(),
            failure: Mutex::default(),
        }
    }

    async fn load(&self) -> Result<Loaded, Error> {
        let config = self.config.clone();
        let access = tokio::task::spawn_blocking(move || config.access())
            .await
            .map_err(anyhow::Error::from)?;
        let (access, http) = (access.map_err(Error::invalid_config)?, Http::default());

        let limit = self.config.timeout.min(CARD_TIMEOUT);
        let fetched = tokio::time::timeout(limit, card::fetch(&http, &access)).await;
        let fetched = fetched.unwrap_or_else(|_| Err(format!("it gave no card within {limit:?}")));
        let (card, found_at) = fetched
            .map_err(|problem| Error::new(ErrorKind::Unreachable, access.secrets.hide(problem)))?;
        let endpoint = card
            .endpoint(&found_at)
            .map_err(|problem| Error::new(ErrorKind::Unsupported, problem))?;

        let agent = Arc::new(Agent {
            name: card.name.clone(),
            http,
            access,
            endpoint,
            streams: card.capabilities.streaming,
            poll_every: self.config.poll_every,
            calls: self.calls.clone(),
        });
        let tools = tool::tools(&card, &agent, &self.id, self.config.timeout);
        Ok(Loaded { agent, tools })
    }
}

#[async_trait]
impl ToolSource for AgentSource {
    fn id(&self) -> &SourceId {
        &self.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        if self.config.is_off {
            return Ok(Vec::new());
        }
        let loaded = self.loaded.get_or_try_init(|| self.load()).await;
        *self.failure.lock() = loaded.as_ref().err().map(Error::to_string);
        Ok(loaded?.tools.clone())
    }

    fn report(&self) -> Report {
        let status = match self.failure.lock().clone() {
            _ if self.config.is_off => Status::Disabled,
            Some(failure) => Status::Failed(failure),
            None if self.calls.closed.is_cancelled() => Status::Closed,
            None if self.loaded.initialized() => Status::Ready,
            None => Status::Connecting,
        };
        let report = Report::new(self.id.clone(), status);
        let Some(Loaded { agent, .. }) = self.loaded.get() else {
            return report;
        };
        report
            .with_detail("agent", &agent.name)
            .with_detail(
                "url",
                agent.access.secrets.hide(http::shown(&agent.endpoint.url)),
            )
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
