//! The tools with which a model finds and reaches the others.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolnexus_core::{
    Arguments, Context, Error, ErrorKind, FnTool, Guards, Handler, Hints, Origin, SourceId, Tool,
    ToolResult, ToolSpec, async_trait,
};

use super::view::View;
use crate::availability::State;
use crate::search::Hit;

pub(super) const SKILLS_POINTER: &str = "Skills are instructions for particular tasks, and there are too many to list. \
    Before you begin a task, search for a skill with `discover_tools`, and load it with the `skill` tool.";

const SOURCE: SourceId = SourceId::from_static("discover");
const DEFAULT_HITS: usize = 5;
/// How many names of each source the overview gives.
const SAMPLE: usize = 8;
const MAX_DESCRIPTION: usize = 300;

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

pub(super) fn tools(view: &Weak<View>, guards: &Guards, is_fixed: bool) -> Vec<Arc<dyn Tool>> {
    let then = if is_fixed {
        "run it with `call_tool`"
    } else {
        "`load` it"
    };
    let description = format!(
        "Finds tools and skills that are not in your list. Before you decide that something cannot be done, \
         search with `query`. When you have found a tool, {then}. With no arguments, it gives an overview."
    );
    let origin = |spec: ToolSpec| {
        let origin = Origin::new(SOURCE, spec.name());
        spec.with_origin(origin)
    };
    let weak = view.clone();
    let discover = FnTool::new("discover_tools", description, move |args: Args| {
        discover(weak.clone(), args)
    });
    let discover = discover
        .with_hints(Hints::new().read_only(true).open_world(false))
        .map_spec(origin);
    let call = is_fixed.then(|| {
        let spec = ToolSpec::new("call_tool", "Runs a tool that `discover_tools` has found.").with_input_schema(json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}},
            "required": ["name"],
        }));
        Arc::new(CallTool { spec: origin(spec), view: view.clone(), guards: guards.clone() }) as _
    });
    [guards.wrap(Arc::new(discover))]
        .into_iter()
        .chain(call)
        .collect()
}

fn upgrade(view: &Weak<View>) -> Result<Arc<View>, Error> {
    view.upgrade()
        .ok_or_else(|| Error::new(ErrorKind::Closed, "the toolkit is closed"))
}

async fn discover(view: Weak<View>, args: Args) -> anyhow::Result<ToolResult> {
    let (view, names) = (upgrade(&view)?, args.load.unwrap_or_default());
    let (mut parts, mut failures) = (Vec::new(), 0);
    for name in &names {
        let loaded = load(&view, name, &mut parts).await;
        failures += usize::from(
            loaded
                .inspect_err(|error| parts.push(format!("{error:#}")))
                .is_err(),
        );
    }
    match args.query.filter(|query| !query.trim().is_empty()) {
        Some(query) => parts.push(search(&view, &query, args.limit.unwrap_or(DEFAULT_HITS)).await),
        None if names.is_empty() => parts.push(overview(&view)),
        None => {}
    }
    Ok(ToolResult::text(parts.join("\n")).with_error(failures > 0 && failures == names.len()))
}

/// The prompt has no instructions of a source that is only discoverable, so they come with its
/// first tool.
async fn load(view: &View, name: &str, parts: &mut Vec<String>) -> Result<(), Error> {
    let tool = view.resolve(name, State::Discoverable).await?;
    let (rules, snapshot) = (view.shared.board.rules(), view.shared.roster.snapshot());
    let source = snapshot.get(name).map(|entry| &*entry.source);
    let is_known = view
        .verdicts(&rules, &snapshot)
        .any(|(entry, verdict)| Some(&*entry.source) == source && verdict.state == State::Loaded);
    if view.is_fixed {
        parts.push(schema(tool.spec()));
    } else {
        view.mount(name);
        parts.push(format!("`{name}` is loaded. Call it like any other tool."));
    }
    let member = view
        .shared
        .roster
        .members()
        .into_iter()
        .find(|member| Some(member.id()) == source && !is_known);
    let instructions = member.and_then(|member| member.source.instructions());
    parts.extend(instructions.filter(|text| !parts.contains(text)));
    Ok(())
}

async fn search(view: &View, query: &str, limit: usize) -> String {
    let matches = view.search(query, limit).await;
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
            Hit::Tool(tool) if view.is_fixed => schema(tool.spec()),
            Hit::Tool(_)
                if view
                    .look_up(name, State::Loaded)
                    .is_some_and(|tool| tool.is_ok()) =>
            {
                format!("- {name} (loaded): {description}")
            }
            Hit::Tool(_) => format!("- {name}: {description}"),
            Hit::Skill { .. } => format!("- {name} (a skill, for the `skill` tool): {description}"),
        }
    };
    let advice = match matches.hits() {
        [] => "Nothing matches. Try other words, or no arguments for an overview.",
        _ if matches.tools().next().is_none() => "Load a skill with the `skill` tool.",
        _ if view.is_fixed => "Run a tool with `call_tool`.",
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
    json!({"name": spec.name(), "description": spec.description(), "inputSchema": spec.input_schema()}).to_string()
}

fn overview(view: &View) -> String {
    let (rules, snapshot) = (view.shared.board.rules(), view.shared.roster.snapshot());
    let mut by_source: BTreeMap<&SourceId, Vec<&str>> = BTreeMap::new();
    for (entry, _) in view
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
        // Spread over the list, since neighbours tend to be alike.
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

/// It has no guards of its own, so that hooks and approval see the real call, once.
struct CallTool {
    spec: ToolSpec,
    view: Weak<View>,
    guards: Guards,
}

#[async_trait]
impl Tool for CallTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, mut args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let (name, arguments) = (args.remove("name"), args.remove("arguments"));
        // An argument in the wrong place must not leave the tool to run without it.
        let name = name
            .as_ref()
            .and_then(Value::as_str)
            .filter(|_| args.is_empty());
        let Some(name) = name.filter(|name| *name != self.spec.name()) else {
            return Err(Error::new(
                ErrorKind::InvalidArguments,
                "`call_tool` takes only the `name` of another tool, and that tool's `arguments`",
            ));
        };
        let tool = upgrade(&self.view)?
            .resolve(name, State::Discoverable)
            .await?;
        Handler::new(tool, cx.clone()).run(arguments).await
    }

    fn guards(&self) -> Option<&Guards> {
        Some(&self.guards)
    }
}
