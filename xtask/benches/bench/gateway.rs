//! `serve` over HTTP, beside the Rust `mcp-proxy`, and with large results.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fixture_servers::{Listening, wait_until};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tempfile::TempDir;
use xshell::{Shell, cmd};
use xtask::process::{cpu_time, memory, own_memory, peak_memory};
use xtask::{peer, target};

use crate::bare::Bare;
use crate::http_client::{Client, WITH_SESSION};
use crate::light_client::LightClient;
use crate::measure::interleaved;
use crate::table::{KiB, report};

const PEER: &str = "mcp-proxy";
const PEER_PROGRAM: &str = "mcp-proxy/bin/mcp-proxy";
const CALLS: u32 = 10_000;
const SESSIONS: usize = 32;
const CALLS_PER_SESSION: usize = 50;

/// `mcp-proxy` before the demo server. It does not say which port it has taken.
struct Proxy {
    process: Child,
    url: String,
}

impl Proxy {
    async fn start(folder: &TempDir, server_flags: &[&str]) -> Result<Self> {
        let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let (port, server) = (address.port(), json!(target("release/demo-server")));
        let config = format!(
            "[proxy]\nname = 'bench'\nseparator = '_'\nlisten = {{ host = '127.0.0.1', port = {port} }}\n\
             [observability]\nlog_level = 'error'\n\
             [[backends]]\nname = 's'\ntransport = 'stdio'\ncommand = {server}\nargs = {server_flags:?}"
        );
        std::fs::write(folder.path().join("proxy.toml"), config)?;
        let process = Command::new(peer(PEER_PROGRAM))
            .args(["--config", "proxy.toml"])
            .current_dir(folder)
            .env_remove("RUST_LOG")
            .stdout(Stdio::null())
            .spawn()?;
        let url = format!("http://{address}/");
        let proxy = Self { process, url };
        let listens = || std::net::TcpStream::connect(address).is_ok();
        wait_until("mcp-proxy listens", listens).await;
        Ok(proxy)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

/// `toolnexus serve` before one server. Over HTTP it says its port on stderr, which is moved to stdout.
fn serve(folder: &TempDir, server: Value) -> Result<Command> {
    let config = json!({"s": server});
    std::fs::write(folder.path().join("mcp.json"), config.to_string())?;
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            r#"case "$*" in *--http*) exec "$@" 2>&1;; *) exec "$@";; esac"#,
            "sh",
        ])
        .arg(target("release/toolnexus"))
        .args(["serve", "--config", "mcp.json"])
        .current_dir(folder)
        .env("XDG_CACHE_HOME", folder.path())
        .env_remove("TOOLNEXUS_TOKEN");
    Ok(command)
}

async fn echo(client: &Client) -> Result<()> {
    let text = "x".repeat(100);
    let result = client.call(0, "s_echo", json!({"text": text})).await?;
    ensure!(result["content"][0]["text"] == text, "{result}");
    Ok(())
}

/// The CPU time that each of two gateways takes for an echo, as they are called in turns.
async fn cpu_of_echo([ours, theirs]: [&Client; 2], pids: [u32; 2]) -> Result<[Duration; 2]> {
    let rounds = async |count| {
        for _ in 0..count {
            echo(ours).await?;
            echo(theirs).await?;
        }
        anyhow::Ok([cpu_time(pids[0])?, cpu_time(pids[1])?])
    };
    let (before, after) = (rounds(CALLS / 10).await?, rounds(CALLS).await?);
    Ok([0, 1].map(|side| after[side].saturating_sub(before[side]) / CALLS))
}

/// The time that each of two gateways takes for the calls of many sessions. The sessions stay open
/// for as long as their clients are kept.
async fn all_at_once(urls: [&str; 2]) -> Result<([Duration; 2], [Vec<LightClient>; 2])> {
    let mut clients = [Vec::new(), Vec::new()];
    for _ in 0..SESSIONS {
        for (url, clients) in urls.iter().zip(&mut clients) {
            clients.push(LightClient::take_over(Client::open(None, url, true).await?).await?);
        }
    }
    let round = async |clients: &mut [LightClient]| {
        let calls = clients.iter_mut().map(async |client| {
            for _ in 0..CALLS_PER_SESSION {
                client.echo("s_echo").await?;
            }
            anyhow::Ok(())
        });
        try_join_all(calls).await.map(drop)
    };
    let [ours, theirs] = &mut clients;
    let times = interleaved(61, async || round(ours).await, async || round(theirs).await);
    Ok((times.await?, clients))
}

/// Takes a program out of the page cache, as a restart of the machine does. Linux maps a few MB
/// more of a file that has just been written, which would count against the program built last.
fn uncache(program: &Path) -> Result<()> {
    std::fs::File::open(program)?.sync_all()?;
    let sh = Shell::new()?;
    let uncache = cmd!(sh, "dd if={program} iflag=nocache count=0 status=none");
    Ok(uncache.quiet().run()?)
}

