//! The toolkit of `run --shared`. The built-ins are its own, since they ask for approval with a diff
//! and need this process's environment. All other tools come from the gateway, as one MCP server.

use serde_json::json;
use toolnexus::{Preset, Switches, Toolkit, ToolkitBuilder, literal};

use crate::args::Sources;
use crate::console::Console;

const SOURCE: &str = "mcp:shared";

pub(super) fn builder(sources: &Sources) -> anyhow::Result<ToolkitBuilder> {
    // A model discovers tools here, where what it loads can join its list, and its scripts run here, where
    // their calls are approved. Under any other preset
    // the gateway chooses its tools, and all of those are loaded.
    let (mut there, mut switches) = (sources.clone(), sources.switches.clone());
    match sources.preset {
        Preset::Discover | Preset::Code => there.preset = Preset::default(),
        _ => switches.push(Switches::from_iter([(SOURCE, true)])),
    }
    let program = std::env::current_exe()?.into_os_string();
    let words = [program, "serve".into()].into_iter().chain(there.to_args());
    let command = Vec::from_iter(words.map(|word| literal(&word.to_string_lossy())));
    // The gateway has its own limits on a call.
    let server =
        json!({"command": command, "prefix": "", "inheritEnv": true, "timeout": 3_600_000});

    let configs = sources.read_configs()?;
    let mut sections = configs.iter().flat_map(|config| &config.sections);
    let builtins = sections.find(|section| section.key == "builtins");
    let skills = configs.iter().flat_map(|config| &config.skills);
    let skills = skills.chain(&sources.skill_dirs).filter(|it| it.exists());
    let here = Sources {
        configs: Vec::new(),
        no_config: true,
        skill_dirs: Vec::new(),
        agents: Vec::new(),
        documents: Vec::new(),
        script_dirs: Vec::new(),
        lock: None,
        lazy: false,
        readable: skills.chain(&sources.readable).cloned().collect(),
        switches,
        ..sources.clone()
    };
    let config =
        json!({"mcpServers": {"shared": server}, "builtins": builtins.map(|it| &it.value)});
    Ok(here.builder()?.mcp_config(config))
}

/// Passes on the warnings of the gateway, which is the one that knows the sources and their ids.
pub(super) fn warn(console: &Console, toolkit: &Toolkit) {
    let report = toolkit.report();
    let Some(gateway) = report.source(SOURCE) else {
        return;
    };
    let said = gateway.details().filter(|(label, _)| *label == "stderr");
    said.for_each(|(_, text)| console.note(text.trim_end()));
    if let Some(cause) = gateway.status().cause() {
        console.note(format_args!("warning: the shared gateway failed: {cause}"));
    }
}
