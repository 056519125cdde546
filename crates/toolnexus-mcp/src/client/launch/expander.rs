use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolnexus_io::secrets::Secrets;
use toolnexus_io::variables::Variables;
use toolnexus_io::{home, text};

use crate::config::{Entry, Problem};

const MAX_ENV_FILE: u64 = 1 << 20;

/// Expands the fields of one entry, and collects the secrets that go into them.
pub(super) struct Expander {
    variables: Variables,
    pub(super) secrets: Secrets,
}

impl Expander {
    pub(super) fn new(variables: &Variables, given: &BTreeMap<String, String>) -> Self {
        let mut variables = variables.clone();
        variables.given.clone_from(given);
        let secrets = Secrets::default();
        Self { variables, secrets }
    }

    /// The folder of the config.
    pub(super) fn folder(&self) -> &Path {
        &self.variables.folder
    }

    pub(super) fn text(&mut self, field: &str, text: &str) -> Result<String, Problem> {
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
    pub(super) fn path(&mut self, field: &str, path: &str) -> Result<PathBuf, Problem> {
        let path = home::expand(self.text(field, path)?);
        Ok(self.folder().join(path).components().collect())
    }

    /// Expands every string inside a value.
    pub(super) fn value(&mut self, field: &str, value: &mut Value) -> Result<(), Problem> {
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

    pub(super) fn variable(&mut self, name: &str) -> Option<String> {
        self.variables.env(name, &mut self.secrets)
    }

    /// The entry's own variables: its `envFile`, then its `env`. Its other fields can use them.
    pub(super) fn environment(
        &mut self,
        entry: &Entry,
    ) -> Result<BTreeMap<String, String>, Problem> {
        let mut env = BTreeMap::new();
        if let Some(file) = &entry.env_file {
            env = read_env_file(&self.path("envFile", file)?)?;
            env.iter()
                .for_each(|(name, value)| self.secrets.add(name, value));
            self.variables.given.extend(env.clone());
        }
        for (name, value) in &entry.env {
            let value = self.text(&format!("env.{name}"), value)?;
            self.secrets.note(name, &value);
            env.insert(name.clone(), value);
        }
        self.variables.given.extend(env.clone());
        Ok(env)
    }
}

fn read_env_file(path: &Path) -> Result<BTreeMap<String, String>, Problem> {
    let file = path.display();
    let text = text::read_exact(path, MAX_ENV_FILE)
        .map_err(|error| format!("cannot read the `envFile` {file}: {error}"))?;
    let pairs: Result<_, _> = dotenvy::from_read_iter(text.as_bytes()).collect();
    // The parser's own message quotes the line, secret and all.
    pairs.map_err(|error| {
        let at = match error {
            dotenvy::Error::LineParse(rest, _) => text.find(rest.trim_end()),
            _ => None,
        };
        let line = text[..at.unwrap_or_default()].matches('\n').count() + 1;
        format!("{file}:{line}: expected NAME=value, with quotes around a value that has spaces")
    })
}
