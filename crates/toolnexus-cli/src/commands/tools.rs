use std::sync::Arc;

use anyhow::ensure;
use toolnexus::llm::ToolSchemas;
use toolnexus::{Tool, Toolkit};

use super::Outcome;
use crate::args::{Format, Switch, ToolsAction};
use crate::{load, output};

pub(super) async fn run(toolkit: &Toolkit, format: Format) -> anyhow::Result<Outcome> {
    load::wait(toolkit, |_| true).await;
    load::warn(&toolkit.report());
    let tools = toolkit.tools();
    match format {
        Format::Table if tools.is_empty() => output::note(
            "No tool is loaded. Name a source, as with --config FILE, or see `toolnexus status` and `toolnexus tools states`.",
        ),
        Format::Table => output::table(
            Some(["NAME", "SOURCE", "DESCRIPTION"]),
            tools.iter().map(row),
        )?,
        Format::Json => output::json(&tools.iter().map(|tool| tool.spec()).collect::<Vec<_>>())?,
        Format::Provider(style) => output::json(&ToolSchemas::new(style, &tools)?.tools())?,
    }
    Ok(Outcome::Done)
}

pub(super) async fn switch(toolkit: &Toolkit, action: ToolsAction) -> anyhow::Result<Outcome> {
    load::wait(toolkit, |_| true).await;
    let (verb, Switch { id, scope }) = match action {
        ToolsAction::Enable(switch) => ("enable", switch),
        ToolsAction::Disable(switch) => ("disable", switch),
        ToolsAction::Reset(switch) => ("reset", switch),
        ToolsAction::States => {
            load::warn(&toolkit.report());
            output::result(&output::printable(&toolkit.command("").await?))?;
            return Ok(Outcome::Done);
        }
    };
    ensure!(!id.trim().is_empty(), "the id is empty");
    let has_file = load::scope_files().any(|(with_file, _)| with_file == scope);
    ensure!(
        has_file,
        "the {scope} scope has no file, and would end with this command; for a session, set TOOLNEXUS_SESSION to one"
    );
    output::result(&output::printable(
        &toolkit.command(&format!("{verb} {id} {scope}")).await?,
    ))?;
    Ok(Outcome::Done)
}

fn row(tool: &Arc<dyn Tool>) -> [String; 3] {
    let spec = tool.spec();
    let source = spec.origin().map(|origin| origin.source().to_string());
    [
        spec.name().to_owned(),
        source.unwrap_or_default(),
        output::summary(spec.description()),
    ]
}
