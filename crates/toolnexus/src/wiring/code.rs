//! Gives the preset `code` its tool, in a build that has one.

use std::sync::Arc;

use toolnexus_core::{Tool, ToolSpec};

#[cfg(feature = "code")]
use crate::toolkit::discover;

pub(crate) const HAS_CODE: bool = cfg!(feature = "code");

/// The tool `run_code`. It is made once for a toolkit, since it counts the scripts that run.
#[derive(Default)]
pub(crate) struct Code {
    #[cfg(feature = "code")]
    config: toolnexus_code::CodeConfig,
    tool: std::sync::OnceLock<Arc<dyn Tool>>,
}

#[cfg(feature = "code")]
impl Code {
    pub(crate) fn tool(&self) -> Option<&Arc<dyn Tool>> {
        let join = |spec: ToolSpec| {
            let description = format!(
                "{} Find the tools with `discover_tools` first.",
                spec.description()
            );
            discover::with_origin(spec.with_description(description))
        };
        let make = || self.config.clone().into_tool().map_spec(join);
        Some(self.tool.get_or_init(|| Arc::new(make())))
    }

    pub(crate) fn declarations<'a>(tools: impl IntoIterator<Item = &'a ToolSpec>) -> String {
        toolnexus_code::declarations(tools)
    }
}

#[cfg(not(feature = "code"))]
impl Code {
    pub(crate) fn tool(&self) -> Option<&Arc<dyn Tool>> {
        self.tool.get()
    }

    pub(crate) fn declarations<'a>(_: impl IntoIterator<Item = &'a ToolSpec>) -> String {
        String::new()
    }
}

#[cfg(feature = "code")]
impl crate::ToolkitBuilder {
    /// Sets the limits of the scripts of [`Preset::Code`](crate::Preset::Code), and where they run.
    /// It does not choose that preset. By default each script runs on a thread.
    pub fn code(mut self, config: toolnexus_code::CodeConfig) -> Self {
        self.wiring.code.config = config;
        self
    }
}
