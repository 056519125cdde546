//! The sources that the arguments name.

use std::time::Duration;

use indicatif::ProgressBar;
use toolnexus::builtins::{BuiltinsConfig, Sandbox};
use toolnexus::mcp::{FileTokenStore, McpConfig, McpOptions};
use toolnexus::{Report, Status, Toolkit, ToolkitBuilder};

use crate::args::Sources;
use crate::output;

const TICK: Duration = Duration::from_millis(100);

impl Sources {
    pub(crate) async fn config(&self) -> anyhow::Result<McpConfig> {
        let mut config = McpConfig::default();
        for file in &self.configs {
            config = config.merge(McpConfig::load(file).await?);
        }
        Ok(config)
    }

    /// A builder whose sources load in the background.
    pub(crate) fn builder(
        &self,
        config: McpConfig,
        has_builtins: bool,
    ) -> anyhow::Result<ToolkitBuilder> {
        let options = self.mcp_options();
        let builder = Toolkit::builder()
            .in_background(true)
            .builtins(self.builtins()?.enabled(has_builtins));
        let builder = builder.mcp_config(config);
        let builder = self
            .skill_dirs
            .iter()
            .fold(builder, ToolkitBuilder::skills_dir);
        Ok(builder.mcp_options(|_| options))
    }

    fn builtins(&self) -> anyhow::Result<BuiltinsConfig> {
        let config = BuiltinsConfig::new()
            .read_only(self.read_only)
            .allow_private_network(self.allow_private_network);
        let config = self.root.iter().fold(config, BuiltinsConfig::root);
        Ok(match (self.sandbox, self.no_network) {
            (false, _) => config,
            (true, false) => config.sandbox(Sandbox::new()?),
            (true, true) => config.sandbox(Sandbox::offline()?),
        })
    }

    pub(crate) fn mcp_options(&self) -> McpOptions {
        let mut options = McpOptions::new()
            .inherit_env(self.inherit_env)
            .elicitation(crate::is_interactive());
        if let Some(data) = dirs::data_local_dir() {
            options = options.token_store(FileTokenStore::new(data.join("toolnexus/tokens")));
        }
        match dirs::cache_dir().filter(|_| self.lazy) {
            Some(cache) => options.lazy(cache.join("toolnexus")),
            None => options,
        }
    }
}

/// Waits for the sources that are `wanted`, and shows on a terminal which are still missing.
pub(crate) async fn wait(toolkit: &Toolkit, wanted: impl Fn(&Report) -> bool) {
    let spinner = Spinner::new();
    while tokio::time::timeout(TICK, toolkit.ready()).await.is_err() {
        let report = toolkit.report();
        let loading = report
            .sources()
            .iter()
            .filter(|source| *source.status() == Status::Connecting);
        let loading: Vec<&str> = loading
            .filter(|source| wanted(source))
            .map(|source| source.id().name())
            .collect();
        let is_partial = !report.sources().iter().all(&wanted);
        if loading.is_empty() && is_partial {
            return;
        }
        spinner.show(&format!("Waiting for {}", loading.join(", ")));
    }
}

/// Warns of each source that failed, and counts what else `status` has to say.
pub(crate) fn warn(report: &Report) {
    report
        .notices()
        .iter()
        .for_each(|notice| output::note(format_args!("warning: {notice}")));
    for source in report.sources() {
        let (id, name) = (source.id(), source.id().name());
        match (source.status(), source.notices()) {
            (Status::NeedsSignIn, _) => output::note(format_args!(
                "warning: {id} needs a sign-in: run `toolnexus login {name}`"
            )),
            (Status::Failed(cause), _) => {
                let cause = cause.lines().next().unwrap_or_default();
                output::note(format_args!(
                    "warning: {id} failed: {cause} (see `toolnexus status {name}`)"
                ));
            }
            (_, []) => {}
            (_, [notice]) => output::note(format_args!("warning: {id}: {notice}")),
            (_, [notice, more @ ..]) => {
                let more = more.len();
                output::note(format_args!(
                    "warning: {id}: {notice} (and {more} more; see `toolnexus status {name}`)"
                ));
            }
        }
    }
}

/// One line on stderr that comes and goes. It shows only on a terminal.
#[derive(Clone)]
pub(crate) struct Spinner(ProgressBar);

impl Spinner {
    pub(crate) fn new() -> Self {
        Self(ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear))
    }

    pub(crate) fn show(&self, message: &str) {
        self.0
            .set_message(output::summary(&output::printable(message)));
        self.0.tick();
    }

    pub(crate) fn clear(&self) {
        self.0.finish_and_clear();
    }
}
