//! Sends every tool in a folder of `tools/list` results or OpenAPI documents to every scripted
//! provider, and prints the envelopes, which are then checked against the SDKs' types. It also
//! has `tsc` check their declarations.
#![expect(clippy::print_stdout, clippy::print_stderr, reason = "it is a command")]

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{bail, ensure};
use fixture_providers::{ScriptedProvider, Service, Turn};
use serde_json::{Value, json};
use toolnexus::http::OpenApiConfig;
use toolnexus::llm::{Style, ToolSchemas};
use toolnexus::{Approval, Decision, FnTool, Tool, ToolList, ToolSpec, Toolkit, ToolkitBuilder};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (builder, count) = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [kind, folder] if kind == "catalogs" => catalogs(folder.as_ref())?,
        [kind, folder] if kind == "openapi" => documents(folder.as_ref())?,
        _ => bail!("name `catalogs` or `openapi`, and a folder"),
    };
    let toolkit = builder.builtins(false).build().await?;
    for source in toolkit.report().sources() {
        eprintln!(
            "{}: {}, {:?} tools",
            source.id(),
            source.status(),
            source.tool_count().unwrap_or_default()
        );
        source
            .notices()
            .iter()
            .for_each(|notice| eprintln!("  {notice}"));
    }
    let tools: Vec<Arc<dyn Tool>> = toolkit.tools();
    ensure!(
        count > 0 && tools.len() == count,
        "{} of {count} tools are listed",
        tools.len()
    );
    for tool in &tools {
        // A call compiles the schema, whether or not these arguments fit it.
        drop(toolkit.execute(tool.spec().name(), json!({})).await);
        ensure!(
            tool.spec().schema_fault().is_none(),
            "{}: {:?}",
            tool.spec().name(),
            tool.spec().schema_fault()
        );
    }
    for batch in tools.chunks(128) {
        for &service in Service::ALL {
            send(service, batch).await?;
        }
        for &style in Style::ALL {
            let schemas = ToolSchemas::new(style, batch)?;
            println!(
                "{}",
                json!({"style": style.as_str(), "tools": schemas.tools()})
            );
        }
    }
    check_declarations(&tools)?;
    eprintln!("All {count} tools pass for each provider, and their declarations pass tsc.");
    Ok(())
}

fn check_declarations(tools: &[Arc<dyn Tool>]) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let declared = toolnexus::code::declarations(tools.iter().map(|it| it.spec()));
    std::fs::write(folder.path().join("tools.ts"), &declared)?;
    let flags = ["--noEmit", "--strict", "--lib", "es2022", "tools.ts"];
    let checked = Command::new("tsc")
        .args(flags)
        .current_dir(&folder)
        .output()?;
    ensure!(
        checked.status.success(),
        "{}",
        String::from_utf8_lossy(&checked.stdout)
    );
    let schemas: usize = tools
        .iter()
        .map(|it| json!(it.spec()).to_string().len())
        .sum();
    let cut = declared.matches("nested further").count();
    eprintln!(
        "The declarations have {} bytes, and the specs {schemas}. {cut} types are cut.",
        declared.len()
    );
    Ok(())
}

/// Gives the tools to each of a service's models, in a conversation that has called them all.
async fn send(service: Service, tools: &[Arc<dyn Tool>]) -> anyhow::Result<()> {
    let provider = ScriptedProvider::start(service);
    let names = || tools.iter().map(|it| it.spec().name());
    for model in service.models() {
        let calls = names().fold(Turn::default(), |turn, name| turn.and_call(name, json!({})));
        let client = provider.say([calls, Turn::say("Done.")]).client(model);
        let source = ToolList::new("batch", tools.to_vec());
        client.max_result_bytes(None).run("Go.", source).await?;
    }
    let declared = provider.received()[0].json()["tools"].to_string();
    ensure!(
        names().all(|it| declared.contains(it)),
        "{service:?} lost a tool"
    );
    Ok(())
}

/// With the number of tools to expect.
fn catalogs(folder: &Path) -> anyhow::Result<(ToolkitBuilder, usize)> {
    let mut tools: Vec<FnTool> = Vec::new();
    for (server, specs) in xtask::catalogs(folder)? {
        for spec in serde_json::from_value::<Vec<ToolSpec>>(specs.into())? {
            let name = format!("{server}_{}", spec.name());
            tools.push(FnTool::new("", "", |_: Value| "").map_spec(|_| spec.with_name(name)));
        }
    }
    let count = tools.len();
    Ok((Toolkit::builder().extra_tools(tools), count))
}

/// The same. No call leaves the process, since approval comes after validation and denies it.
fn documents(folder: &Path) -> anyhow::Result<(ToolkitBuilder, usize)> {
    let (mut builder, mut count) = (
        Toolkit::builder().approval(Approval::new(|_, _, _| {
            Decision::Deny("this is a check".into())
        })),
        0,
    );
    for file in xtask::documents(folder)? {
        let document = xtask::parse_document(&std::fs::read_to_string(&file)?)?;
        count += xtask::count_operations(&document);
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        builder = builder.openapi(OpenApiConfig::new(&file).name(name));
    }
    Ok((builder, count))
}
