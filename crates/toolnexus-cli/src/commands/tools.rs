use std::sync::Arc;

use toolnexus::llm::ToolSchemas;
use toolnexus::{Tool, Toolkit};

use super::Outcome;
use crate::args::Format;
use crate::{load, output};

pub(super) async fn run(toolkit: &Toolkit, format: Format) -> anyhow::Result<Outcome> {
    load::wait(toolkit, |_| true).await;
    load::warn(&toolkit.report());
    let tools = toolkit.tools();
    match format {
        Format::Table if tools.is_empty() => {
            output::note("There are no tools. Add some with --config FILE or --skills DIR.")
        }
        Format::Table => output::table(
            Some(["NAME", "SOURCE", "DESCRIPTION"]),
            tools.iter().map(row),
        )?,
        Format::Json => output::json(&tools.iter().map(|tool| tool.spec()).collect::<Vec<_>>())?,
        Format::Provider(style) => output::json(&ToolSchemas::new(style, &tools)?.tools())?,
    }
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
