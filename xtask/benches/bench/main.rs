//! Each figure is a ratio to a baseline from the same run. `cargo xtask bench` builds what they need.

mod access;
mod agents;
#[path = "../bare.rs"]
mod bare;
mod builds;
mod builtins;
mod builtins_memory;
mod code;
mod compaction;
mod discovery;
mod gateway;
#[path = "../http_client.rs"]
mod http_client;
mod isolation;
mod light_client;
mod llm;
mod mcp;
mod measure;
mod openapi;
mod probe;
mod prompt_cache;
mod rivals;
mod serve;
mod shared;
mod skills;
mod table;
mod warm_start;

use futures_util::FutureExt;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with("--"));
    let benchmarks = [
        ("skills", skills::load().boxed_local()),
        ("mcp-call", mcp::call().boxed_local()),
        ("mcp-start", mcp::start().boxed_local()),
        ("mcp-lazy", mcp::lazy().boxed_local()),
        ("mcp-reconnect", mcp::reconnect().boxed_local()),
        ("serve-call", serve::call().boxed_local()),
        ("serve-proxy", serve::beside_fastmcp().boxed_local()),
        ("serve-http", gateway::beside_mcp_proxy().boxed_local()),
        ("serve-large", gateway::large_results().boxed_local()),
        ("serve-load", serve::load().boxed_local()),
        ("serve-start", warm_start::lists().boxed_local()),
        ("serve-shared", shared::gateway().boxed_local()),
        ("serve-neighbours", isolation::neighbours().boxed_local()),
        ("serve-refusal", isolation::refusal().boxed_local()),
        ("access-call", access::call().boxed_local()),
        ("access-idle", access::idle().boxed_local()),
        ("builtins-search", builtins::search().boxed_local()),
        ("builtins-size", builtins::size().boxed_local()),
        ("builtins-patch", builtins_memory::patch().boxed_local()),
        ("builtins-fetch", builtins_memory::fetch().boxed_local()),
        ("tools-discover", discovery::bytes().boxed_local()),
        ("tools-scale", discovery::scale().boxed_local()),
        ("tools-recall", discovery::recall().boxed_local()),
        ("code-tasks", code::tasks().boxed_local()),
        ("code-speed", code::speed().boxed_local()),
        ("llm-loop", llm::turns().boxed_local()),
        ("llm-cache", prompt_cache::mounts().boxed_local()),
        (
            "llm-compaction",
            async { compaction::thousand_turns() }.boxed_local(),
        ),
        ("agents", agents::tasks().boxed_local()),
        ("openapi-load", openapi::load().boxed_local()),
        ("openapi-large", openapi::large().boxed_local()),
        ("rivals-server", rivals::server().boxed_local()),
        ("rivals-function", rivals::function().boxed_local()),
        ("rivals-files", rivals::files().boxed_local()),
        ("builds", async { builds::clean() }.boxed_local()),
    ];
    table::head();
    for (name, benchmark) in benchmarks {
        if filter.as_ref().is_none_or(|filter| name.contains(filter)) {
            table::note(&format!("**{name}**"));
            benchmark.await?;
        }
    }
    Ok(())
}
