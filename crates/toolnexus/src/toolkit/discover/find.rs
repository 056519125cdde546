//! What `discover_tools` does: it searches, loads, and gives an overview.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toolnexus_core::{Error, SourceId, ToolResult, ToolSpec};

use super::Reach;
use crate::availability::State;
use crate::toolkit::resolve::Purpose;
use crate::toolkit::{Hit, Toolkit};
use crate::wiring::Code;

const DEFAULT_HITS: usize = 5;
/// How many names of each source the overview gives.
const SAMPLE: usize = 8;
const MAX_DESCRIPTION: usize = 300;
/// Once a search has given this many bytes of schemas, it gives only the names of further tools. Ten
/// schemas of a large API could otherwise fill a model's whole context.
const MAX_SCHEMAS: usize = 64 << 10;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// One short query for each step of your task.
    #[schemars(length(max = 20))]
    queries: Option<Vec<String>>,
    /// A single query.
    query: Option<String>,
    /// The exact names of tools that you want to use.
    #[schemars(length(max = 100))]
    load: Option<Vec<String>>,
    /// The most matches for each query. The default is 5.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
}

/// The result of one call, as it is put together.
struct Found<'a> {
    toolkit: &'a Toolkit,
    reach: Reach,
    /// The tools whose declarations come first, if the model calls them from a script.
    declared: Vec<ToolSpec>,
    /// How many bytes of schemas or declarations the searches have given.
    schemas: usize,
    lines: Vec<String>,
}

pub(super) async fn discover(toolkit: &Toolkit, reach: Reach, args: Args) -> ToolResult {
    toolkit.caught_up().await;
    let mut found = Found {
        toolkit,
        reach,
        declared: Vec::new(),
        schemas: 0,
        lines: Vec::new(),
    };
    let (names, mut added, mut failures) = (args.load.unwrap_or_default(), Vec::new(), 0);
    for name in &names {
        match found.load(name).await {
            Ok(is_added) => added.extend(is_added.then_some(name)),
            Err(error) => {
                found.lines.push(format!("{error:#}"));
                failures += 1;
            }
        }
    }
    let queries = args
        .query
        .into_iter()
        .chain(args.queries.unwrap_or_default());
    let queries = Vec::from_iter(queries.filter(|query| !query.trim().is_empty()));
    if !queries.is_empty() {
        found
            .search(&queries, args.limit.unwrap_or(DEFAULT_HITS))
            .await;
    } else if names.is_empty() {
        found.lines.push(overview(toolkit));
    }
    let declarations = (!found.declared.is_empty()).then(|| Code::declarations(&found.declared));
    let parts = Vec::from_iter(declarations.into_iter().chain(found.lines));
    ToolResult::text(parts.join("\n"))
        .with_error(failures > 0 && failures == names.len())
        .with_loaded_tools(added)
}

