//! Builds a toolkit from the command-line arguments, and waits for its sources to load.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use toolnexus::builtins::{BuiltinsConfig, Sandbox};
use toolnexus::code::CodeConfig;
use toolnexus::http::OpenApiConfig;
use toolnexus::llm::OpenAiEmbedder;
use toolnexus::mcp::{FileTokenStore, McpOptions};
use toolnexus::{RedisTokenStore, Report, Scope, Status, Switches, Toolkit, ToolkitBuilder};
use toolnexus_io::config::{Config, ConfigInput};

use crate::args::Sources;
use crate::console::Console;
use crate::output;

const PROJECT_FILE: &str = ".toolnexus/tools.toml";
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// After this long, what a command waits for is also said where there is no terminal for a spinner.
const SLOW_START: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Sources {
    /// A builder whose sources load in the background.
    pub(crate) fn builder(&self) -> anyhow::Result<ToolkitBuilder> {
        let options = self.mcp_options();
        let builder = Toolkit::builder()
            .in_background(true)
            .code(CodeConfig::new().process(own_program()))
            .agents(&self.agents)
            .builtins(self.builtins()?.enabled(!self.no_builtins));
        let builder = self
            .config_files()
            .into_iter()
            .fold(builder, ToolkitBuilder::mcp_config)
            .mcp_options(|_| options);
        let builder = self.lock.iter().fold(builder, ToolkitBuilder::lock_file);
        let builder = self
            .skill_dirs
            .iter()
            .fold(builder, ToolkitBuilder::skills_dir);
        let builder = self
            .script_dirs
            .iter()
            .fold(builder, ToolkitBuilder::scripts_dir);
        let document = |place| {
            self.openapi_base_url
                .iter()
                .fold(OpenApiConfig::new(place), OpenApiConfig::base_url)
        };
        let builder = self
            .documents
            .iter()
            .map(document)
            .fold(builder, ToolkitBuilder::openapi);
        let builder = scope_files().fold(builder, |builder, (scope, file)| {
            builder.scope_file(scope, file)
        });
        let builder = builder.preset(self.preset).scope(
            Scope::Runtime,
            self.switches.iter().flat_map(Switches::iter).collect(),
        );
        let key = std::env::var("TOOLNEXUS_EMBEDDINGS_KEY").unwrap_or_default();
        Ok(match (&self.embeddings_url, &self.embeddings_model) {
            (Some(url), Some(model)) => {
                builder.embedder(OpenAiEmbedder::new(url, model).api_key(key))
            }
            _ => builder,
        })
    }

    /// A builder that tells servers what `serve` does, since what a server lists can depend on that.
    ///
    /// Servers may always ask questions and offer pages there. Whether one of its clients can use
    /// them is not known until it comes.
    pub(crate) fn builder_for_serving(&self) -> anyhow::Result<ToolkitBuilder> {
        let offer = |options: McpOptions| options.elicitation(true).apps(true);
        Ok(self.builder()?.mcp_options(offer))
    }

    /// The configs that are named, or else the user's own.
    pub(crate) fn config_files(&self) -> Vec<PathBuf> {
        match self.reads_user_config() {
            true => Vec::from_iter(user_config().filter(|file| file.exists())),
            false => self.configs.clone(),
        }
    }

    /// Reads the configs, for a command that needs a part of them without a toolkit.
    pub(crate) fn read_configs(&self) -> anyhow::Result<Vec<Config>> {
        let read = |file| Ok(Config::read(ConfigInput::File(file))?);
        self.config_files().into_iter().map(read).collect()
    }

    /// Says how to get a config, if the user has none and has named no source.
    pub(crate) fn advise_if_unconfigured(&self) {
        if self.reads_user_config() && self.config_files().is_empty() {
            output::note(
                "note: you have no config yet. `toolnexus import` makes one from your MCP clients, \
                 `toolnexus add` adds a server, and --config FILE names another.",
            );
        }
    }

    fn builtins(&self) -> anyhow::Result<BuiltinsConfig> {
        let config = BuiltinsConfig::new()
            .read_only(self.read_only)
            .refuse_stale_writes(self.refuses_stale_writes)
            .allow_private_network(self.allow_private_network);
        // A sandbox implies a root, by default the current folder. Confining `bash` would be
        // pointless if the file tools could still write anywhere.
        let is_sandboxed = self.is_sandboxed();
        let root = self.root.clone().or(is_sandboxed.then(|| ".".into()));
        for path in self.readable.iter().chain(&self.writable) {
            anyhow::ensure!(
                toolnexus_io::home::expand(path).exists(),
                "{} does not exist",
                path.display()
            );
        }
        let config = root.into_iter().fold(config, BuiltinsConfig::root);
        let config = self.readable.iter().fold(config, BuiltinsConfig::readable);
        let config = self.writable.iter().fold(config, BuiltinsConfig::writable);
        let sandbox = match (is_sandboxed, self.no_network) {
            (false, _) => return Ok(config),
            (true, false) => Sandbox::new()?,
            (true, true) => Sandbox::offline()?,
        };
        Ok(config.sandbox(if self.confine_reads {
            sandbox.confine_reads()
        } else {
            sandbox
        }))
    }

    pub(crate) fn mcp_options(&self) -> McpOptions {
        let mut options = McpOptions::new()
            .inherit_env(self.inherit_env)
            .expect_callers(false)
            // What a server lists can depend on these two, and a lock has what `serve` gets.
            .elicitation(crate::is_interactive() || self.lock.is_some())
            .apps(self.lock.is_some());
        if let Some(store) = &self.opened_store {
            options = options.token_store(RedisTokenStore::new(store.clone()));
        } else if let Some(data) = dirs::data_local_dir() {
            options = options.token_store(FileTokenStore::new(data.join("toolnexus/tokens")));
        }
        match cache_dir() {
            Some(cache) if self.lazy => options.lazy(cache),
            Some(cache) => options.fill_cache(cache),
            None => options,
        }
    }
}

