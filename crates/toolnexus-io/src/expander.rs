//! The fields of one entry, with their variables replaced. All of it may block on a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::fields::Problem;
use crate::home;
use crate::secrets::Secrets;
use crate::variables::Variables;

/// Expands the fields of one entry, and collects the secrets that go into them.
#[derive(Debug)]
pub struct Expander {
    variables: Variables,
    /// Those so far.
    pub secrets: Secrets,
}

impl Expander {
    /// One that has seen no secret yet.
    pub fn new(variables: &Variables) -> Self {
        Self {
            variables: variables.clone(),
            secrets: Secrets::default(),
        }
    }

    /// Gives variables their values, ahead of the process's environment.
    pub fn define(&mut self, given: &BTreeMap<String, String>) {
        self.variables.given.extend(given.clone());
    }

    /// The folder of the config.
    pub fn folder(&self) -> &Path {
        &self.variables.folder
    }

    /// Any text. `field` is what an error calls it.
    pub fn text(&mut self, field: &str, text: &str) -> Result<String, Problem> {
        let expanded = self.variables.expand(text, &mut self.secrets);
        let expanded = expanded.map_err(|problem| format!("in `{field}`, {problem}"))?;
        // Databases are named by a URL with the password in it.
        let authority = expanded
            .split_once("://")
            .and_then(|(_, rest)| rest.split('/').next());
        if let Some((_, password)) =
            authority.and_then(|authority| authority.rsplit_once('@')?.0.split_once(':'))
        {
            self.secrets.add("password", password);
        }
        Ok(expanded)
    }

    /// A path that may start with `~` or be relative to the config.
    pub fn path(&mut self, field: &str, path: &str) -> Result<PathBuf, Problem> {
        let path = home::expand(self.text(field, path)?);
        Ok(self.folder().join(path).components().collect())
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

    /// The value of one variable.
    pub fn variable(&mut self, name: &str) -> Option<String> {
        self.variables.env(name, &mut self.secrets)
    }
}

#[cfg(feature = "http")]
impl Expander {
    /// A URL of HTTP.
    pub fn url(&mut self, field: &str, text: &str) -> Result<url::Url, Problem> {
        let url = crate::http::parse_url(&self.text(field, text)?);
        let url = url.ok_or_else(|| {
            format!("`{field}` must be a URL that starts with http:// or https://")
        })?;
        url.query_pairs()
            .for_each(|(name, value)| self.secrets.note(&name, &value));
        Ok(url)
    }

    /// Headers. The last of a name counts.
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
