use std::collections::HashSet;
use std::time::Duration;

use toolnexus::access::Access;
use toolnexus::mcp::{McpConfig, McpOptions, McpServer, McpServerConfig, SignIns};
use toolnexus::{ServeAccess, Toolkit, ToolkitBuilder};

use super::{Outcome, access};
use crate::args::{Serve, Sources};
use crate::{load, log_queue, output, shared, signals};

/// How often the server is asked for new problems. Those of the sources cost more to find, and are
/// looked for at every eighth time.
const POLL: Duration = Duration::from_millis(250);
/// A team has many people, each with several clients, and few clients end their sessions.
const MAX_TEAM_SESSIONS: usize = 16_384;

pub(super) async fn run(sources: &Sources, args: Serve) -> anyhow::Result<Outcome> {
    if std::env::var_os("TOOLNEXUS_ANCESTRY").is_some() {
        for file in sources.config_files().iter().filter(|file| file.is_file()) {
            McpConfig::load(file)
                .await?
                .check_is_not_served_by_parent()?;
        }
    }
    if sources.shared {
        anyhow::ensure!(
            args.http.is_none(),
            "--shared is for `serve` on stdio; clients share a server on --http as it is"
        );
        return shared::serve(sources, args).await;
    }
    let builder = builder(sources)?.builtins_only_if_configured(!args.builtins);
    let access = match &args.access {
        Some(file) => Some(access::open(file, sources).await?),
        None => None,
    };
    let sign_ins = args.public_url.as_deref().map(SignIns::at).transpose()?;
    let sign_ins = sign_ins.or_else(|| access::sign_ins_at_resource(access.as_ref()?));
    let (sign_ins, has_callers) = (sign_ins.unwrap_or_default(), access.is_some());
    let shared = sign_ins.clone();
    let builder = builder.mcp_options(move |it| it.expect_callers(has_callers).sign_ins(shared));
    let toolkit = access.iter().fold(builder, ToolkitBuilder::access);
    let toolkit = toolkit.build().await?;
    if access.is_some() {
        access::warn_of_builtins(&toolkit, sources).await;
    }
    let outcome = serve(&toolkit, access.as_ref(), sign_ins, args).await;
    toolkit.close().await?;
    outcome
}

/// A builder for a toolkit that runs for long, and answers from the cache while its servers start.
pub(crate) fn builder(sources: &Sources) -> anyhow::Result<ToolkitBuilder> {
    let cache = load::cache_dir().filter(|_| !sources.lazy);
    Ok(sources
        .builder_for_serving()?
        .watch(true)
        .mcp_options(|options| cache.into_iter().fold(options, McpOptions::warm_start)))
}

async fn serve(
    toolkit: &Toolkit,
    access: Option<&Access>,
    sign_ins: SignIns,
    args: Serve,
) -> anyhow::Result<Outcome> {
    let stop = signals::listen()?;
    let transport = args
        .http
        .map_or_else(McpServerConfig::stdio, McpServerConfig::http);
    let transport = match access {
        Some(access) => transport
            .access(access)
            .sign_ins(sign_ins)
            .max_sessions(MAX_TEAM_SESSIONS),
        None => transport,
    };
    let server = McpServer::start(toolkit.clone(), server_config(transport, args)).await?;
    match server.url() {
        Some(url) => output::note(format_args!("Serving at {url}")),
        None if crate::is_interactive() => {
            output::note("Serving on stdio, for an MCP client to run. Ctrl-C stops it.")
        }
        None => {}
    }
    let (mut of_server, mut of_sources) = (Warned::default(), Warned::default());
    let server_warnings = || {
        server
            .notices()
            .into_iter()
            .map(|it| format!("warning: {it}"))
    };
    // When a watched file is saved with an error, or a server dies, the tools stay as they were. A
    // warning is then the only sign of it.
    let warn = async {
        let _ = tokio::time::timeout(POLL, toolkit.ready()).await;
        for round in (0..8).cycle() {
            of_server.update(server_warnings());
            if round == 0 {
                of_sources.update(load::warnings(&toolkit.report()));
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::select! {
        () = server.finished() => {}
        () = stop => {}
        () = warn => {}
    }
    of_server.update(server_warnings());
    of_sources.update(load::warnings(&toolkit.report()));
    tokio::select! {
        outcome = server.shutdown() => Ok(outcome.map(|()| Outcome::Done)?),
        () = signals::listen()? => Ok(Outcome::Interrupted),
    }
}

/// The warnings that have been printed and still hold.
#[derive(Default)]
struct Warned(HashSet<String>);

impl Warned {
    fn update(&mut self, current: impl IntoIterator<Item = String>) {
        let last = std::mem::take(&mut self.0);
        for warning in current {
            if !last.contains(&warning) {
                log_queue::to_stderr(&(output::printable(&warning) + "\n"));
            }
            self.0.insert(warning);
        }
    }
}

pub(crate) fn server_config(mut config: McpServerConfig, args: Serve) -> McpServerConfig {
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
    // With an access file, this token is one among the others.
    let token = std::env::var_os("TOOLNEXUS_TOKEN").filter(|_| args.access.is_none());
    if let (Some(_), Some(token)) = (args.http, token) {
        config = config.bearer_token(token.to_string_lossy().trim());
    }
    config
        .monitoring(args.http.is_some())
        .stateless(args.stateless)
        .startup_wait(args.startup_wait)
        .max_name_length(args.max_name_length)
        .audit_arguments(args.audit_arguments)
}
