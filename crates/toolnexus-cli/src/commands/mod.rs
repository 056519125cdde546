mod access;
mod call;
mod clients;
mod completions;
mod content;
mod describe;
mod library;
mod lock;
mod login;
pub(crate) mod query;
mod remote_status;
mod run;
mod search;
pub(crate) mod serve;
mod skills;
mod status;
mod tools;

use serde::{Deserialize, Serialize};
use toolnexus::{Toolkit, ToolkitBuilder, name};

use crate::args::{Cli, Command, Query, Serve};
use crate::console::Console;
use crate::{shared, signals};

/// How a command ended, if it did not return an error. This decides the exit status.
#[derive(Serialize, Deserialize)]
pub(crate) enum Outcome {
    Done,
    Failed,
    Interrupted,
}

pub(crate) async fn run(cli: Cli) -> anyhow::Result<Outcome> {
    let Cli {
        command,
        mut sources,
    } = cli;
    if let Command::Query(Query::Status {
        source,
        url: Some(url),
        json,
    }) = &command
    {
        return remote_status::run(url, source.as_deref(), *json).await;
    }
    anyhow::ensure!(
        cfg!(unix) || !sources.shared,
        "--shared needs a Unix socket, which this system lacks. Let your clients share `serve --http` instead"
    );
    // Whoever serves the built-ins has chosen what a client gets.
    sources.no_config |= matches!(&command, Command::Serve(args) if args.builtins);
    sources.refuses_stale_writes = matches!(command, Command::Run(_));
    if !matches!(
        command,
        Command::Clients(_) | Command::Completions { .. } | Command::Stop | Command::Token { .. }
    ) {
        sources.opened_store = access::open_store(&sources).await?;
        sources.advise_if_unconfigured();
    }
    match command {
        Command::Clients(command) => clients::run(command, &sources).await,
        Command::Query(mut query) => {
            query::read_inputs(&mut query)?;
            if sources.shared
                && let Some(outcome) = shared::ask(&sources, &query).await?
            {
                return Ok(outcome);
            }
            let needed = query::needed(&query, sources.preset);
            let builder = sources.builder()?.mcp_options(|it| it.only_needed(needed));
            let run = async |toolkit: &Toolkit| query::run(toolkit, &Console::local(), query).await;
            with_toolkit(builder, run).await
        }
        Command::Skills { json } => skills::run(&sources, json).await,
        Command::Serve(Serve {
            as_gateway: Some(_),
            ..
        }) => shared::be_gateway(&sources).await,
        Command::Serve(args) => serve::run(&sources, args).await,
        Command::Run(args) => run::run(&sources, args).await,
        Command::Lock { check } => lock::run(sources, check).await,
        Command::Token {
            name,
            roles,
            access,
        } => access::token(name, roles, access).await,
        Command::Stop => shared::stop(&sources).await,
        Command::Login { server } => login::login(&sources, &server).await,
        Command::Logout { server } => login::logout(&sources, &server).await,
        Command::Completions { shell, words } if words.is_empty() => completions::script(shell),
        Command::Completions { words, .. } => completions::next_words(words).await,
    }
}

/// Runs a command, and closes the toolkit however that ends.
async fn with_toolkit(
    builder: ToolkitBuilder,
    command: impl AsyncFnOnce(&Toolkit) -> anyhow::Result<Outcome>,
) -> anyhow::Result<Outcome> {
    let toolkit = builder.build().await?;
    // The handlers are installed before any child process starts. The runtime has one thread and
    // this task has not yielded, so no source has begun to load.
    let stop = signals::listen()?;
    let outcome = tokio::select! {
        outcome = command(&toolkit) => outcome,
        () = stop => Ok(Outcome::Interrupted),
    };
    toolkit.close().await?;
    outcome
}

fn unknown(kind: &str, wanted: &str, known: &[&str]) -> String {
    let advice = name::did_you_mean(wanted, known.iter().copied()).unwrap_or_else(|| match known {
        [] => "Name its config with --config FILE.".to_owned(),
        _ => format!("There are: {}.", known.join(", ")),
    });
    format!("unknown {kind} `{wanted}`. {advice}")
}
