use std::time::Duration;

use toolnexus::Toolkit;
use toolnexus::mcp::{McpServer, McpServerConfig};

use super::Outcome;
use crate::args::{Serve, Sources};
use crate::{load, output, signals};

pub(super) async fn run(sources: &Sources, args: Serve) -> anyhow::Result<Outcome> {
    let builder = sources
        .builder()?
        .builtins_only_if_configured(!args.builtins)
        .watch(true);
    // Always let upstream servers ask questions. Whether one of our clients can answer them is not
    // known until it makes a call.
    let toolkit = builder
        .mcp_options(|options| options.elicitation(true))
        .build()
        .await?;
    let outcome = serve(&toolkit, args).await;
    toolkit.close().await?;
    outcome
}

async fn serve(toolkit: &Toolkit, args: Serve) -> anyhow::Result<Outcome> {
    let stop = signals::listen()?;
    let server = McpServer::start(toolkit.clone(), server_config(args)).await?;
    match server.url() {
        Some(url) => output::note(format_args!("Serving at {url}")),
        None if crate::is_interactive() => {
            output::note("Serving on stdio, for an MCP client to run. Ctrl-C stops it.")
        }
        None => {}
    }
    let warn = async {
        toolkit.ready().await;
        let mut last = toolkit.report();
        load::warn(&last);
        // Poll for new notices. When a watched file is saved with an error, the tools stay as they
        // were, so this warning is the only sign of it.
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            let report = toolkit.report();
            let new_notices = report
                .notices()
                .iter()
                .filter(|notice| !last.notices().contains(notice));
            new_notices.for_each(|notice| output::note(format_args!("warning: {notice}")));
            last = report;
        }
    };
    tokio::select! {
        () = server.finished() => {}
        () = stop => {}
        () = warn => {}
    }
    tokio::select! {
        outcome = server.shutdown() => Ok(outcome.map(|()| Outcome::Done)?),
        () = signals::listen()? => Ok(Outcome::Interrupted),
    }
}

fn server_config(args: Serve) -> McpServerConfig {
    let mut config = args
        .http
        .map_or_else(McpServerConfig::stdio, McpServerConfig::http);
    config = args
        .allow_host
        .into_iter()
        .fold(config, McpServerConfig::allow_host);
    config = args
        .allow_origin
        .into_iter()
        .fold(config, McpServerConfig::allow_origin);
    config = args
        .audit
        .into_iter()
        .fold(config, McpServerConfig::audit_file);
    if let (Some(_), Some(token)) = (args.http, std::env::var_os("TOOLNEXUS_TOKEN")) {
        config = config.bearer_token(token.to_string_lossy().trim());
    }
    config
        .stateless(args.stateless)
        .max_name_length(args.max_name_length)
        .audit_arguments(args.audit_arguments)
}
