//! A server's catalog as tools.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Weak};

use serde_json::value::RawValue;
use serde_json::{Map, Value};
use toolnexus_core::{
    Arguments, Context, Error, ErrorKind, Notice, NoticeKind, Origin, Override, Tool, ToolResult,
    ToolSpec, async_trait, name,
};

use super::catalog::Catalog;
use super::exchange::Exchange;
use super::launch::Launch;
use super::supervisor::Supervisor;
use crate::config::Presentation;

/// The tools of a catalog that the entry lets through, as the entry presents them.
pub(super) struct Offer {
    pub(super) catalog: Arc<Catalog>,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) notices: Vec<Notice>,
    /// The server's own names for all of its tools.
    listed: HashSet<String>,
}

impl Offer {
    pub(super) fn new(
        supervisor: &Arc<Supervisor>,
        launch: &Launch,
        catalog: Arc<Catalog>,
    ) -> Self {
        let presentation = &launch.presentation;
        let (mut specs, mut listed, mut notices) = (Vec::new(), HashSet::new(), Vec::new());
        let mut note =
            |kind, message: String| notices.push(Notice::new(kind, launch.secrets.hide(message)));
        for (index, tool) in catalog.tools.iter().enumerate() {
            match read_spec(tool) {
                Ok(spec) if listed.insert(spec.name().to_owned()) => specs.push(spec),
                // A cursor that repeats brings the same page twice.
                Ok(_) => {}
                Err(problem) => {
                    let tool: Value = serde_json::from_str(tool.get()).unwrap_or_default();
                    let which = tool["name"]
                        .as_str()
                        .map_or(format!("number {}", index + 1), |name| format!("`{name}`"));
                    note(
                        NoticeKind::Skipped,
                        format!("the tool {which} is malformed: {problem}"),
                    );
                }
            }
        }
        let unknown: BTreeSet<&str> = presentation
            .mentions()
            .filter(|name| !listed.contains(*name))
            .collect();
        for name in unknown {
            note(
                NoticeKind::Warning,
                format!("the entry names `{name}`, and the server has no such tool"),
            );
        }
        specs.retain(|spec| presentation.shows(spec.name()));
        for pin in presentation
            .pins
            .keys()
            .filter(|pin| !specs.iter().any(|spec| takes(spec, pin)))
        {
            note(
                NoticeKind::Warning,
                format!("the entry pins `{pin}`, and no tool has such an argument"),
            );
        }

        let wanted: Vec<String> = specs
            .iter()
            .map(|spec| presentation.name(spec.name()))
            .collect();
        let (mut tools, mut taken) = (Vec::new(), HashSet::new());
        for (spec, name) in specs.into_iter().zip(name::expose(&wanted)) {
            if !taken.insert(name.clone()) {
                note(
                    NoticeKind::Shadowed,
                    format!(
                        "`{}` is left out: another tool is called `{name}`",
                        spec.name()
                    ),
                );
                continue;
            }
            let origin = Origin::new(supervisor.id.clone(), spec.name());
            let tool = McpTool {
                spec: spec.with_origin(origin).with_timeout(launch.call_timeout),
                supervisor: Arc::downgrade(supervisor),
            };
            tools.push(Arc::new(present(tool, presentation).with_name(name)) as _);
        }
        Self {
            catalog,
            tools,
            notices,
            listed,
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.tools
            .iter()
            .find(|tool| tool.spec().name() == name)
            .cloned()
    }
}

fn read_spec(tool: &RawValue) -> Result<ToolSpec, String> {
    let spec = serde_json::from_str::<ToolSpec>(tool.get()).map_err(|error| error.to_string())?;
    match spec.input_schema() {
        _ if spec.name().is_empty() => Err("its name is empty".to_owned()),
        Value::Object(_) => Ok(spec),
        _ => Err("its `inputSchema` is not an object".to_owned()),
    }
}

fn takes(spec: &ToolSpec, argument: &str) -> bool {
    spec.input_schema()["properties"].get(argument).is_some()
}

fn present(tool: McpTool, presentation: &Presentation) -> Override {
    let changes = presentation.overrides.get(tool.spec.name());
    let shared = presentation
        .pins
        .iter()
        .filter(|(name, _)| takes(&tool.spec, name));
    let pins: Vec<_> = shared
        .chain(changes.into_iter().flat_map(|changes| &changes.pins))
        .collect();
    let pin = |tool: Override, (name, value): (&String, &Value)| tool.pin(name, value.clone());
    let tool = pins.into_iter().fold(Override::new(tool), pin);
    match changes.and_then(|changes| changes.description.as_ref()) {
        Some(description) => tool.with_description(description),
        None => tool,
    }
}

/// A tool as its server knows it.
struct McpTool {
    spec: ToolSpec,
    supervisor: Weak<Supervisor>,
}

impl McpTool {
    async fn send(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let (name, hints) = (self.spec.name(), self.spec.hints());
        let closed = || {
            Error::new(
                ErrorKind::Closed,
                format!("the MCP server of `{name}` is closed"),
            )
        };
        let supervisor = self.supervisor.upgrade().ok_or_else(closed)?;
        let mut exchange = Exchange::new(
            &supervisor,
            cx,
            hints.is_read_only() || hints.is_idempotent(),
        );

        // This tool may come from a cache, or from before a restart.
        let _connected = exchange.connect().await?;
        if let Some(offer) = supervisor
            .offer()
            .filter(|offer| !offer.listed.contains(name))
        {
            return Err(Error::unknown_tool(name, &offer.tools));
        }
        let params = Map::from_iter([
            ("name".into(), name.into()),
            ("arguments".into(), args.into()),
        ]);
        match exchange.run("tools/call", params.into()).await {
            // The server took the call, and it went wrong there: the tool ran and failed.
            Err(error) if error.kind() == ErrorKind::Other => Ok(error.into()),
            outcome => outcome,
        }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        tokio::select! {
            biased;
            () = cx.cancelled() => Err(Error::cancelled()),
            outcome = self.send(args, cx) => outcome,
        }
    }
}
