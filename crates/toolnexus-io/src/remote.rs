//! The settings that sources behind HTTP have in common: an A2A agent, and an OpenAPI document.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use url::{Position, Url};

use crate::expander::Expander;
use crate::fields::{Fields, Problem};
use crate::http::{self, HttpOptions};
use crate::variables::Variables;

/// Where such a source is, and how to reach it. Its variables are not expanded yet.
#[derive(Clone)]
#[non_exhaustive]
pub struct RemoteConfig {
    /// The name that the user gave it.
    pub name: Option<String>,
    /// The URL or the path of the agent's card or of the OpenAPI document.
    pub location: String,
    /// The headers of each call.
    pub headers: Vec<(String, String)>,
    /// The timeout of each call.
    pub timeout: Duration,
    /// The user's own client and credentials.
    pub http: HttpOptions,
    /// Whether its entry switches it off.
    pub is_off: bool,
    /// What is wrong with the entry that it was read from.
    pub problem: Option<Problem>,
    variables: Arc<Variables>,
}

/// How the entries of one kind of source are written.
#[derive(Debug)]
pub struct EntryForm {
    /// The keys that may hold the location.
    pub location_keys: &'static [&'static str],
    /// The error message for an entry that has none of those keys.
    pub no_location: &'static str,
    /// The error message for an entry that is neither an object nor text.
    pub not_an_entry: &'static str,
    /// All the keys that an entry may have, if any other is to be refused.
    pub known_keys: Option<&'static [&'static str]>,
}

impl RemoteConfig {
    /// A source at this location, with no name and no headers.
    pub fn new(location: String, timeout: Duration) -> Self {
        Self {
            name: None,
            location,
            headers: Vec::new(),
            timeout,
            http: HttpOptions::default(),
            is_off: false,
            problem: None,
            variables: Arc::default(),
        }
    }

    /// Reads the common fields of a config entry, and returns the entry's fields so that the caller
    /// can read the others. It returns `None` for an entry that is only a location.
    pub fn read<'a>(
        &mut self,
        (name, entry): (&str, &'a Value),
        variables: &Arc<Variables>,
        form: &EntryForm,
    ) -> Result<Option<Fields<'a>>, Problem> {
        (self.name, self.variables) = (Some(name.to_owned()), Arc::clone(variables));
        if let Some(location) = entry.as_str() {
            location.clone_into(&mut self.location);
            return Ok(None);
        }
        let fields = Fields(entry.as_object().ok_or(form.not_an_entry)?);
        self.is_off = fields.is_off()?;
        form.known_keys.map_or(Ok(()), |keys| fields.only(keys))?;
        self.location = fields.text(form.location_keys)?.ok_or(form.no_location)?;
        self.headers = fields.pairs(&["headers"])?;
        self.timeout = fields.millis(&["timeout"])?.unwrap_or(self.timeout);
        Ok(Some(fields))
    }

    /// Returns the host and the path of the location, if it is a URL. They serve as the name of a
    /// source that was given none.
    pub fn host_and_path(&self) -> Option<String> {
        let place = |url: Url| url[Position::BeforeHost..Position::AfterPath].to_owned();
        http::parse_url(&self.location).map(place)
    }

    /// Returns an expander for this source's variables, or the problem with its entry.
    pub fn expander(&self) -> Result<Expander, Problem> {
        match &self.problem {
            Some(problem) => Err(problem.clone()),
            None => Ok(Expander::new(&self.variables)),
        }
    }
}

/// The location and the headers may hold secrets, so only the name is shown.
impl fmt::Debug for RemoteConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteConfig").field(&self.name).finish()
    }
}
