use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context as _, anyhow};
use toolnexus::{Report, State, Status, Toolkit};
use toolnexus_clients::{Client, Gateway, Setup};
use toolnexus_io::home;

use super::{UNCHANGED, show};
use crate::args::Sources;
use crate::commands::{Outcome, with_toolkit};
use crate::console::Console;
use crate::{load, output};

pub(super) struct Flags {
    pub(super) replace: bool,
    pub(super) dry_run: bool,
}

pub(super) async fn run(
    setup: Setup,
    sources: &Sources,
    client: Client,
    flags: Flags,
) -> anyhow::Result<Outcome> {
    sources.advise_if_unconfigured();
    anyhow::ensure!(
        sources.names_any() || sources.reads_user_config(),
        "the entry would serve nothing, since these flags leave your own config unread; name it with --config FILE"
    );
    let gateway = gateway(sources)?;
    let install = |setup: &Setup, has_loaded: &dyn Fn(&str) -> bool| match flags.replace {
        true => setup.replace(client, &gateway, has_loaded),
        false => setup.install(client, &gateway),
    };
    // This also finds a file that cannot be edited before any server is started.
    let planned = install(&setup.clone().dry_run(true), &|_| true)?;
    warn_if_seldom_shared(sources)?;
    if flags.dry_run {
        return show(&planned, true, UNCHANGED);
    }

    let mut loaded = HashSet::new();
    let outcome = load(sources, &mut loaded).await?;
    if matches!(outcome, Outcome::Interrupted) {
        return Ok(outcome);
    }
    let report = install(&setup, &|name| loaded.contains(name))?;
    show(&report, false, UNCHANGED)?;
    if !report.files.is_empty() {
        output::note(format_args!(
            "Restart {client} to get the tools. `toolnexus uninstall {client}` undoes this."
        ));
    }
    Ok(outcome)
}

fn gateway(sources: &Sources) -> anyhow::Result<Gateway> {
    let args = ["serve".into()].into_iter().chain(sources.to_args());
    let args = args
        .map(OsString::into_string)
        .collect::<Result<Vec<_>, _>>();
    let args =
        args.map_err(|arg| anyhow!("{} is not UTF-8, as a config must be", arg.display()))?;
    let mut gateway = Gateway::new(program()?, args);
    for config in sources.config_files() {
        gateway = gateway.config(std::path::absolute(home::expand(config))?);
    }
    Ok(gateway)
}

/// A link on the `PATH` is preferred, since a package manager moves the program itself at an upgrade.
fn program() -> anyhow::Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find this program")?;
    let (name, real) = (
        program.file_name().unwrap_or_default(),
        program.canonicalize()?,
    );
    let path = std::env::var_os("PATH").unwrap_or_default();
    let link = std::env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|link| link.is_absolute() && link.canonicalize().is_ok_and(|it| it == real));
    Ok(link.unwrap_or(program))
}

/// `import` keeps the environment that a server had in its client, which has this cost.
fn warn_if_seldom_shared(sources: &Sources) -> anyhow::Result<()> {
    let configs = sources.read_configs()?;
    let servers = configs.iter().flat_map(|config| &config.servers);
    let inheriting = servers.filter(|server| server.entry["inheritEnv"] == true);
    let names = Vec::from_iter(inheriting.map(|server| server.name.as_str()));
    if sources.shared && !names.is_empty() {
        output::note(format_args!(
            "note: sessions share a gateway only if all their variables but a terminal's are equal, as long as these servers have `inheritEnv`: {}. Name what each needs in `env_vars` instead",
            names.join(", ")
        ));
    }
    Ok(())
}

/// Starts every source once, which fills the cache, and collects the names of the servers that work.
async fn load(sources: &Sources, loaded: &mut HashSet<String>) -> anyhow::Result<Outcome> {
    // A cached list would not show that a server starts.
    let live = Sources {
        lazy: false,
        ..sources.clone()
    };
    with_toolkit(live.builder_for_serving()?, async |toolkit: &Toolkit| {
        let console = Console::local();
        load::wait(toolkit, &console, |_| true).await;
        let (report, tools) = (toolkit.report(), toolkit.availability());
        load::warn(&console, &report);
        let is_served = |source: &&Report| {
            let own = Vec::from_iter(tools.iter().filter(|it| it.source() == source.id()));
            source.id().kind() == "mcp"
                && matches!(source.status(), Status::Ready | Status::Connected)
                // A lock or a switch can turn all of a server's tools off.
                && (own.is_empty() || own.iter().any(|it| it.state() != State::Off))
        };
        let served = report.sources().iter().filter(is_served);
        loaded.extend(served.map(|source| source.id().name().to_owned()));
        let mut sources = report.sources().iter();
        Ok(
            match sources.any(|source| source.status().cause().is_some()) {
                true => Outcome::Failed,
                false => Outcome::Done,
            },
        )
    })
    .await
}
