//! The flags that go with every command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use toolnexus::access::RedisStore;
use toolnexus::{Preset, Switches};
use toolnexus_io::home;

use super::parse_seconds;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Sources")]
pub(crate) struct Sources {
    /// An MCP config, as any client writes it. May repeat; the first server of a name wins
    #[arg(long = "config", value_name = "FILE", global = true)]
    pub(crate) configs: Vec<PathBuf>,
    /// Do not read your own config, which is read when no flag names a source or confines one
    #[arg(long, global = true)]
    pub(crate) no_config: bool,
    /// A folder of skills. May repeat
    #[arg(long = "skills", value_name = "DIR", global = true)]
    pub(crate) skill_dirs: Vec<PathBuf>,
    /// An A2A agent: its base URL, or the URL of its card. May repeat
    #[arg(long = "agent", value_name = "URL", global = true)]
    pub(crate) agents: Vec<String>,
    /// An OpenAPI document. May repeat. For credentials, use the `openapi` key of a config
    #[arg(long = "openapi", value_name = "FILE|URL", global = true)]
    pub(crate) documents: Vec<PathBuf>,
    /// Where the calls of each --openapi go, whatever servers it names
    #[arg(long, value_name = "URL", global = true, requires = "documents")]
    pub(crate) openapi_base_url: Option<String>,
    /// A folder of tagged R and Python functions. May repeat
    #[arg(long = "scripts", value_name = "DIR", global = true)]
    pub(crate) script_dirs: Vec<PathBuf>,
    /// Leave out the built-in tools
    #[arg(long, global = true)]
    pub(crate) no_builtins: bool,
    /// Which tools are loaded: default (all), minimal, discover or code
    #[arg(
        long,
        value_name = "NAME",
        global = true,
        default_value = "default",
        hide_default_value = true
    )]
    pub(crate) preset: Preset,
    /// Ids to switch on for this run, with commas between. A `-` before one turns it off
    #[arg(
        long = "tools",
        value_name = "SPEC",
        global = true,
        allow_hyphen_values = true
    )]
    pub(crate) switches: Vec<Switches>,
    /// Search by meaning too, with this OpenAI-compatible base URL. TOOLNEXUS_EMBEDDINGS_KEY is its key
    #[arg(long, value_name = "URL", global = true, requires = "embeddings_model")]
    pub(crate) embeddings_url: Option<String>,
    /// The model at --embeddings-url
    #[arg(long, value_name = "MODEL", global = true, requires = "embeddings_url")]
    pub(crate) embeddings_model: Option<String>,
    /// Confine the built-in file tools to this folder. bash is confined only by --sandbox
    #[arg(long, value_name = "DIR", global = true)]
    pub(crate) root: Option<PathBuf>,
    /// Leave out the built-in tools that change files
    #[arg(long, global = true)]
    pub(crate) read_only: bool,
    /// Let bash write only under the root (by default, this folder) and in a temporary folder. Linux only
    #[arg(long, global = true)]
    pub(crate) sandbox: bool,
    /// Like --sandbox, and keep bash off the network too
    #[arg(long, global = true)]
    pub(crate) no_network: bool,
    /// Like --sandbox, and let bash read only the root, the system's folders and what --readable names
    #[arg(long, global = true)]
    pub(crate) confine_reads: bool,
    /// Let the confined built-in tools read this too. May repeat
    #[arg(long, value_name = "PATH", global = true)]
    pub(crate) readable: Vec<PathBuf>,
    /// Let a sandboxed bash write in this folder too. May repeat
    #[arg(long, value_name = "DIR", global = true)]
    pub(crate) writable: Vec<PathBuf>,
    /// It is on in `run`, where one model makes all the calls.
    #[arg(skip)]
    pub(crate) refuses_stale_writes: bool,
    /// Let webfetch reach loopback and private addresses
    #[arg(long, global = true)]
    pub(crate) allow_private_network: bool,
    /// Turn off each tool that is new or has changed since `toolnexus lock` wrote this file
    #[arg(long, value_name = "FILE", global = true)]
    pub(crate) lock: Option<PathBuf>,
    /// Use the servers of a background gateway, and start it if there is none. Unix only
    #[arg(long, global = true)]
    pub(crate) shared: bool,
    /// How long a gateway that this starts goes on without a client [default: 600]
    #[arg(long, value_name = "SECONDS", global = true, requires = "shared", value_parser = parse_seconds)]
    pub(crate) shared_idle: Option<Duration>,
    /// Use each server's cached lists, and start it only for a call
    #[arg(long, global = true)]
    pub(crate) lazy: bool,
    /// Pass the whole environment to local servers
    #[arg(long, global = true)]
    pub(crate) inherit_env: bool,
    /// Keep tokens, sign-ins and limits in Redis or Valkey, encrypted with TOOLNEXUS_STORE_KEY. TOOLNEXUS_STORE sets it too
    #[arg(long, value_name = "URL", global = true, conflicts_with = "shared")]
    pub(crate) store: Option<String>,
    /// The store of that URL, once it is open.
    #[arg(skip)]
    pub(crate) opened_store: Option<RedisStore>,
    /// Keep each server's stderr and changes of state in this folder
    #[arg(long, value_name = "DIR", global = true)]
    pub(crate) log_dir: Option<PathBuf>,
}

