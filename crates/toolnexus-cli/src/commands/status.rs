use anyhow::Context as _;
use toolnexus::{Report, Status, Toolkit};

use super::Outcome;
use crate::console::Console;
use crate::output::printable;
use crate::{load, shared};

pub(super) async fn run(
    toolkit: &Toolkit,
    console: &Console,
    source: Option<&str>,
    json: bool,
) -> anyhow::Result<Outcome> {
    let id = source
        .map(|source| find(&toolkit.report(), source).map(|found| found.id().clone()))
        .transpose()?;
    load::wait(toolkit, console, |source| {
        id.as_ref().is_none_or(|id| source.id() == id)
    })
    .await;

    let gateways = shared::running().await;
    let all = match gateways.is_empty() {
        true => toolkit.report(),
        false => toolkit.report().with_detail("shared", gateways.join("\n")),
    };
    let one = id.and_then(|id| all.source(id.as_str()));
    show(console, &all, one, &gateways, json)
}

/// Prints the table of `all` sources, or the facts of `one`.
pub(super) fn show(
    console: &Console,
    all: &Report,
    one: Option<&Report>,
    gateways: &[String],
    json: bool,
) -> anyhow::Result<Outcome> {
    let report = one.unwrap_or(all);
    match one {
        _ if json => console.json(report)?,
        Some(_) => console.table(None, facts(report))?,
        None => {
            console.table(
                Some(["SOURCE", "STATUS", "TOOLS", "NOTE"]),
                all.sources().iter().map(row),
            )?;
            for gateway in gateways {
                console.result(&printable(&format!("Shared gateway: {gateway}")))?;
            }
            all.notices()
                .iter()
                .for_each(|notice| console.note(format_args!("warning: {notice}")));
        }
    }
    let has_failed = report
        .sources()
        .iter()
        .chain([report])
        .any(|source| source.status().cause().is_some());
    Ok(if has_failed {
        Outcome::Failed
    } else {
        Outcome::Done
    })
}

pub(super) fn find<'a>(all: &'a Report, wanted: &str) -> anyhow::Result<&'a Report> {
    let by_name = || {
        all.sources()
            .iter()
            .find(|source| source.id().name() == wanted)
    };
    all.source(wanted).or_else(by_name).with_context(|| {
        let names = all.sources().iter().map(|source| source.id().name());
        super::unknown("source", wanted, &names.collect::<Vec<_>>())
    })
}

fn row(source: &Report) -> [String; 4] {
    let note = match (cause(source), source.notices()) {
        (Some(cause), _) => cause.lines().next().unwrap_or_default().to_owned(),
        (None, []) => String::new(),
        (None, [notice]) => notice.to_string(),
        (None, notices) => format!(
            "{} notices; see `toolnexus status {}`",
            notices.len(),
            source.id().name()
        ),
    };
    let tools = source.tool_count().unwrap_or_default();
    [
        source.id().to_string(),
        source.status().to_string(),
        tools.to_string(),
        note,
    ]
}

fn facts(source: &Report) -> Vec<[String; 2]> {
    let mut facts = vec![
        ("source", source.id().to_string()),
        ("status", source.status().to_string()),
        ("tools", source.tool_count().unwrap_or_default().to_string()),
    ];
    facts.extend(
        source
            .details()
            .map(|(label, value)| (label, value.to_owned())),
    );
    facts.extend(cause(source).map(|cause| ("cause", cause)));
    facts.extend(
        source
            .notices()
            .iter()
            .map(|notice| ("notice", notice.to_string())),
    );
    facts
        .into_iter()
        .map(|(label, value)| [label.to_owned(), value])
        .collect()
}

fn cause(source: &Report) -> Option<String> {
    match source.status() {
        Status::NeedsSignIn => Some(format!("run `toolnexus login {}`", source.id().name())),
        status => status.cause().map(str::to_owned),
    }
}
