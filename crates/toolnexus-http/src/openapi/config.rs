use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolnexus_core::{SourceId, ToolFilter};
use toolnexus_io::fields::{Fields, Problem};
use toolnexus_io::http;
use toolnexus_io::variables::Variables;
use url::{Position, Url};

use super::operation::Operation;
use crate::tool::{DEFAULT_MAX_RESPONSE, DEFAULT_TIMEOUT};

/// Where an OpenAPI document is, which of its operations to take, and how to sign in.
///
/// The place, the base URL, the headers and the credentials may hold variables, such as `${TOKEN}`.
#[derive(Clone)]
#[must_use]
pub struct OpenApiConfig {
    name: Option<String>,
    prefix: Option<String>,
    pub(super) document: String,
    pub(super) base_url: Option<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) auth: Vec<Auth>,
    tags: Vec<String>,
    methods: Vec<String>,
    pub(super) filter: ToolFilter,
    pub(super) timeout: Duration,
    pub(super) max_response: usize,
    pub(super) is_off: bool,
    /// What is wrong with the entry that it was read from.
    pub(super) problem: Option<Problem>,
    pub(super) variables: Arc<Variables>,
}

#[derive(Clone)]
pub(super) enum Auth {
    Bearer(String),
    Basic(String, String),
    /// The name of a security scheme, if one is given, and the key.
    Key(Option<String>, String),
}

impl OpenApiConfig {
    /// The document in a file, or at a URL. It may be JSON or YAML, and OpenAPI 3.0 or 3.1.
    pub fn new(document: impl AsRef<Path>) -> Self {
        Self {
            name: None,
            prefix: None,
            document: document.as_ref().to_string_lossy().into_owned(),
            base_url: None,
            headers: Vec::new(),
            auth: Vec::new(),
            tags: Vec::new(),
            methods: Vec::new(),
            filter: ToolFilter::default(),
            timeout: DEFAULT_TIMEOUT,
            max_response: DEFAULT_MAX_RESPONSE,
            is_off: false,
            problem: None,
            variables: Arc::default(),
        }
    }

