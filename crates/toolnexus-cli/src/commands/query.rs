//! Runs the commands that need only a toolkit, in this process or in a shared gateway.

use toolnexus::mcp::Needed;
use toolnexus::{Preset, Toolkit};

use super::{Outcome, call, describe, library, search, status, tools};
use crate::args::Query;
use crate::arguments::Given;
use crate::console::Console;

/// Reads the files and the stdin that the arguments name. This comes before any server starts, so
/// that a typo is reported without a wait.
pub(super) fn read_inputs(query: &mut Query) -> anyhow::Result<()> {
    if let Query::Call {
        arguments, given, ..
    }
    | Query::Prompts {
        arguments, given, ..
    } = query
    {
        *given = Given::read(&std::mem::take(arguments))?;
    }
    Ok(())
}

/// Returns the servers that must be started for a command.
pub(super) fn needed(query: &Query, preset: Preset) -> Needed {
    match query {
        // There, a tool may search or call any other.
        Query::Call { .. } if matches!(preset, Preset::Discover | Preset::Code) => Needed::All,
        Query::Call { name, .. }
        | Query::Describe { name, .. }
        | Query::Prompts {
            name: Some(name), ..
        } => Needed::Name(name.clone()),
        Query::Tools {
            source: Some(source),
            action: None,
            ..
        }
        | Query::Status {
            source: Some(source),
            ..
        } => Needed::Source(source.clone()),
        _ => Needed::All,
    }
}

pub(crate) async fn run(
    toolkit: &Toolkit,
    console: &Console,
    query: Query,
) -> anyhow::Result<Outcome> {
    let outcome = match query {
        Query::Tools {
            action: Some(_),
            source: Some(source),
            ..
        } => {
            anyhow::bail!("`{source}` cannot stand before a subcommand of `tools`")
        }
        Query::Tools {
            action: Some(action),
            ..
        } => tools::switch(toolkit, console, action).await,
        Query::Tools { source, format, .. } => {
            tools::run(toolkit, console, source.as_deref(), &format).await
        }
        Query::Search { query, limit, json } => {
            search::run(toolkit, console, &query.join(" "), limit, json).await
        }
        Query::Describe { name, json } => describe::run(toolkit, console, &name, json).await,
        Query::Call {
            name, given, form, ..
        } => call::run(toolkit, console, &name, given, &form).await,
        Query::Resources { uri, form } => library::resources(toolkit, console, uri, &form).await,
        Query::Prompts {
            name, given, form, ..
        } => library::prompts(toolkit, console, name, given, &form).await,
        Query::Status { source, json, .. } => {
            status::run(toolkit, console, source.as_deref(), json).await
        }
    };
    console.clear();
    match console.stop.is_cancelled() {
        true => Ok(Outcome::Interrupted),
        false => outcome,
    }
}
