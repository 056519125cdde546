use std::fmt;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use toolnexus_core::{Error, ErrorKind, Report, SourceId, Status, Tool, ToolSource, async_trait};
use toolnexus_io::http::{self, Http};
use toolnexus_io::text;

use super::OpenApiConfig;
use super::access::{Access, Location};
use super::document::{Document, MAX_SIZE};
use super::tools::{self, Loaded};

const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// One OpenAPI document, as the source `http:<name>`. Each operation is a tool.
///
/// It reads the document on first use, and tries again on the next if that fails. An operation that
/// it cannot express is in the [report](ToolSource::report), and the rest load.
pub struct OpenApiSource {
    id: SourceId,
    config: Arc<OpenApiConfig>,
    loaded: OnceCell<Loaded>,
    failure: Mutex<Option<String>>,
}

impl OpenApiSource {
    /// A source that has not read its document yet.
    pub fn new(config: impl Into<OpenApiConfig>) -> Self {
        let config = Arc::new(config.into());
        Self {
            id: config.id(),
            config,
            loaded: OnceCell::new(),
            failure: Mutex::default(),
        }
    }

    async fn load(&self) -> anyhow::Result<Loaded> {
        let (config, http) = (Arc::clone(&self.config), Http::default());
        let access = spawn_blocking(move || Access::new(&config))
            .await?
            .map_err(Error::invalid_config)?;
        let fetched = match &access.location {
            Location::File(_) => Ok(Vec::new()),
            Location::Url(url) => {
                let fetched = tokio::time::timeout(FETCH_TIMEOUT, access.fetch(&http, url)).await;
                fetched.unwrap_or_else(|_| {
                    Err(format!(
                        "{} gave no document within {FETCH_TIMEOUT:?}",
                        http::shown(url)
                    ))
                })
            }
        };
        let secrets = access.secrets.clone();
        let fetched =
            fetched.map_err(|problem| Error::new(ErrorKind::Unreachable, secrets.hide(problem)))?;

        let config = Arc::clone(&self.config);
        let load = move || {
            let document = match &access.location {
                Location::Url(url) => Document::parse(&fetched, &http::shown(url)),
                Location::File(path) => {
                    let bytes =
                        File::open(path).and_then(|file| text::read_limited(file, MAX_SIZE as u64));
                    let title = path.display().to_string();
                    Document::parse(
                        &bytes.map_err(|error| format!("cannot read {title}: {error}"))?,
                        &title,
                    )
                }
            };
            tools::load(&document?, &config, access, http)
        };
        Ok(spawn_blocking(load)
            .await?
            .map_err(|problem| Error::invalid_config(secrets.hide(problem)))?)
    }
}

#[async_trait]
impl ToolSource for OpenApiSource {
    fn id(&self) -> &SourceId {
        &self.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        if self.config.is_off {
            return Ok(Vec::new());
        }
        let loaded = self.loaded.get_or_try_init(|| self.load()).await;
        *self.failure.lock() = loaded.as_ref().err().map(ToString::to_string);
        Ok(loaded?.tools.clone())
    }

    fn report(&self) -> Report {
        let status = match self.failure.lock().clone() {
            _ if self.config.is_off => Status::Disabled,
            Some(failure) => Status::Failed(failure),
            None if self.loaded.initialized() => Status::Ready,
            None => Status::Connecting,
        };
        let report = Report::new(self.id.clone(), status);
        let Some(Loaded {
            notices, server, ..
        }) = self.loaded.get()
        else {
            return report;
        };
        server
            .iter()
            .fold(report, |report, server| report.with_detail("url", server))
            .with_notices(notices.iter().cloned())
    }
}

impl fmt::Debug for OpenApiSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenApiSource").field(&self.id).finish()
    }
}