    /// Makes the source `http:<name>`, and each tool `<name>_<operation>`. With no name, the source
    /// is called after the file or the URL, and tools have no prefix.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the tools' prefix, in place of the name. An empty one leaves it out.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = Some(prefix.into());
        self
    }

    /// Sends every call here, whatever servers the document names.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = Some(url.into());
        self
    }

    /// Adds a header to every call. A parameter of its name is no longer an argument.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Signs in with a bearer token.
    pub fn bearer(mut self, token: impl Into<String>) -> Self {
        self.auth.push(Auth::Bearer(token.into()));
        self
    }

    /// Signs in with a user and a password.
    pub fn basic(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.auth.push(Auth::Basic(user.into(), password.into()));
        self
    }

    /// Signs in with a key, which goes where the document's one `apiKey` scheme says.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.auth.push(Auth::Key(None, key.into()));
        self
    }

    /// [`key`](Self::key), for a document that has several such schemes.
    pub fn key_for(mut self, scheme: impl Into<String>, key: impl Into<String>) -> Self {
        self.auth.push(Auth::Key(Some(scheme.into()), key.into()));
        self
    }

    /// Takes only the operations that have one of these tags.
    pub fn tags(mut self, tags: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tags.extend(tags.into_iter().map(Into::into));
        self
    }

    /// Takes only the operations that have one of these methods.
    pub fn methods(mut self, methods: impl IntoIterator<Item: Into<String>>) -> Self {
        self.methods.extend(methods.into_iter().map(Into::into));
        self
    }

    /// Takes only the operations whose name, with or without the prefix, this keeps.
    pub fn filter(mut self, filter: ToolFilter) -> Self {
        self.filter = filter;
        self
    }

    /// Sets how long a call may take. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets the size in bytes past which a response is cut. The default is 8 MiB.
    pub fn max_response_size(mut self, bytes: usize) -> Self {
        self.max_response = bytes;
        self
    }

    /// An entry under `openapi` in a config. A bad one fails its own source.
    #[doc(hidden)]
    pub fn from_entry(name: &str, entry: &Value, variables: &Arc<Variables>) -> Self {
        let mut config = Self::new("").name(name);
        config.variables = Arc::clone(variables);
        config.problem = config.read(entry).err();
        config
    }

    fn read(&mut self, entry: &Value) -> Result<(), Problem> {
        if let Some(document) = entry.as_str() {
            document.clone_into(&mut self.document);
            return Ok(());
        }
        let fields = Fields(
            entry
                .as_object()
                .ok_or("the entry must be an object, a path or a URL")?,
        );
        self.is_off = fields.is_off()?;
        // A filter or a key that is misspelled must not be dropped in silence.
        fields.only(&[
            "spec",
            "url",
            "file",
            "baseUrl",
            "prefix",
            "headers",
            "auth",
            "tags",
            "methods",
            "include",
            "exclude",
            "timeout",
            "maxResponseSize",
            "enabled",
            "disabled",
            "description",
        ])?;
        self.document = fields
            .text(&["spec", "url", "file"])?
            .ok_or("it needs a `spec`: the path or the URL of the document")?;
        self.base_url = fields.text(&["baseUrl"])?;
        self.prefix = fields.text(&["prefix"])?;
        self.headers = fields.pairs(&["headers"])?;
        if let Some(auth) = fields.object(&["auth"])? {
            self.auth = read_auth(auth).map_err(|problem| format!("in `auth`, {problem}"))?;
        }
        self.tags = fields.list(&["tags"])?.unwrap_or_default();
        self.methods = fields.list(&["methods"])?.unwrap_or_default();
        let (include, exclude) = (fields.list(&["include"])?, fields.list(&["exclude"])?);
        let filter = include
            .into_iter()
            .try_fold(ToolFilter::default(), ToolFilter::include);
        self.filter = filter
            .and_then(|filter| filter.exclude(exclude.unwrap_or_default()))
            .map_err(|error| error.to_string())?;
        self.timeout = fields.millis(&["timeout"])?.unwrap_or(self.timeout);
        let size = fields.get(&["maxResponseSize"], "a number of bytes", |size| {
            size.as_u64()?.try_into().ok()
        })?;
        self.max_response = size.unwrap_or(self.max_response);
        Ok(())
    }

    pub(super) fn id(&self) -> SourceId {
        let place = |url: Url| url[Position::BeforeHost..Position::AfterPath].to_owned();
        let stem = || {
            Path::new(&self.document)
                .file_stem()
                .unwrap_or_default()
                .display()
                .to_string()
        };
        let name = self
            .name
            .clone()
            .or_else(|| http::parse_url(&self.document).map(place));
        SourceId::new(format!("http:{}", name.unwrap_or_else(stem)))
    }

    pub(super) fn prefixed(&self, name: &str) -> String {
        match self.prefix.as_deref().or(self.name.as_deref()) {
            None | Some("") => name.to_owned(),
            Some(prefix) => format!("{prefix}_{name}"),
        }
    }

    /// Whether its method and its tags are wanted.
    pub(super) fn takes(&self, operation: &Operation<'_>) -> bool {
        (self.methods.is_empty() || self.methods.iter().any(|it| operation.has_method(it)))
            && (self.tags.is_empty() || self.tags.iter().any(|it| operation.has_tag(it)))
    }

    /// The methods and tags that none of these has.
    pub(super) fn unmatched(&self, all: &[Operation<'_>]) -> impl Iterator<Item = &String> {
        let methods = self
            .methods
            .iter()
            .filter(|it| !all.iter().any(|one| one.has_method(it)));
        methods.chain(
            self.tags
                .iter()
                .filter(|it| !all.iter().any(|one| one.has_tag(it))),
        )
    }
}

fn read_auth(fields: Fields<'_>) -> Result<Vec<Auth>, Problem> {
    fields.only(&["bearer", "username", "password", "key", "keys"])?;
    let mut auth = Vec::from_iter(fields.text(&["bearer"])?.map(Auth::Bearer));
    match (fields.text(&["username"])?, fields.text(&["password"])?) {
        (None, None) => {}
        (user, password) => auth.push(Auth::Basic(
            user.unwrap_or_default(),
            password.unwrap_or_default(),
        )),
    }
    auth.extend(fields.text(&["key"])?.map(|key| Auth::Key(None, key)));
    auth.extend(
        fields
            .pairs(&["keys"])?
            .into_iter()
            .map(|(scheme, key)| Auth::Key(Some(scheme), key)),
    );
    Ok(auth)
}

macro_rules! from_place {
    ($($type:ty),*) => {$(
        impl From<$type> for OpenApiConfig {
            fn from(document: $type) -> Self {
                Self::new(document)
            }
        }
    )*};
}

from_place!(&str, String, &String, &Path, PathBuf, &PathBuf);

/// Most of it may hold secrets.
impl fmt::Debug for OpenApiConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenApiConfig").field(&self.id()).finish()
    }
}
