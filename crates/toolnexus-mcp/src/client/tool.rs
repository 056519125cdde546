//! The tools of a listing, which send their calls to the server.

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::{Map, Value};
use toolnexus_core::{
    Arguments, Content, Context, Error, ErrorKind, Override, Tool, ToolResult, ToolSpec,
    async_trait,
};
use toolnexus_io::spec_check::SpecCheck;

use super::exchange::Exchange;
use super::listing::{Listing, takes};
use super::session::Lease;
use super::supervisor::Supervisor;
use super::{refresh, reply, task};
use crate::config::Presentation;

/// How long a result is held back for the new list, when its call has changed the server's tools.
const MAX_REFRESH_WAIT: Duration = Duration::from_secs(10);

/// The tools of `listing`, as the entry presents them.
pub(super) fn tools(supervisor: &Arc<Supervisor>, listing: &Listing) -> Vec<Arc<dyn Tool>> {
    let presentation = &listing.launch.presentation;
    let mut overrides = presentation.overrides.values();
    let has_pins = !presentation.pins.is_empty() || overrides.any(|it| !it.pins.is_empty());
    let has_variables = supervisor
        .entry()
        .is_some_and(|it| !it.per_caller.variables.is_empty());
    let pinned_in = (has_pins && has_variables).then_some(listing.launch.generation);
    let tool = |(spec, name): &(ToolSpec, String)| {
        let (spec, supervisor) = (spec.clone(), Arc::downgrade(supervisor));
        let tool = present(
            McpTool {
                spec,
                supervisor,
                pinned_in,
            },
            presentation,
        );
        Arc::new(tool.with_name(name)) as _
    };
    listing.tools.iter().map(tool).collect()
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
    /// The generation that its pins are from, if they may hold a caller's variables.
    pinned_in: Option<u64>,
}

impl McpTool {
    /// Has a toolkit check this tool as the server lists it now, if that is not as it was listed.
    fn check_live(&self, supervisor: &Arc<Supervisor>, check: &SpecCheck) -> Result<(), Error> {
        let listing = supervisor.listing().ok_or_else(|| self.gone(supervisor))?;
        let mut specs = listing.tools.iter().map(|(spec, _)| spec);
        let live = specs.find(|spec| spec.name() == self.spec.name());
        let spec = live.ok_or_else(|| self.gone(supervisor))?.clone();
        if spec == self.spec {
            return Ok(());
        }
        let supervisor = Arc::downgrade(supervisor);
        let live = Self {
            spec,
            supervisor,
            pinned_in: None,
        };
        check.run(present(live, &listing.launch.presentation).spec())
    }

    fn gone(&self, supervisor: &Supervisor) -> Error {
        let (server, name) = (supervisor.name(), self.spec.name());
        let message = format!("the MCP server `{server}` no longer has the tool `{name}`");
        Error::new(ErrorKind::UnknownTool, message)
    }

    /// The result, and the session's lease if the server announced other tools during the call.
    async fn send(
        &self,
        supervisor: &Arc<Supervisor>,
        args: Arguments,
        cx: &Context,
    ) -> Result<(ToolResult, Option<Lease>), Error> {
        let (name, hints) = (self.spec.name(), self.spec.hints());
        let check = SpecCheck::of(cx, &self.spec);
        let check = check.map(|check| move || self.check_live(supervisor, check));
        let mut exchange = Exchange::new(supervisor, cx, hints.is_idempotent());
        exchange.check = check.as_ref().map(|check| check as _);

        // This tool may come from a cache or from before a restart, and be gone by now.
        let lease = exchange.connect().await?;
        let generation = lease.connection.launch().generation;
        if self.pinned_in.is_some_and(|it| it != generation) {
            let message = format!(
                "this caller's credentials have changed since `{name}` was listed. Call it again."
            );
            return Err(Error::new(ErrorKind::Unauthorized, message));
        }
        let listing = supervisor.listing();
        if listing.as_ref().is_some_and(|it| !it.listed.contains(name)) {
            return Err(self.gone(supervisor));
        }
        let mut params = Map::from_iter([
            ("name".into(), name.into()),
            ("arguments".into(), args.into()),
        ]);
        let connection = &lease.connection;
        if listing.is_some_and(|it| it.need_tasks.contains(name)) && !connection.is_stateless() {
            params.insert("task".into(), Map::new().into());
        }
        let (handler, launch) = (&connection.handler, connection.launch());
        let changes = handler.tool_changes();
        let call = async {
            let mut reply = exchange.run("tools/call", params.into()).await?;
            if task::is_announced_by(&reply) {
                reply = Box::pin(task::result(&reply, supervisor, &lease, cx)).await?;
            }
            reply::tool_result(reply, cx).await.map_err(|error| {
                let message = format!(
                    "the MCP server `{}` sent a malformed result: {error}",
                    launch.server
                );
                Error::new(ErrorKind::Other, launch.secrets.hide(message))
            })
        };
        let mut result = match call.await {
            // The server took the call, and it went wrong there: the tool ran and failed.
            Err(error) if error.kind() == ErrorKind::Other => error.into(),
            outcome => outcome?,
        };
        if result.is_error() && (launch.http.credentials.is_some() || launch.owner.is_some()) {
            for part in result.content_mut() {
                if let Content::Text { text, .. } = part {
                    *text = launch.secrets.hide_in_result(std::mem::take(text), true);
                }
            }
        }
        let has_changed_tools = handler.tool_changes() != changes;
        Ok((result, has_changed_tools.then_some(lease)))
    }
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let supervisor = self.supervisor.upgrade().ok_or_else(|| {
            let message = format!("the MCP server of `{}` is closed", self.spec.name());
            Error::new(ErrorKind::Closed, message)
        })?;
        let (result, outdated) = tokio::select! {
            biased;
            () = cx.cancelled() => return Err(Error::cancelled()),
            outcome = self.send(&supervisor, args, cx) => outcome?,
        };
        if let Some(lease) = outdated {
            // The model's next turn should have the tools that this call has brought.
            let refresh = Box::pin(refresh::tools(&supervisor, &lease));
            tokio::select! {
                _ = cx.untimed(tokio::time::timeout(MAX_REFRESH_WAIT, refresh)) => {}
                () = cx.cancelled() => {}
            }
        }
        Ok(result)
    }
}
