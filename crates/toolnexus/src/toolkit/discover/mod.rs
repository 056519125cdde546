//! The tools with which a model finds and reaches the others. A preset brings them, and no source.

mod call;
mod find;

use std::sync::{Arc, LazyLock};

use toolnexus_core::{
    Arguments, Context, Error, FnTool, Hints, Origin, SourceId, Tool, ToolResult, ToolSpec,
    async_trait,
};

use self::find::Args;
use super::Toolkit;
use super::weak::WeakToolkit;
use crate::availability::{Preset, Rules};

pub(super) const DISCOVER_TOOLS: &str = "discover_tools";
const CALL_TOOL: &str = "call_tool";
const CALL_READ_ONLY_TOOL: &str = "call_read_only_tool";
pub(super) const RUN_CODE: &str = "run_code";
const NAMES: [&str; 4] = [RUN_CODE, DISCOVER_TOOLS, CALL_TOOL, CALL_READ_ONLY_TOOL];
const SOURCE: SourceId = SourceId::from_static("discover");

/// How a model gets to call a tool that it has found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// It adds the tool to its list.
    Load,
    /// It uses `call_tool`, since many clients share the list.
    CallTool,
    /// It writes a script for `run_code`.
    Script,
}

impl Reach {
    /// It is `None` if the view has no discovery.
    pub(super) fn of(toolkit: &Toolkit, rules: &Rules) -> Option<Self> {
        // Where `run_code` is forbidden or off, the model still needs a way to its tools.
        let may_run_code = || {
            let is_off = rules.decide(RUN_CODE, &SOURCE, false).is_ruled_out();
            !is_off && toolkit.shared.wiring.code.tool().is_some()
        };
        match rules.preset {
            preset if !preset.has_discovery() || toolkit.view.is_for_pages => None,
            Preset::Code if may_run_code() => Some(Self::Script),
            _ if toolkit.view.is_fixed => Some(Self::CallTool),
            _ => Some(Self::Load),
        }
    }
}

/// The discovery tools that a view has under these rules.
pub(super) fn tools(toolkit: &Toolkit, rules: &Rules) -> Vec<Arc<dyn Tool>> {
    let names = NAMES.into_iter();
    names
        .filter_map(|name| tool(toolkit, rules, name))
        .collect()
}

/// The discovery tool of this name, if the view has one.
pub(super) fn tool(toolkit: &Toolkit, rules: &Rules, name: &str) -> Option<Arc<dyn Tool>> {
    static SPECS: LazyLock<[ToolSpec; 3]> =
        LazyLock::new(|| [Reach::Load, Reach::CallTool, Reach::Script].map(discover_spec));
    static CALLS: LazyLock<[Arc<dyn Tool>; 2]> = LazyLock::new(|| {
        [
            Arc::new(call::call_tool()),
            Arc::new(call::call_read_only_tool()),
        ]
    });
    let reach = NAMES.contains(&name).then(|| Reach::of(toolkit, rules))??;
    let tool = match (name, reach) {
        (DISCOVER_TOOLS, _) => Arc::new(DiscoverTool {
            spec: &SPECS[reach as usize],
            toolkit: toolkit.downgrade(),
            reach,
        }),
        (CALL_TOOL, Reach::CallTool) => Arc::clone(&CALLS[0]),
        (CALL_READ_ONLY_TOOL, Reach::CallTool) => Arc::clone(&CALLS[1]),
        (RUN_CODE, Reach::Script) => Arc::clone(toolkit.shared.wiring.code.tool()?),
        _ => return None,
    };
    Some(toolkit.shared.guards.wrap(tool))
}

pub(crate) fn is_discovery_tool(spec: &ToolSpec) -> bool {
    spec.origin().is_some_and(|it| *it.source() == SOURCE) && NAMES.contains(&spec.name())
}

/// What the system prompt says in place of a long list of skills, which `tool` loads.
pub(super) fn advice_to_search(tool: &str) -> String {
    format!(
        "Skills are instructions for particular tasks, and there are too many to list. Before you \
         begin a task, search for a skill with `discover_tools`, and load it with the `{tool}` tool."
    )
}

/// What a model is told when it calls a tool that is only discoverable.
pub(super) fn advice_to_load(name: &str, reach: Option<Reach>) -> String {
    let advice = match reach {
        Some(Reach::CallTool) => {
            "`discover_tools` gives its schema, and `call_tool` runs it.".to_owned()
        }
        Some(Reach::Script) => {
            "`discover_tools` gives its declaration, and a script in `run_code` can call it."
                .to_owned()
        }
        _ => format!(r#"Load it with `discover_tools`: {{"load": ["{name}"]}}"#),
    };
    format!("the tool `{name}` is not loaded. {advice}")
}

pub(crate) fn with_origin(spec: ToolSpec) -> ToolSpec {
    let origin = Origin::new(SOURCE, spec.name());
    spec.with_origin(origin)
}

fn discover_spec(reach: Reach) -> ToolSpec {
    let then = match reach {
        Reach::Load => "When you have found a tool, `load` it.",
        Reach::CallTool => "When you have found a tool, run it with `call_tool`.",
        Reach::Script => {
            "It gives TypeScript declarations of the tools, which you call in `run_code`."
        }
    };
    let description = format!(
        "Finds tools and skills that are not in your list. Before you decide that something cannot be done, \
         search with `queries`: one short query for each step of your task. {then} With no arguments, it gives an overview."
    );
    // This `FnTool` is never called. It only derives the schema in the same way as for other tools.
    let template = FnTool::new(DISCOVER_TOOLS, description, |_: Args| ());
    let hints = Hints::new().read_only(true).open_world(false);
    let spec = template.spec().clone().with_hints(hints);
    with_origin(spec.with_loads_tools(reach == Reach::Load))
}

/// The `discover_tools` tool. A view creates one each time that it lists its tools, so the spec is
/// static rather than derived again.
struct DiscoverTool {
    spec: &'static ToolSpec,
    toolkit: WeakToolkit,
    reach: Reach,
}

#[async_trait]
impl Tool for DiscoverTool {
    fn spec(&self) -> &ToolSpec {
        self.spec
    }

    async fn call(&self, args: Arguments, _: &Context) -> Result<ToolResult, Error> {
        let args = serde_json::from_value(args.into());
        let args = args.map_err(|problem| Error::invalid_arguments(DISCOVER_TOOLS, problem))?;
        Ok(find::discover(&self.toolkit.upgrade()?, self.reach, args).await)
    }
}
