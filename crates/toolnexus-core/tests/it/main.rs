//! The behaviour of core, through its public API.
#![cfg(test)]

mod approval;
mod arguments;
mod bounded;
mod context;
mod contract;
mod functions;
mod guards;
mod handler;
mod names;
mod size;
mod span;
mod wire;

use std::sync::Arc;

use toolnexus_core::{FnTool, Guards, ToolList};

fn source(tool: FnTool) -> ToolList {
    ToolList::new("test", [tool])
}

fn guarded(guards: Guards, tool: FnTool) -> ToolList {
    ToolList::new("test", [guards.wrap(Arc::new(tool))])
}
