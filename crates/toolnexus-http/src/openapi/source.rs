use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use toolnexus_core::{
    Error, ErrorKind, LoadPolicy, Report, SourceId, Status, Tool, ToolSource, async_trait,
};
use toolnexus_io::fields::Problem;
use toolnexus_io::http::{self, Http};
use toolnexus_io::loader::Loader;
use toolnexus_io::{stamp, text};

use super::access::{Access, Location};
use super::config::OpenApiConfig;
use super::document::{Document, MAX_SIZE};
use super::tools::{self, Loaded};

const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// One OpenAPI document, as the source `http:<name>`. Each operation is a tool.
///
/// It reads the document on first use, and tries again on the next use if that fails. After that it
/// reads it again only on [`reload_tools`](ToolSource::reload_tools), and keeps its tools if that
/// fails. An operation that it cannot express is in the [report](ToolSource::report), and the rest
/// load.
///
/// ```no_run
/// use serde_json::json;
/// use toolnexus_core::ToolSourceExt;
/// use toolnexus_http::OpenApiSource;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let pets = OpenApiSource::new("petstore.yaml");
/// let pet = pets.execute("getPetById", json!({"petId": 7})).await?;
/// println!("{}", pet.output());
/// # Ok(()) }
/// ```
pub struct OpenApiSource {
    id: SourceId,
    config: Arc<OpenApiConfig>,
    loader: Loader<Loaded>,
    /// The document's file, and its stamp from just before it was last read.
    file: Mutex<Option<(PathBuf, u64)>>,
}

impl OpenApiSource {
    /// Creates a source from a path, a URL or an [`OpenApiConfig`]. The document is not read until
    /// the source is first used.
    pub fn new(config: impl Into<OpenApiConfig>) -> Self {
        let config = Arc::new(config.into());
        Self {
            id: config.id(),
            config,
            loader: Loader::default(),
            file: Mutex::default(),
        }
    }

    async fn load(&self) -> Result<Loaded, Error> {
        let config = Arc::clone(&self.config);
        let access = blocking(move || Access::new(&config)).await?;
        let access = access.map_err(Error::invalid_config)?;
        let secrets = access.secrets.clone();
        let fetched = match &access.location {
            Location::File(path) => {
                let path = path.clone();
                let stamped = blocking(move || (path.clone(), stamp::of([path]))).await?;
                *self.file.lock() = Some(stamped);
                Vec::new()
            }
            Location::Url(url) => {
                let fetched = tokio::time::timeout(FETCH_TIMEOUT, access.fetch(url)).await;
                let too_slow = |_| {
                    let url = http::shown(url);
                    Err(format!("{url} gave no document within {FETCH_TIMEOUT:?}"))
                };
                let unreachable =
                    |problem| Error::new(ErrorKind::Unreachable, secrets.hide(problem));
                fetched.unwrap_or_else(too_slow).map_err(unreachable)?
            }
        };

        let config = Arc::clone(&self.config);
        let loaded = blocking(move || {
            let document = parse(&access.location, &fetched)?;
            tools::load(&document, &config, access, Http::new(&config.remote.http))
        });
        let invalid = |problem| Error::invalid_config(secrets.hide(problem));
        loaded.await?.map_err(invalid)
    }
}

/// Parses what was fetched from a URL, or reads the file. It blocks.
fn parse(location: &Location, fetched: &[u8]) -> Result<Document, Problem> {
    match location {
        Location::Url(url) => Document::parse(fetched, &http::shown(url)),
        Location::File(path) => {
            let title = path.display().to_string();
            let bytes = File::open(path).and_then(|file| text::read_limited(file, MAX_SIZE as u64));
            let bytes = bytes.map_err(|error| format!("cannot read {title}: {error}"))?;
            Document::parse(&bytes, &title)
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    Ok(spawn_blocking(work).await.map_err(anyhow::Error::from)?)
}

#[async_trait]
impl ToolSource for OpenApiSource {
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
        // Fetching the document has a limit of its own.
        LoadPolicy::new().with_timeout(None)
    }

    async fn reload_tools(&self) -> Result<(), Error> {
        if self.config.remote.is_off {
            return Ok(());
        }
        self.loader.reload(self.load()).await
    }

    /// Only a file is watched. A URL is fetched again only when that is asked for.
    async fn tools_outdated(&self) -> bool {
        let Some((path, read)) = self.file.lock().clone() else {
            return false;
        };
        let now = blocking(move || stamp::of([path])).await;
        now.is_ok_and(|now| now != read)
    }

    fn report(&self) -> Report {
        let status = match self.config.remote.is_off {
            true => Status::Disabled,
            false => self.loader.status(),
        };
        let report = Report::new(self.id.clone(), status);
        let Some(loaded) = self.loader.get() else {
            return report;
        };
        let with_url = |report: Report, server| report.with_detail("url", server);
        let report = loaded.server.iter().fold(report, with_url);
        report.with_notices(loaded.notices.iter().cloned())
    }
}

impl fmt::Debug for OpenApiSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenApiSource").field(&self.id).finish()
    }
}