pub(crate) async fn beside_mcp_proxy() -> Result<()> {
    uncache(&target("release/toolnexus"))?;
    uncache(&peer(PEER_PROGRAM))?;
    let folder = TempDir::new()?;
    let start = async |flags: &[&str], server_flags: &[&str]| {
        let server = json!({"command": target("release/demo-server"), "args": server_flags});
        let ours = Listening::start(serve(&folder, server)?.args(["--http", "0"]).args(flags));
        anyhow::Ok((ours, Proxy::start(&folder, server_flags).await?))
    };
    let (ours, theirs) = start(&[], &[]).await?;
    let (url, pids) = (ours.url("/mcp"), [ours.pid(), theirs.process.id()]);
    let open = async |url| Client::open(None, url, true).await;
    let cpu = cpu_of_echo([&open(&url).await?, &open(&theirs.url).await?], pids).await?;
    report("CPU of an echo, in a session", PEER, cpu, 0.8);

    let (times, _sessions) = all_at_once([&url, &theirs.url]).await?;
    let what =
        format!("Time for {CALLS_PER_SESSION} echoes from each of {SESSIONS} sessions at once");
    report(&what, PEER, times, 0.8);
    let held = [KiB(memory(pids[0])?), KiB(memory(pids[1])?)];
    report("Memory after those", PEER, held, 1.0);
    let own = [KiB(own_memory(pids[0])?), KiB(own_memory(pids[1])?)];
    report("Without the pages of the program's file", PEER, own, None);

    let (ours, theirs) = start(&[], &["--poll"]).await?;
    let (times, _) = all_at_once([&ours.url("/mcp"), &theirs.url]).await?;
    report("The time, if the server polls its pipes", PEER, times, 0.8);

    // Each side gets a new process, so that what it keeps of requests is not in the memory above.
    let (ours, theirs) = start(&["--stateless"], &[]).await?;
    let pids = [ours.pid(), theirs.process.id()];
    let mut ours = Client::open(None, &ours.url("/mcp"), false).await?;
    let mut theirs = Client::open(None, &theirs.url, false).await?;
    // As it installs, the peer has no later revision.
    theirs.revision = WITH_SESSION;
    let newest = cpu_of_echo([&ours, &theirs], pids).await?;
    ours.revision = WITH_SESSION;
    let same = cpu_of_echo([&ours, &theirs], pids).await?;
    report("CPU of an echo without a session", PEER, same, 0.8);
    report(
        "The same, with ours in revision 2026-07-28",
        PEER,
        newest,
        0.8,
    );
    Ok(())
}

pub(crate) async fn large_results() -> Result<()> {
    for (megabytes, as_text) in [(10, false), (50, false), (10, true), (50, true)] {
        let size = megabytes * 1_000_000;
        // As text the rows take a little more than they do as data.
        let arguments =
            json!({"bytes": if as_text { size * 4 / 9 } else { size }, "asText": as_text});
        let (over_stdio, size) = added_over_stdio(&arguments).await?;
        let added = over_stdio.max(added_over_http(&arguments).await?);
        let what = match as_text {
            true => format!("One of {megabytes} MB, of which the text repeats the data"),
            false => format!("Memory that a structured result of {megabytes} MB adds"),
        };
        report(&what, "its size", [KiB(added), KiB(size / 1024)], 4.0);
    }
    Ok(())
}

fn serve_rows(folder: &TempDir) -> Result<Command> {
    let script = json!({"tools": [{"name": "rows", "inputSchema": {"type": "object"}}]});
    serve(
        folder,
        json!({"command": [target("release/fault-server"), script.to_string()]}),
    )
}

/// How far one result raises the peak memory of `serve`, and the size of that result.
async fn added_over_stdio(arguments: &Value) -> Result<(u64, u64)> {
    let folder = TempDir::new()?;
    let server = Bare::start(&mut serve_rows(&folder)?.into()).await?;
    let rows = async |arguments: &Value| {
        let call = serde_json::from_value(json!({"name": "s_rows", "arguments": arguments}))?;
        anyhow::Ok(server.client.call_tool(call).await?)
    };
    rows(&json!({})).await?;
    let pid = server.child.id().context("it has ended")?;
    let before = memory(pid)?;
    let result = rows(arguments).await?;
    ensure!(result.structured_content.is_some());
    let size = serde_json::to_vec(&result)?.len();
    Ok((peak_memory(pid)? - before, size as u64))
}

async fn added_over_http(arguments: &Value) -> Result<u64> {
    let folder = TempDir::new()?;
    let server = Listening::start(serve_rows(&folder)?.args(["--http", "0"]));
    let client = Client::open(None, &server.url("/mcp"), true).await?;
    client.call(0, "s_rows", json!({})).await?;
    let before = memory(server.pid())?;
    let result = client.call(0, "s_rows", arguments.clone()).await?;
    ensure!(result["structuredContent"]["rows"][1000]["id"] == 1000);
    Ok(peak_memory(server.pid())? - before)
}
