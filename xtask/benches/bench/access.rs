//! What identity, roles and limits cost a gateway.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fixture_servers::Listening;
use reqwest::{Method, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus::access::add_token;
use xtask::process::{cpu_time, memory};
use xtask::{peer, target};

use crate::http_client::Client;
use crate::measure::interleaved;
use crate::table::{Figure, report};

const CALLS: u32 = 20_000;
const CALLERS: usize = 1000;
const TOOLS: usize = 500;
const AUDIENCE: &str = "https://tools.example.com/mcp";
/// Its limits are counted, and never reached.
const ROLE: &str = "version = 1
    [roles.reader]
    tools = ['mcp:s', 'many_*', '-many_tool_7*']
    calls_per_minute = 1000000
    calls_in_flight = 100
";

#[derive(Clone, Copy)]
struct Bytes(u64);

impl Figure for Bytes {
    fn amount(self) -> f64 {
        self.0 as f64
    }

    fn shown(self) -> String {
        format!("{:.1} KiB", self.amount() / 1024.0)
    }
}

/// A gateway in `folder`, before the demo server and a server with many tools.
fn serve(folder: &TempDir, flags: &[&str]) -> Result<Listening> {
    let tool = |n| json!({"name": format!("tool_{n}"), "description": "Does one of the many things that it can do."});
    let many = json!({"tools": Value::from_iter((0..TOOLS).map(tool))});
    let servers = json!({
        "s": {"command": target("release/demo-server")},
        "many": {"command": target("release/fault-server"), "args": [many.to_string()]},
    });
    std::fs::write(folder.path().join("mcp.json"), servers.to_string())?;
    Ok(Listening::start(
        Command::new("sh")
            .args(["-c", r#"ulimit -n 4096 && exec "$@" 2>&1"#, "sh"])
            .arg(target("release/toolnexus"))
            .args(["serve", "--http", "0", "--config", "mcp.json"])
            .args(flags)
            .current_dir(folder)
            .env("XDG_CACHE_HOME", folder.path())
            .env_remove("TOOLNEXUS_TOKEN"),
    ))
}

async fn jwt(provider: &Listening) -> Result<String> {
    let form = format!("grant_type=client_credentials&scope=tools&resource={AUDIENCE}");
    let request = reqwest::Client::new()
        .post(provider.url("/token"))
        .body(form);
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let reply = request.basic_auth("job", Some("secret")).send().await?;
    let token = reply.json::<Value>().await?["access_token"].take();
    Ok(token.as_str().context("the provider gave no token")?.into())
}

pub(crate) async fn call() -> Result<()> {
    let provider = Listening::start(
        Command::new(peer("conda/bin/node"))
            .arg(peer("node/identity-provider.mjs"))
            .arg(AUDIENCE)
            .stderr(Stdio::null()),
    );
    let (folder, issuer) = (TempDir::new()?, provider.url(""));
    let file = folder.path().join("access.toml");
    std::fs::write(
        &file,
        format!("{ROLE}[jwt]\nissuer = '{issuer}'\naudience = '{AUDIENCE}'"),
    )?;
    let named = add_token(&file, "ada", ["reader"]).await?;
    let (ours, plain) = (
        serve(&folder, &["--access", "access.toml"])?,
        serve(&folder, &[])?,
    );

    for (kind, token) in [
        ("a named token", named.secret()),
        ("a JWT", &jwt(&provider).await?),
    ] {
        for (how, with_session) in [("in a session", true), ("stateless", false)] {
            let clients = [
                Client::open(Some(token), &ours.url("/mcp"), with_session).await?,
                Client::open(None, &plain.url("/mcp"), with_session).await?,
            ];
            let echo = async |at: usize| {
                let result = clients[at].call(0, "s_echo", json!({"text": "hi"})).await?;
                ensure!(result["content"][0]["text"] == "hi", "{result}");
                Ok(())
            };
            let used = || anyhow::Ok([cpu_time(ours.pid())?, cpu_time(plain.pid())?]);
            interleaved(1000, async || echo(0).await, async || echo(1).await).await?;
            let before = used()?;
            interleaved(
                CALLS as usize,
                async || echo(0).await,
                async || echo(1).await,
            )
            .await?;
            // `interleaved` makes a tenth more, to warm up.
            let (after, calls) = (used()?, CALLS + CALLS / 10);
            let each: [Duration; 2] = [0, 1].map(|at| (after[at] - before[at]) / calls);
            let what = format!("CPU of an echo with {kind}, a role and limits, {how}");
            report(&what, "with no token", each, 1.1);
        }
    }
    Ok(())
}

pub(crate) async fn idle() -> Result<()> {
    let (folder, mut tokens) = (TempDir::new()?, Vec::new());
    let file = folder.path().join("access.toml");
    std::fs::write(&file, ROLE)?;
    for n in 0..=CALLERS {
        tokens.push(add_token(&file, format!("user-{n}"), ["reader"]).await?);
    }
    let each = async |flags: &[&str], with_session, with_stream| {
        let (gateway, mut before, mut kept) = (serve(&folder, flags)?, None, Vec::new());
        for token in &tokens {
            kept.push(visit(&gateway, token.secret(), with_session, with_stream).await?);
            // The first caller makes the gateway load what all callers share.
            before = before.or(Some(memory(gateway.pid())?));
        }
        let added = memory(gateway.pid())?.saturating_sub(before.unwrap_or_default());
        anyhow::Ok(Bytes((added << 10) / CALLERS as u64))
    };
    let (flags, limit) = (["--access", "access.toml"], Bytes(50 << 10));
    let what = format!("Memory for each of {CALLERS} idle callers of {TOOLS} tools");
    report(
        &what,
        "the limit",
        [each(&flags, false, false).await?, limit],
        1.0,
    );
    for (what, with_stream) in [("With a session", false), ("And its event stream", true)] {
        let ours = each(&flags, true, with_stream).await?;
        report(what, "the limit", [ours, limit], 1.0);
        let anonymous = each(&[], true, with_stream).await?;
        report("The same", "with no access file", [ours, anonymous], None);
    }
    Ok(())
}

/// Makes a call, and leaves only the session behind, and the stream on which it would hear of changes.
async fn visit(
    gateway: &Listening,
    token: &str,
    with_session: bool,
    with_stream: bool,
) -> Result<Option<Response>> {
    let client = Client::open(Some(token), &gateway.url("/mcp"), with_session).await?;
    let result = client.call(0, "many_tool_1", json!({})).await?;
    ensure!(result["isError"] != true, "{result}");
    Ok(match with_stream {
        true => Some(
            client
                .request(Method::GET)
                .send()
                .await?
                .error_for_status()?,
        ),
        false => None,
    })
}
