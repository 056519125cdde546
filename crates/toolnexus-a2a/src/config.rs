use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolnexus_core::{Credentials, SourceId};
use toolnexus_io::caller_headers::CallerHeaders;
use toolnexus_io::config::ToolLists;
use toolnexus_io::expander::Expander;
use toolnexus_io::fields::{Problem, as_list};
use toolnexus_io::http::{self, HttpOptions};
use toolnexus_io::remote::{EntryForm, RemoteConfig};
use toolnexus_io::secrets::Secrets;
use toolnexus_io::variables::Variables;
use url::Url;

const ENTRY: EntryForm = EntryForm {
    location_keys: &["card", "url"],
    no_location: "it needs a `card`: the URL of the agent or of its card",
    not_an_entry: "the entry must be an object or a URL",
    known_keys: None,
};

/// Where an agent is, and how to talk to it.
///
/// The URLs, the headers and the folders may hold variables, such as `${TOKEN}`. They are expanded
/// when the source loads. Pass text that must stay as it is through
/// [`literal`](toolnexus_core::literal).
///
/// ```
/// use std::time::Duration;
/// use toolnexus_a2a::{AgentConfig, AgentSource};
///
/// let planner = AgentConfig::new("https://planner.example.com")
///     .name("planner")
///     .header("authorization", "Bearer ${PLANNER_TOKEN}")
///     .timeout(Duration::from_secs(600));
/// let source = AgentSource::new(planner);
/// ```
#[derive(Clone)]
#[must_use]
pub struct AgentConfig {
    pub(crate) remote: RemoteConfig,
    endpoint: Option<String>,
    allowed_origins: Vec<String>,
    allowed_folders: Vec<PathBuf>,
    pub(crate) lists: ToolLists,
    pub(crate) poll_every: Duration,
}

/// A config with its variables expanded.
pub(crate) struct Access {
    pub(crate) url: Url,
    pub(crate) endpoint: Option<Url>,
    /// The folders whose files a call may send, as absolute paths.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) credentials: http::Credentials,
    pub(crate) options: HttpOptions,
    pub(crate) secrets: Secrets,
}