impl Sources {
    /// Whether a flag names a source.
    pub(crate) fn names_any(&self) -> bool {
        let paths = [
            &self.configs,
            &self.skill_dirs,
            &self.documents,
            &self.script_dirs,
        ];
        !self.agents.is_empty() || paths.iter().any(|it| !it.is_empty())
    }

    /// Whether the user's own config is to be read. A flag that confines the built-ins leaves it
    /// unread, since its servers would not be confined.
    pub(crate) fn reads_user_config(&self) -> bool {
        let confines = self.root.is_some() || self.is_sandboxed() || self.read_only;
        !(self.no_config || self.names_any() || confines)
    }

    pub(crate) fn is_sandboxed(&self) -> bool {
        self.sandbox || self.no_network || self.confine_reads
    }

    /// Returns the flags again, with whole paths, for a process that may start in another folder.
    pub(crate) fn to_args(&self) -> Vec<OsString> {
        // With no `..`, a flag that is added later cannot be forgotten here.
        let Self {
            configs,
            no_config,
            skill_dirs,
            agents,
            documents,
            openapi_base_url,
            script_dirs,
            no_builtins,
            preset,
            switches,
            embeddings_url,
            embeddings_model,
            root,
            read_only,
            sandbox,
            no_network,
            confine_reads,
            readable,
            writable,
            refuses_stale_writes: _,
            allow_private_network,
            lock,
            shared,
            shared_idle,
            lazy,
            inherit_env,
            store,
            opened_store: _,
            log_dir,
        } = self;
        let switches = switches.iter().flat_map(Switches::iter);
        let switches = switches.map(|(id, on)| format!("{}{id}", if on { "" } else { "-" }));
        let (switches, idle) = (
            Vec::from_iter(switches),
            shared_idle.map(|it| it.as_secs_f64().to_string()),
        );
        let preset = (*preset != Preset::default()).then(|| preset.to_string());

        let mut args = Vec::new();
        for (flag, paths) in [
            ("--config", &configs[..]),
            ("--skills", skill_dirs),
            ("--openapi", documents),
            ("--scripts", script_dirs),
            ("--root", root.as_slice()),
            ("--readable", readable),
            ("--writable", writable),
            ("--lock", lock.as_slice()),
            ("--log-dir", log_dir.as_slice()),
        ] {
            args.extend(paths.iter().flat_map(|path| [flag.into(), whole(path)]));
        }
        for (flag, values) in [
            ("--agent", &agents[..]),
            ("--openapi-base-url", openapi_base_url.as_slice()),
            ("--preset", preset.as_slice()),
            ("--tools", &switches),
            ("--embeddings-url", embeddings_url.as_slice()),
            ("--embeddings-model", embeddings_model.as_slice()),
            ("--shared-idle", idle.as_slice()),
            ("--store", store.as_slice()),
        ] {
            args.extend(values.iter().flat_map(|value| [flag.into(), value.into()]));
        }
        let flags = [
            ("--no-config", no_config),
            ("--no-builtins", no_builtins),
            ("--read-only", read_only),
            ("--sandbox", sandbox),
            ("--no-network", no_network),
            ("--confine-reads", confine_reads),
            ("--allow-private-network", allow_private_network),
            ("--shared", shared),
            ("--lazy", lazy),
            ("--inherit-env", inherit_env),
        ];
        args.extend(flags.iter().filter(|it| *it.1).map(|it| it.0.into()));
        args
    }
}

/// A URL, and a path that starts with a variable, stay as they are.
fn whole(path: &Path) -> OsString {
    let text = path.to_string_lossy();
    let is_path = !text.contains("://") && !text.starts_with(['$', '{']);
    let whole = is_path.then(|| std::path::absolute(home::expand(path)).ok());
    whole.flatten().unwrap_or_else(|| path.to_owned()).into()
}
