use std::collections::BTreeMap;
use std::path::Path;

use toolnexus_io::expander::Expander;
use toolnexus_io::text;

use crate::config::{Entry, Problem};

const MAX_ENV_FILE: u64 = 1 << 20;

/// The entry's own variables: its `envFile`, then its `env`. Its other fields can use them.
pub(super) fn read(
    entry: &Entry,
    expander: &mut Expander,
) -> Result<BTreeMap<String, String>, Problem> {
    let mut env = BTreeMap::new();
    if let Some(file) = &entry.env_file {
        env = read_env_file(&expander.path("envFile", file)?)?;
        env.iter()
            .for_each(|(name, value)| expander.secrets.add(name, value));
        expander.define(&env);
    }
    for (name, value) in &entry.env {
        let value = expander.text(&format!("env.{name}"), value)?;
        expander.secrets.note(name, &value);
        env.insert(name.clone(), value);
    }
    expander.define(&env);
    Ok(env)
}

fn read_env_file(path: &Path) -> Result<BTreeMap<String, String>, Problem> {
    let file = path.display();
    let text = text::read_exact(path, MAX_ENV_FILE)
        .map_err(|error| format!("cannot read the `envFile` {file}: {error}"))?;
    let pairs: Result<_, _> = dotenvy::from_read_iter(text.as_bytes()).collect();
    // The parser's own message quotes the line, which may hold a secret, so only the line number is
    // reported.
    pairs.map_err(|error| {
        let at = match error {
            dotenvy::Error::LineParse(rest, _) => text.find(rest.trim_end()),
            _ => None,
        };
        let line = text[..at.unwrap_or_default()].matches('\n').count() + 1;
        format!("{file}:{line}: expected NAME=value, with quotes around a value that has spaces")
    })
}
