use std::collections::BTreeMap;

use toolnexus_io::expander::Expander;
use toolnexus_io::template::Place;

use crate::config::{Entry, Problem};

/// The entry's own variables: its `envFile`, then its `env`. Its other fields can use them.
pub(super) fn read(
    entry: &Entry,
    expander: &mut Expander,
) -> Result<BTreeMap<String, String>, Problem> {
    let mut env = match &entry.env_file {
        Some(file) => expander.env_file(file)?,
        None => BTreeMap::new(),
    };
    let mut templates = Vec::new();
    for (name, value) in &entry.env {
        let field = format!("env.{name}");
        let template = expander.template(&field, value)?;
        let value = expander.fill(Place::Text, &field, &template)?;
        expander.secrets.note(name, &value);
        env.insert(name.clone(), value);
        templates.push((name, template));
    }
    for (name, template) in templates {
        expander.define_template(name, template);
    }
    Ok(env)
}