impl AgentConfig {
    /// Creates the config of the agent at `url`, which is its base URL or the URL of its card.
    ///
    /// Variables in the URL are expanded, unless you use [`literal`](toolnexus_core::literal).
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            remote: RemoteConfig::new(url.into(), Duration::from_secs(300)),
            endpoint: None,
            allowed_origins: Vec::new(),
            allowed_folders: Vec::new(),
            lists: ToolLists::default(),
            poll_every: Duration::from_secs(1),
        }
    }

    /// Sets the name in the source's id, `a2a:<name>`. The default is the URL's host and path.
    ///
    /// This does not affect the names of the tools, which come from the card.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.remote.name = Some(name.into());
        self
    }

    /// Sends calls to `url`, in place of the address on the card. Use it for a card that names an
    /// address which you cannot reach, such as that of its container.
    ///
    /// If `url` has no path, the path on the card is kept. Variables in it are expanded, unless you
    /// use [`literal`](toolnexus_core::literal).
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.endpoint = Some(url.into());
        self
    }

    /// Lets a call send the files in `folder` and below it, by their `path`. By default a call can
    /// send no local file. It may repeat.
    ///
    /// The model chooses which of them to send, so allow only what the agent may see. Variables in
    /// the path are expanded, unless you use [`literal`](toolnexus_core::literal).
    pub fn allow_files(mut self, folder: impl Into<PathBuf>) -> Self {
        self.allowed_folders.push(folder.into());
        self
    }

    /// Adds a header. It goes only to the origins of the URL and of the
    /// [`endpoint`](Self::endpoint), and to those that you [allow](Self::allow_origin).
    ///
    /// Variables in the value are expanded. Pass a value that you did not write yourself, such as
    /// a user's token, through [`literal`](toolnexus_core::literal).
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.remote.headers.push((name.into(), value.into()));
        self
    }

    /// Asks `credentials` for the headers of each request. They go to the same origins as those of
    /// [`header`](Self::header). By default there are none.
    pub fn credentials(mut self, credentials: impl Credentials + 'static) -> Self {
        self.remote.http.credentials = Some(Arc::new(credentials));
        self
    }

    /// Sends with a client of your own, such as one with a private CA or a client certificate.
    ///
    /// Build it with `redirect(Policy::none())`, and we follow redirects as usual. A client that
    /// follows them itself is refused if that could take a header to another origin.
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.remote.http.client = Some(client);
        self
    }

    /// Lets the headers go to this origin too, if the card or a redirect leads there.
    ///
    /// Variables in it are expanded, unless you use [`literal`](toolnexus_core::literal).
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowed_origins.push(origin.into());
        self
    }

    /// Sets how long a task may go without a change of its status or its artifacts before it is
    /// cancelled. The default is five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.remote.timeout = timeout;
        self
    }

    /// Sets the longest pause between two polls of a task. The default is one second.
    ///
    /// Polls start more often than this, and slow down as the task goes on.
    pub fn poll_every(mut self, pause: Duration) -> Self {
        self.poll_every = pause;
        self
    }

    /// Reads an entry under `agents` in a config. An invalid entry gives a source that fails to
    /// load, so that it does not affect the others.
    #[doc(hidden)]
    pub fn from_entry(name: &str, entry: &Value, variables: &Arc<Variables>) -> Self {
        let mut config = Self::new("");
        config.remote.problem = config.read((name, entry), variables).err();
        config
    }

    /// Takes a toolkit's client and credentials, where this config has none of its own.
    #[doc(hidden)]
    pub fn or_http(mut self, toolkit: impl FnOnce(&SourceId) -> HttpOptions) -> Self {
        self.remote.http = self.remote.http.clone().or(toolkit(&self.id()));
        self
    }

    fn read(&mut self, entry: (&str, &Value), variables: &Arc<Variables>) -> Result<(), Problem> {
        let Some(fields) = self.remote.read(entry, variables, &ENTRY)? else {
            return Ok(());
        };
        if fields.find(&["auth"]).is_some() {
            return Err("an agent has no `auth`: put its credentials into `headers`".to_owned());
        }
        self.allowed_origins = fields.list(&["allowOrigins"])?.unwrap_or_default();
        self.endpoint = fields.text(&["endpoint"])?;
        let folders = fields.get(&["allowFiles"], "a list of folders", |value| match value {
            Value::String(folder) => Some(vec![folder.clone()]),
            Value::Bool(false) => Some(Vec::new()),
            _ => as_list(value),
        })?;
        self.allowed_folders = folders.into_iter().flatten().map(Into::into).collect();
        self.lists = ToolLists::read(fields)?;
        self.poll_every = fields.millis(&["pollEvery"])?.unwrap_or(self.poll_every);
        Ok(())
    }

    pub(crate) fn id(&self) -> SourceId {
        let place = self.remote.host_and_path();
        let place = place.as_deref().map(|place| place.trim_end_matches('/'));
        let name = self.remote.name.as_deref().or(place);
        SourceId::new(format!("a2a:{}", name.unwrap_or("agent")))
    }

    /// Expands the variables. It blocks on the files that they name.
    pub(crate) fn access(&self) -> Result<Access, Problem> {
        let mut expander = self.remote.expander()?;
        let url = expander.url("card", &self.remote.location)?;
        let (headers, of_caller) = CallerHeaders::split(&self.remote.headers, &mut expander)?;
        let mut credentials = http::Credentials::new(&url, headers);
        for origin in &self.allowed_origins {
            credentials
                .origins
                .push(expander.url("allowOrigins", origin)?.origin());
        }
        let endpoint = self.endpoint.as_ref();
        let endpoint = endpoint
            .map(|url| expander.url("endpoint", url))
            .transpose()?;
        credentials.origins.extend(endpoint.iter().map(Url::origin));
        let folders = self.allowed_folders.iter();
        let folders = folders.map(|folder| allowed_folder(folder, &mut expander));
        Ok(Access {
            url,
            endpoint,
            folders: folders.collect::<Result<_, _>>()?,
            credentials,
            options: of_caller.apply_to(&self.remote.http)?,
            secrets: expander.secrets,
        })
    }
}

fn allowed_folder(written: &Path, expander: &mut Expander) -> Result<PathBuf, Problem> {
    let folder = match written.to_str() {
        // An empty path would allow the whole folder of the config, as an empty variable could.
        Some(text) if expander.text("allowFiles", text)?.trim().is_empty() => {
            return Err("a folder in `allowFiles` is empty; write `.` for this one".to_owned());
        }
        Some(text) => expander.path("allowFiles", text)?,
        None => written.to_owned(),
    };
    std::path::absolute(folder).map_err(|error| format!("in `allowFiles`, {error}"))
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

/// The URL and the headers may hold secrets, so only the id is shown.
impl fmt::Debug for AgentConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AgentConfig").field(&self.id()).finish()
    }
}
