use anyhow::bail;
use serde_json::Value;
use toolnexus::name::sanitize;
use toolnexus::{CancellationToken, Context, Report, Toolkit};
use toolnexus_io::document;

use super::Outcome;
use crate::load::{self, Spinner};
use crate::{ask, input, output};

/// Parses the call's arguments. This runs before any server starts, so that a typo is reported
/// without a wait.
pub(super) fn read_arguments(given: &str) -> anyhow::Result<Value> {
    let text = match given {
        "-" => &input::stdin("the arguments")?,
        _ => given,
    };
    match document::parse_json(text) {
        Ok(arguments @ (Value::Object(_) | Value::Null)) => Ok(arguments),
        Ok(_) => bail!(r#"the arguments must be a JSON object, such as '{{"path": "README.md"}}'"#),
        Err(error) => bail!("the arguments are not JSON, at {error}"),
    }
}

pub(super) async fn run(
    toolkit: &Toolkit,
    name: &str,
    arguments: Value,
    json: bool,
) -> anyhow::Result<Outcome> {
    // If the name starts with an MCP server's prefix, wait only for that server. Any other name
    // could belong to any source, so wait for all of them.
    let is_its_server = |source: &Report| {
        source.id().kind() == "mcp"
            && name.starts_with(&sanitize(&format!("{}_", source.id().name())))
    };
    let has_server = toolkit.report().sources().iter().any(is_its_server);
    load::wait(toolkit, |source| !has_server || is_its_server(source)).await;
    load::warn(&toolkit.report());

    let spinner = Spinner::new();
    let (shown, hidden) = (spinner.clone(), spinner.clone());
    let stop = CancellationToken::new();
    let mut cx = Context::new()
        .with_cancellation(stop.clone())
        .with_progress(move |progress| shown.show(&output::progress(&progress)));
    if crate::is_interactive() {
        let stop = stop.clone();
        cx = cx.with_wait_for(move |request| {
            hidden.clear();
            ask::at_terminal(request, stop.clone())
        });
    }
    let result = toolkit.execute_with(name, arguments, cx).await;
    spinner.clear();

    if stop.is_cancelled() {
        return Ok(Outcome::Interrupted);
    }
    if let Some(tool) = toolkit.get(name)
        && let Some(fault) = tool.spec().schema_fault()
    {
        output::note(format_args!(
            "warning: the arguments were not checked, since the schema does not compile: {fault}"
        ));
    }
    let result = result?;
    if json {
        output::json(&result)?;
    } else {
        output::result(&result.output())?;
        let others = result
            .content()
            .iter()
            .filter(|part| part.as_text().is_none())
            .count();
        if others > 0 {
            output::note(format_args!(
                "note: parts that are not text: {others}. --json shows them."
            ));
        }
    }
    Ok(if result.is_error() {
        Outcome::Failed
    } else {
        Outcome::Done
    })
}
