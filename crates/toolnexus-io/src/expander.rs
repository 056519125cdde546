//! Expands the variables in the fields of a config entry. A variable may name a file, so expanding
//! can block.

use std::collections::BTreeMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolnexus_core::{Context, Notice, NoticeKind};

use crate::config::env_file;
use crate::fields::Problem;
use crate::secrets::Secrets;
use crate::template::{self, Place, Template};
use crate::variables::{NO_CALLER, Variables};
use crate::{home, text};

const MAX_ENV_FILE: u64 = 1 << 20;

/// Expands the fields of one entry, and collects the secrets that go into them.
#[derive(Debug)]
pub struct Expander {
    variables: Variables,
    caller: Option<Context>,
    /// The secrets that have been collected so far.
    pub secrets: Secrets,
    /// What did not stop the entry from expanding, and may still be a mistake.
    pub warnings: Vec<Notice>,
}

// Released programs may rely on these. The context is only read, so a panic cannot leave it half changed.
impl UnwindSafe for Expander {}
impl RefUnwindSafe for Expander {}

impl Expander {
    /// Creates an expander that has collected no secrets yet.
    pub fn new(variables: &Variables) -> Self {
        Self {
            variables: variables.clone(),
            caller: None,
            secrets: Secrets::default(),
            warnings: Vec::new(),
        }
    }

    /// Like [`new`](Self::new), and `${caller:NAME}` is a variable of `caller`.
    pub fn for_caller(variables: &Variables, caller: Context) -> Self {
        Self {
            caller: Some(caller),
            secrets: Secrets::of_caller(),
            ..Self::new(variables)
        }
    }

    /// Defines one variable. A caller's value in it is made safe anew for each place that uses it.
    pub fn define_template(&mut self, name: &str, value: Template) {
        self.variables.given.insert(name.to_owned(), value.0);
    }

    /// Defines variables, which take precedence over the process's environment.
    pub fn define(&mut self, given: &BTreeMap<String, String>) {
        self.variables.given.extend(given.clone());
    }

    /// Returns the folder of the config.
    pub fn folder(&self) -> &Path {
        &self.variables.folder
    }

    /// Expands the variables in `text`. `field` names the field in an error.
    pub fn text(&mut self, field: &str, text: &str) -> Result<String, Problem> {
        self.text_in(Place::Text, field, text)
    }

    /// Like [`text`](Self::text), for a place in which a caller's value must be made safe.
    pub fn text_in(&mut self, place: Place, field: &str, text: &str) -> Result<String, Problem> {
        let template = self.template(field, text)?;
        self.fill(place, field, &template)
    }

    /// Expands all the variables in `text` but the caller's.
    pub fn template(&mut self, field: &str, text: &str) -> Result<Template, Problem> {
        let template = self.variables.template(text, &mut self.secrets);
        template.map_err(|problem| format!("in `{field}`, {problem}"))
    }

    /// Puts the caller's values into a template.
    pub fn fill(&mut self, place: Place, field: &str, text: &Template) -> Result<String, Problem> {
        let expanded = match &self.caller {
            Some(caller) => text.fill(caller, place, Some(&mut self.secrets)),
            None => text.fixed().map(str::to_owned).ok_or(NO_CALLER.to_owned()),
        };
        let expanded = expanded.map_err(|problem| format!("in `{field}`, {problem}"))?;
        // The URL of a database often contains its password, which must be hidden too.
        let authority = expanded
            .split_once("://")
            .and_then(|(_, rest)| rest.split('/').next());
        if let Some((_, password)) =
            authority.and_then(|authority| authority.rsplit_once('@')?.0.split_once(':'))
        {
            self.secrets.add("password", password);
        }
        self.secrets.note_query(&expanded);
        Ok(expanded)
    }

    /// Expands a path, which may start with `~` or be relative to the config's folder.
    pub fn path(&mut self, field: &str, path: &str) -> Result<PathBuf, Problem> {
        let path = home::expand(self.text_in(Place::Path, field, path)?);
        Ok(self.folder().join(path).components().collect())
    }

    /// Reads the `envFile` at `path`. Its variables are defined, and their values are secrets.
    pub fn env_file(&mut self, path: &str) -> Result<BTreeMap<String, String>, Problem> {
        let path = self.path("envFile", path)?;
        let shown = path.display();
        let text = text::read_exact(&path, MAX_ENV_FILE)
            .map_err(|error| format!("cannot read the `envFile` {shown}: {error}"))?;
        let environment = |name: &str| std::env::var(name).ok();
        let file = env_file::parse(&text, &environment, &self.variables.given)
            .map_err(|error| format!("{shown}:{}: {}", error.line, error.message))?;
        // The name is not quoted, since it could be a part of a password.
        let unset = "a `${…}` is not set, and became empty; single quotes keep it as text";
        let warning = |line| Notice::new(NoticeKind::Warning, unset).at(&path, Some(line));
        self.warnings.extend(file.unset.into_iter().map(warning));
        for (name, value) in &file.values {
            if template::is_in(value) {
                let advice = "put that variable into the entry's `env`";
                return Err(format!("{shown}: `{name}` has `${{caller:…}}`; {advice}"));
            }
            self.secrets.add(name, value);
        }
        self.define(&file.values);
        Ok(file.values)
    }

    /// Expands every string inside a value.
    pub fn value(&mut self, field: &str, value: &mut Value) -> Result<(), Problem> {
        match value {
            Value::String(text) => self.text(field, text).map(|expanded| *text = expanded),
            Value::Array(items) => items
                .iter_mut()
                .try_for_each(|item| self.value(field, item)),
            Value::Object(map) => map
                .values_mut()
                .try_for_each(|item| self.value(field, item)),
            _ => Ok(()),
        }
    }

    /// Returns the value of one variable, and records it as a secret.
    pub fn variable(&mut self, name: &str) -> Option<String> {
        let value = Template(self.variables.env(name, &mut self.secrets)?);
        self.fill(Place::Text, name, &value).ok()
    }
}

#[cfg(feature = "http")]
impl Expander {
    /// Expands and parses an HTTP or HTTPS URL.
    pub fn url(&mut self, field: &str, text: &str) -> Result<url::Url, Problem> {
        let url = crate::http::parse_url(&self.text_in(Place::Url, field, text)?);
        let url = url.ok_or_else(|| {
            format!("`{field}` must be a URL that starts with http:// or https://")
        })?;
        url.query_pairs()
            .for_each(|(name, value)| self.secrets.note(&name, &value));
        Ok(url)
    }

    /// Expands and parses headers. If a name is repeated, the last value counts.
    pub fn headers(
        &mut self,
        pairs: &[(String, String)],
    ) -> Result<reqwest::header::HeaderMap, Problem> {
        let mut headers = reqwest::header::HeaderMap::new();
        for (name, value) in pairs {
            let value = self.text(&format!("headers.{name}"), value)?;
            self.secrets.note(name, &value);
            let (name, value) = crate::http::header(name, &value)?;
            headers
                .try_insert(name, value)
                .map_err(|_| "there are too many `headers`")?;
        }
        Ok(headers)
    }
}