impl Found<'_> {
    /// Loads one tool for the model, and returns whether that adds it to the list.
    ///
    /// The prompt leaves out the instructions of a source whose tools are all only discoverable, so
    /// they are returned with the first tool that is loaded.
    async fn load(&mut self, name: &str) -> Result<bool, Error> {
        let toolkit = self.toolkit;
        let tool = toolkit.resolve_for(Purpose::Load, name).await?;
        let (rules, snapshot) = (toolkit.shared.rules.get(), toolkit.snapshot());
        let source = snapshot.get(name).map(|entry| &*entry.source);
        let is_known = toolkit.verdicts(&rules, &snapshot).any(|(entry, verdict)| {
            Some(&*entry.source) == source && verdict.state == State::Loaded
        });
        let is_added = self.reach == Reach::Load && !is_loaded(toolkit, name);
        let hidden = toolkit.hidden_names(&snapshot);
        if self.reach == Reach::Load {
            toolkit.mount(name);
            let line = format!("`{name}` is loaded. Call it like any other tool.");
            self.lines.push(line);
        } else {
            self.describe(hidden.remove_from_tool(tool).spec());
        }
        let sources = toolkit.sources();
        let owner = sources
            .iter()
            .find(|it| Some(it.id()) == source && !is_known);
        let instructions =
            owner.and_then(|it| Some(hidden.remove_from(it.instructions()?, it.id())));
        let instructions = instructions.filter(|text| !self.lines.contains(text));
        self.lines.extend(instructions);
        Ok(is_added)
    }

    /// Gives the matches of each query in turn, and each of them once.
    async fn search(&mut self, queries: &[String], limit: usize) {
        let (mut seen, mut warning) = (HashSet::new(), None);
        let (mut has_tools, mut skill_tool) = (false, None);
        for query in queries {
            let matches = self.toolkit.search(query, limit).await;
            if matches.hits().is_empty() && queries.len() > 1 {
                self.lines
                    .push(format!("Nothing matches {}.", json!(query)));
            }
            for hit in matches.hits() {
                match hit {
                    Hit::Tool(_) => has_tools = true,
                    Hit::Skill { tool, .. } => skill_tool = Some(tool.clone()),
                }
                if seen.insert((hit.name().to_owned(), matches!(hit, Hit::Tool(_)))) {
                    self.show(hit);
                }
            }
            warning = warning.or(matches.warning().map(|it| format!("Note: {it}")));
        }
        let advice = match (has_tools, skill_tool, self.reach) {
            (false, None, _) => {
                "Nothing matches. Try other words, or no arguments for an overview.".to_owned()
            }
            (_, Some(tool), Reach::Script) => {
                let tool = self.toolkit.resolve_for(Purpose::Load, &tool).await;
                if let Ok(tool) = tool {
                    self.describe(tool.spec());
                }
                "Load a skill in `run_code`, and return what its tool gives.".to_owned()
            }
            (false, Some(tool), _) => format!("Load a skill with the `{tool}` tool."),
            (true, _, Reach::Load) => {
                "To use a tool, call `discover_tools` with its name in `load`.".to_owned()
            }
            (true, _, Reach::CallTool) => {
                "Run a tool with `call_tool`, or with `call_read_only_tool` if it is `readOnly`."
                    .to_owned()
            }
            // The declarations say it all.
            (true, None, Reach::Script) => String::new(),
        };
        let advice = Some(advice).filter(|it| !it.is_empty());
        self.lines.extend(advice.into_iter().chain(warning));
    }

    fn show(&mut self, hit: &Hit) {
        let name = hit.name();
        let remark = match hit {
            Hit::Tool(_) if self.schemas > MAX_SCHEMAS => {
                " (for its schema, give its name in `load`)".to_owned()
            }
            Hit::Tool(tool) if self.reach != Reach::Load => {
                self.schemas += self.describe(tool.spec());
                return;
            }
            Hit::Tool(_) if is_loaded(self.toolkit, name) => " (loaded)".to_owned(),
            Hit::Tool(_) => String::new(),
            Hit::Skill { tool, .. } => format!(" (a skill, for the `{tool}` tool)"),
        };
        let words = Vec::from_iter(hit.description().split_whitespace()).join(" ");
        self.lines
            .push(format!("- {name}{remark}: {words:.MAX_DESCRIPTION$}"));
    }

    /// Gives all that a model needs to call a tool which is not in its list. Returns how many bytes
    /// that takes.
    fn describe(&mut self, spec: &ToolSpec) -> usize {
        if self.reach == Reach::CallTool {
            self.lines.push(schema(spec));
            return self.lines.last().map_or(0, String::len);
        } else if self.declared.iter().any(|it| it.name() == spec.name()) {
            return 0;
        }
        self.declared.push(spec.clone());
        Code::declarations([spec]).len()
    }
}

fn is_loaded(toolkit: &Toolkit, name: &str) -> bool {
    let found = toolkit.look_up(Purpose::Call, name);
    found.is_some_and(|tool| tool.is_ok())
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
