//! The tools with which a model finds and reaches the others.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolnexus_core::{
    Arguments, Context, Error, ErrorKind, FnTool, Handler, Hints, InnerCalls, Origin, SourceId,
    Tool, ToolResult, ToolSource, ToolSpec, async_trait,
};

use super::resolve::Purpose;
use super::weak::WeakToolkit;
use super::{Hit, Toolkit};
use crate::availability::{Preset, Rules, State};

pub(super) const DISCOVER_TOOLS: &str = "discover_tools";
const CALL_TOOL: &str = "call_tool";
const CALL_READ_ONLY_TOOL: &str = "call_read_only_tool";
const SOURCE: SourceId = SourceId::from_static("discover");
const DEFAULT_HITS: usize = 5;
/// How many names of each source the overview gives.
const SAMPLE: usize = 8;
const MAX_DESCRIPTION: usize = 300;
/// Once a search has given this many bytes of schemas, it gives only the names of further tools. Ten
/// schemas of a large API could otherwise fill a model's whole context.
const MAX_SCHEMAS: usize = 64 << 10;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// What you want to do, in a few words.
    query: Option<String>,
    /// The exact names of tools that you want to use.
    #[schemars(length(max = 100))]
    load: Option<Vec<String>>,
    /// The most matches to give. The default is 5.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
}

/// The discovery tools that a view has under these rules.
pub(super) fn tools(toolkit: &Toolkit, rules: &Rules) -> Vec<Arc<dyn Tool>> {
    let names = [DISCOVER_TOOLS, CALL_TOOL, CALL_READ_ONLY_TOOL].into_iter();
    names
        .filter_map(|name| tool(toolkit, rules, name))
        .collect()
}

/// The discovery tool of this name, if the view has one. Only a view that many clients share needs
/// `call_tool`, since in any other a model can load what it has found.
pub(super) fn tool(toolkit: &Toolkit, rules: &Rules, name: &str) -> Option<Arc<dyn Tool>> {
    static SPECS: LazyLock<[ToolSpec; 2]> = LazyLock::new(|| [false, true].map(discover_spec));
    static CALLS: LazyLock<[Arc<dyn Tool>; 2]> =
        LazyLock::new(|| [Arc::new(call_tool()), Arc::new(call_read_only_tool())]);
    let is_fixed = toolkit.view.is_fixed;
    let tool = match name {
        _ if rules.preset != Preset::Discover || toolkit.view.is_for_pages => return None,
        DISCOVER_TOOLS => Arc::new(DiscoverTool {
            spec: &SPECS[usize::from(is_fixed)],
            toolkit: toolkit.downgrade(),
        }),
        CALL_TOOL if is_fixed => Arc::clone(&CALLS[0]),
        CALL_READ_ONLY_TOOL if is_fixed => Arc::clone(&CALLS[1]),
        _ => return None,
    };
    Some(toolkit.shared.guards.wrap(tool))
}

pub(crate) fn is_discovery_tool(spec: &ToolSpec) -> bool {
    spec.origin().is_some_and(|it| *it.source() == SOURCE)
        && [DISCOVER_TOOLS, CALL_TOOL, CALL_READ_ONLY_TOOL].contains(&spec.name())
}

/// What the system prompt says in place of a long list of skills, which `tool` loads.
pub(super) fn advice_to_search(tool: &str) -> String {
    format!(
        "Skills are instructions for particular tasks, and there are too many to list. Before you \
         begin a task, search for a skill with `discover_tools`, and load it with the `{tool}` tool."
    )
}

