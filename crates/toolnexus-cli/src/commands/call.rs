use anyhow::{Context as _, bail};
use serde_json::Value;
use toolnexus::name::sanitize;
use toolnexus::{Context, Progress, Report, Toolkit};
use toolnexus_io::{document, text};

use super::Outcome;
use crate::load::{self, Spinner};
use crate::{ask, output};

const MAX_STDIN: u64 = 256 << 20;

/// It comes before any server starts, so a slip costs no wait.
pub(super) fn read_arguments(given: &str) -> anyhow::Result<Value> {
    let bytes = match given {
        "-" => {
            text::read_limited(std::io::stdin(), MAX_STDIN).context("cannot read the arguments")?
        }
        _ => given.into(),
    };
    let decoded = text::decode(&bytes);
    if let Some(line) = decoded.invalid_line {
        bail!("line {line} of the arguments is not UTF-8");
    }
    match document::parse_json(&decoded.text) {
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
    // A name with a server's prefix need not wait for the others. Any other could be anybody's.
    let is_its_server = |source: &Report| {
        source.id().kind() == "mcp"
            && name.starts_with(&sanitize(&format!("{}_", source.id().name())))
    };
    let has_server = toolkit.report().sources().iter().any(is_its_server);
    load::wait(toolkit, |source| !has_server || is_its_server(source)).await;
    load::warn(&toolkit.report());

    let spinner = Spinner::new();
    let (shown, hidden) = (spinner.clone(), spinner.clone());
    let mut cx = Context::new().with_progress(move |progress| shown.show(&describe(&progress)));
    if crate::is_interactive() {
        cx = cx.with_wait_for(move |request| {
            hidden.clear();
            ask::at_terminal(request)
        });
    }
    let result = toolkit.execute_with(name, arguments, cx).await;
    spinner.clear();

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

fn describe(progress: &Progress) -> String {
    match (progress.message(), progress.total()) {
        (Some(message), _) => message
            .trim_end()
            .lines()
            .last()
            .unwrap_or_default()
            .to_owned(),
        (None, Some(total)) => format!("{} of {total}", progress.done()),
        (None, None) => progress.done().to_string(),
    }
}