/// On Linux this path leads to the running program even after an upgrade has replaced its file.
fn own_program() -> PathBuf {
    let running = Some(PathBuf::from("/proc/self/exe")).filter(|it| it.exists());
    let file = running.or_else(|| std::env::current_exe().ok());
    file.unwrap_or_else(|| "toolnexus".into())
}

/// Returns the path of the user's own config, which need not exist.
pub(crate) fn user_config() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("toolnexus").join("config.json"))
}

pub(crate) fn cache_dir() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("toolnexus"))
}

/// Returns the file that stores each scope's tool switches. The project's file is the nearest one
/// in the current folder or above it. If there is none, it is a new one in the current folder.
pub(crate) fn scope_files() -> impl Iterator<Item = (Scope, PathBuf)> {
    let here = std::env::current_dir().unwrap_or_default();
    let mut above = here.ancestors().map(|folder| folder.join(PROJECT_FILE));
    let files = [
        (
            Scope::Global,
            dirs::config_dir().map(|config| config.join("toolnexus/tools.toml")),
        ),
        (
            Scope::Project,
            above
                .find(|file| file.exists())
                .or(Some(here.join(PROJECT_FILE))),
        ),
        (
            Scope::Session,
            std::env::var_os("TOOLNEXUS_SESSION")
                .filter(|file| !file.is_empty())
                .map(PathBuf::from),
        ),
    ];
    files
        .into_iter()
        .filter_map(|(scope, file)| Some((scope, file?)))
}

/// Waits until the `wanted` sources have loaded. The others get a short grace period, so that one
/// which fails quickly can still be warned about. The console is told which sources are still
/// loading.
pub(crate) async fn wait(toolkit: &Toolkit, console: &Console, wanted: impl Fn(&Report) -> bool) {
    let began = Instant::now();
    while tokio::time::timeout(POLL_INTERVAL, toolkit.ready())
        .await
        .is_err()
    {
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
        if loading.is_empty() && is_partial && began.elapsed() > GRACE_PERIOD {
            break;
        }
        if !loading.is_empty() {
            let message = format!("Waiting for {}", loading.join(", "));
            console.waiting(message, began.elapsed() > SLOW_START);
        }
    }
    console.clear();
}

pub(crate) fn warn(console: &Console, report: &Report) {
    warnings(report).iter().for_each(|it| console.note(it));
}

/// Returns a warning for each source that has a problem. If a source has several notices, it has the
/// first and says how many more `toolnexus status` would show.
pub(crate) fn warnings(report: &Report) -> Vec<String> {
    let of_source = |source: &Report| {
        let (id, name) = (source.id(), source.id().name());
        Some(match (source.status(), source.notices()) {
            (Status::NeedsSignIn, _) => {
                format!("{id} needs a sign-in: run `toolnexus login {name}`")
            }
            (Status::Failed(cause), _) => {
                let cause = cause.lines().next().unwrap_or_default();
                format!("{id} failed: {cause} (see `toolnexus status {name}`)")
            }
            (_, []) => return None,
            (_, [notice]) => format!("{id}: {notice}"),
            (_, [notice, more @ ..]) => {
                format!(
                    "{id}: {notice} (and {} more; see `toolnexus status {name}`)",
                    more.len()
                )
            }
        })
    };
    let own = report.notices().iter().map(ToString::to_string);
    let all = own.chain(report.sources().iter().filter_map(of_source));
    all.map(|warning| format!("warning: {warning}")).collect()
}