/// What a model is told when it calls a tool that is only discoverable.
pub(super) fn advice_to_load(name: &str, is_fixed: bool) -> String {
    let advice = match is_fixed {
        true => "`discover_tools` gives its schema, and `call_tool` runs it.".to_owned(),
        false => format!(r#"Load it with `discover_tools`: {{"load": ["{name}"]}}"#),
    };
    format!("the tool `{name}` is not loaded. {advice}")
}

fn with_origin(spec: ToolSpec) -> ToolSpec {
    let origin = Origin::new(SOURCE, spec.name());
    spec.with_origin(origin)
}

fn call_tool() -> FnTool {
    let call = |args: Arguments, cx: Context| async move {
        let (name, arguments) = target(CALL_TOOL, args)?;
        Ok(cx.call_tool(&name, arguments).await?)
    };
    calls_another(FnTool::new(
        CALL_TOOL,
        "Runs a tool that `discover_tools` has found.",
        call,
    ))
}

/// A client goes by a tool's hints when it decides whether to ask its user, and `call_tool` can
/// promise nothing. One that cannot ask, as in `codex exec`, refuses each call to it.
fn call_read_only_tool() -> FnTool {
    let call = |args: Arguments, cx: Context| async move {
        let (name, arguments) = target(CALL_READ_ONLY_TOOL, args)?;
        let tool = match cx.tools()?.resolve(&name).await {
            Ok(tool) if tool.spec().hints().is_read_only() => tool,
            Ok(_) => {
                let message =
                    format!("`{name}` is not read-only, and did not run. Use `call_tool`.");
                Err(Error::new(ErrorKind::Denied, message))?
            }
            Err(error) => Err(error)?,
        };
        // The tool that was checked is the one that runs, even if the list has changed since.
        Ok(Handler::new(tool, cx).run(arguments).await?)
    };
    let description = "Runs a tool that `discover_tools` has marked `readOnly`, and refuses any other. \
        Prefer it to `call_tool` for those, since it needs no approval.";
    calls_another(FnTool::new(CALL_READ_ONLY_TOOL, description, call))
        .with_hints(Hints::new().read_only(true))
}

/// The name and the arguments of the tool that `outer` is to call.
fn target(outer: &str, mut args: Arguments) -> Result<(String, Value), Error> {
    let (name, arguments) = (args.remove("name"), args.remove("arguments"));
    // Refuse any key besides `name` and `arguments`. It is probably a misplaced argument, and the
    // tool must not run without it.
    match name {
        Some(Value::String(name)) if args.is_empty() && name != outer => {
            Ok((name, arguments.unwrap_or_default()))
        }
        _ => {
            let message = format!(
                "`{outer}` takes only the `name` of another tool, and that tool's `arguments`"
            );
            Err(Error::new(ErrorKind::InvalidArguments, message))
        }
    }
}

fn calls_another(tool: FnTool) -> FnTool {
    tool.with_input_schema(json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}},
            "required": ["name"],
        }))
        .with_inner_calls(InnerCalls::Only)
        .map_spec(with_origin)
}

fn discover_spec(is_fixed: bool) -> ToolSpec {
    let then = match is_fixed {
        true => "run it with `call_tool`",
        false => "`load` it",
    };
    let description = format!(
        "Finds tools and skills that are not in your list. Before you decide that something cannot be done, \
         search with `query`. When you have found a tool, {then}. With no arguments, it gives an overview."
    );
    // This `FnTool` is never called. It only derives the schema in the same way as for other tools.
    let template = FnTool::new(DISCOVER_TOOLS, description, |_: Args| ());
    let hints = Hints::new().read_only(true).open_world(false);
    let spec = template.spec().clone().with_hints(hints);
    with_origin(spec.with_loads_tools(!is_fixed))
}

/// The `discover_tools` tool. A view creates one each time that it lists its tools, so the spec is
/// static rather than derived again.
struct DiscoverTool {
    spec: &'static ToolSpec,
    toolkit: WeakToolkit,
}

#[async_trait]
impl Tool for DiscoverTool {
    fn spec(&self) -> &ToolSpec {
        self.spec
    }

    async fn call(&self, args: Arguments, _: &Context) -> Result<ToolResult, Error> {
        let args = serde_json::from_value(args.into());
        let args = args.map_err(|problem| Error::invalid_arguments(DISCOVER_TOOLS, problem))?;
        Ok(discover(&self.toolkit.upgrade()?, args).await)
    }
}

async fn discover(toolkit: &Toolkit, args: Args) -> ToolResult {
    toolkit.caught_up().await;
    let names = args.load.unwrap_or_default();
    let (mut parts, mut added, mut failures) = (Vec::new(), Vec::new(), 0);
    for name in &names {
        match load(toolkit, name, &mut parts).await {
            Ok(is_added) => added.extend(is_added.then_some(name)),
            Err(error) => {
                parts.push(format!("{error:#}"));
                failures += 1;
            }
        }
    }
    match args.query.filter(|query| !query.trim().is_empty()) {
        Some(query) => {
            parts.push(search(toolkit, &query, args.limit.unwrap_or(DEFAULT_HITS)).await)
        }
        None if names.is_empty() => parts.push(overview(toolkit)),
        None => {}
    }
    ToolResult::text(parts.join("\n"))
        .with_error(failures > 0 && failures == names.len())
        .with_loaded_tools(added)
}

