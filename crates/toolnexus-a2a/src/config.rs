use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolnexus_core::SourceId;
use toolnexus_io::expander::Expander;
use toolnexus_io::fields::{Fields, Problem};
use toolnexus_io::http::{self, Credentials};
use toolnexus_io::secrets::Secrets;
use toolnexus_io::variables::Variables;
use url::{Position, Url};

/// Where an agent is, and how to talk to it.
///
/// The URL, the headers and the origins may hold variables, such as `${TOKEN}`.
#[derive(Clone)]
#[must_use]
pub struct AgentConfig {
    name: Option<String>,
    card: String,
    headers: Vec<(String, String)>,
    allowed_origins: Vec<String>,
    pub(crate) timeout: Duration,
    pub(crate) poll_every: Duration,
    pub(crate) is_off: bool,
    /// What is wrong with the entry that it was read from.
    problem: Option<Problem>,
    variables: Arc<Variables>,
}

/// A config with its variables expanded.
pub(crate) struct Access {
    pub(crate) url: Url,
    pub(crate) credentials: Credentials,
    pub(crate) secrets: Secrets,
}

impl AgentConfig {
    /// The agent at a base URL, or at the URL of its card.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            name: None,
            card: url.into(),
            headers: Vec::new(),
            allowed_origins: Vec::new(),
            timeout: Duration::from_secs(300),
            poll_every: Duration::from_secs(1),
            is_off: false,
            problem: None,
            variables: Arc::default(),
        }
    }

    /// Makes the source `a2a:<name>`. By default the name is the URL's host and path. Tools are
    /// named by the card either way.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds a header. It goes only to the origin of the URL, and to those that you
    /// [allow](Self::allow_origin).
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Lets the headers go to this origin too, if the card or a redirect leads there.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowed_origins.push(origin.into());
        self
    }

    /// Sets how long a task may go without news before it is cancelled. The default is five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the longest pause between two polls. The first ones come sooner. The default is a second.
    pub fn poll_every(mut self, pause: Duration) -> Self {
        self.poll_every = pause;
        self
    }

    /// An entry under `agents` in a config. A bad one fails its own source.
    #[doc(hidden)]
    pub fn from_entry(name: &str, entry: &Value, variables: &Arc<Variables>) -> Self {
        let mut config = Self::new("").name(name);
        config.variables = Arc::clone(variables);
        config.problem = config.read(entry).err();
        config
    }

    fn read(&mut self, entry: &Value) -> Result<(), Problem> {
        if let Some(url) = entry.as_str() {
            url.clone_into(&mut self.card);
            return Ok(());
        }
        let fields = Fields(
            entry
                .as_object()
                .ok_or("the entry must be an object or a URL")?,
        );
        self.is_off = fields.is_off()?;
        self.card = fields
            .text(&["card", "url"])?
            .ok_or("it needs a `card`: the URL of the agent or of its card")?;
        if fields.find(&["auth"]).is_some() {
            return Err("an agent has no `auth`: put its credentials into `headers`".to_owned());
        }
        self.headers = fields.pairs(&["headers"])?;
        self.allowed_origins = fields.list(&["allowOrigins"])?.unwrap_or_default();
        self.timeout = fields.millis(&["timeout"])?.unwrap_or(self.timeout);
        self.poll_every = fields.millis(&["pollEvery"])?.unwrap_or(self.poll_every);
        Ok(())
    }

    pub(crate) fn id(&self) -> SourceId {
        let place = |url: Url| {
            url[Position::BeforeHost..Position::AfterPath]
                .trim_end_matches('/')
                .to_owned()
        };
        let name = self
            .name
            .clone()
            .or_else(|| http::parse_url(&self.card).map(place));
        SourceId::new(format!("a2a:{}", name.as_deref().unwrap_or("agent")))
    }

    /// Blocks on the files that its variables name.
    pub(crate) fn access(&self) -> Result<Access, Problem> {
        if let Some(problem) = &self.problem {
            return Err(problem.clone());
        }
        let mut expander = Expander::new(&self.variables);
        let url = expander.url("card", &self.card)?;
        let mut credentials = Credentials::new(&url, expander.headers(&self.headers)?);
        for origin in &self.allowed_origins {
            credentials
                .origins
                .push(expander.url("allowOrigins", origin)?.origin());
        }
        Ok(Access {
            url,
            credentials,
            secrets: expander.secrets,
        })
    }
}

impl From<&str> for AgentConfig {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<String> for AgentConfig {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

impl From<&String> for AgentConfig {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

/// The URL and the headers may hold secrets.
impl fmt::Debug for AgentConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AgentConfig").field(&self.id()).finish()
    }
}