/// Loads one tool for the model, and returns whether that adds it to the list.
///
/// The prompt leaves out the instructions of a source whose tools are all only discoverable, so they
/// are returned with the first tool that is loaded.
async fn load(toolkit: &Toolkit, name: &str, parts: &mut Vec<String>) -> Result<bool, Error> {
    let tool = toolkit.resolve_for(Purpose::Load, name).await?;
    let (rules, snapshot) = (toolkit.shared.rules.get(), toolkit.snapshot());
    let source = snapshot.get(name).map(|entry| &*entry.source);
    let is_known = toolkit
        .verdicts(&rules, &snapshot)
        .any(|(entry, verdict)| Some(&*entry.source) == source && verdict.state == State::Loaded);
    let is_added = !toolkit.view.is_fixed && !is_loaded(toolkit, name);
    let hidden = toolkit.hidden_names(&snapshot);
    if toolkit.view.is_fixed {
        parts.push(schema(hidden.remove_from_tool(tool).spec()));
    } else {
        toolkit.mount(name);
        parts.push(format!("`{name}` is loaded. Call it like any other tool."));
    }
    let sources = toolkit.sources();
    let owner = sources
        .iter()
        .find(|it| Some(it.id()) == source && !is_known);
    let instructions = owner.and_then(|it| Some(hidden.remove_from(it.instructions()?, it.id())));
    parts.extend(instructions.filter(|text| !parts.contains(text)));
    Ok(is_added)
}

fn is_loaded(toolkit: &Toolkit, name: &str) -> bool {
    let found = toolkit.look_up(Purpose::Call, name);
    found.is_some_and(|tool| tool.is_ok())
}

async fn search(toolkit: &Toolkit, query: &str, limit: usize) -> String {
    let matches = toolkit.search(query, limit).await;
    let mut schemas = 0;
    let line = |hit: &Hit| {
        let words: Vec<&str> = hit.description().split_whitespace().collect();
        let (name, description) = (
            hit.name(),
            words
                .join(" ")
                .chars()
                .take(MAX_DESCRIPTION)
                .collect::<String>(),
        );
        match hit {
            Hit::Tool(_) if schemas > MAX_SCHEMAS => {
                format!("- {name} (for its schema, give its name in `load`): {description}")
            }
            Hit::Tool(tool) if toolkit.view.is_fixed => {
                let shown = schema(tool.spec());
                schemas += shown.len();
                shown
            }
            Hit::Tool(_) if is_loaded(toolkit, name) => format!("- {name} (loaded): {description}"),
            Hit::Tool(_) => format!("- {name}: {description}"),
            Hit::Skill { tool, .. } => {
                format!("- {name} (a skill, for the `{tool}` tool): {description}")
            }
        }
    };
    let advice = match matches.hits() {
        [] => "Nothing matches. Try other words, or no arguments for an overview.",
        [Hit::Skill { tool, .. }, ..] if matches.tools().next().is_none() => {
            &format!("Load a skill with the `{tool}` tool.")
        }
        _ if toolkit.view.is_fixed => {
            "Run a tool with `call_tool`, or with `call_read_only_tool` if it is `readOnly`."
        }
        _ => "To use a tool, call `discover_tools` with its name in `load`.",
    };
    let warning = matches.warning().map(|warning| format!("Note: {warning}"));
    let lines = matches
        .hits()
        .iter()
        .map(line)
        .chain([advice.to_owned()])
        .chain(warning);
    lines.collect::<Vec<_>>().join("\n")
}

fn schema(spec: &ToolSpec) -> String {
    // The schema is written straight into the text, since a copy of a large one takes megabytes.
    let (name, description) = (json!(spec.name()), json!(spec.description()));
    let (schema, is_read_only) = (spec.input_schema(), spec.hints().is_read_only());
    let hint = if is_read_only {
        r#","readOnly":true"#
    } else {
        ""
    };
    format!(r#"{{"name":{name},"description":{description},"inputSchema":{schema}{hint}}}"#)
}

fn overview(toolkit: &Toolkit) -> String {
    let (rules, snapshot) = (toolkit.shared.rules.get(), toolkit.snapshot());
    let mut by_source: BTreeMap<&SourceId, Vec<&str>> = BTreeMap::new();
    for (entry, _) in toolkit
        .verdicts(&rules, &snapshot)
        .filter(|(_, verdict)| verdict.state == State::Discoverable)
    {
        by_source
            .entry(&entry.source)
            .or_default()
            .push(entry.name());
    }
    if by_source.is_empty() {
        return "Every tool that you can have is loaded.".to_owned();
    }
    let line = |(source, names): (&&SourceId, &Vec<&str>)| {
        // Sample evenly across the list, since neighbouring tools tend to be alike.
        let sample: Vec<&str> = names
            .iter()
            .step_by(names.len().div_ceil(SAMPLE))
            .copied()
            .collect();
        let more = if sample.len() < names.len() {
            ", …"
        } else {
            ""
        };
        format!(
            "- {source} ({}): {}{more}\n",
            names.len(),
            sample.join(", ")
        )
    };
    format!(
        "These tools are not loaded:\n{}Search them with `query`.",
        by_source.iter().map(line).collect::<String>()
    )
}
