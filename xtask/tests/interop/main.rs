//! Tests against programs that we did not write. `cargo xtask interop` installs them, and puts
//! them on the `PATH`.
#![cfg(test)]

mod agents;
mod browser;
mod builtins;
mod clients;
mod code;
#[cfg(target_os = "linux")]
mod coding_agents;
mod conformance;
mod conformance_fixture;
mod desktop;
mod env_files;
mod llama;
mod monitoring;
mod oauth;
mod oidc;
mod openapi;
mod providers;
mod python;
mod replicas;
mod rig;
mod scripts;
mod sign_ins;
mod strict_clients;
mod team;
mod tls;
mod typescript;

use std::path::{Path, PathBuf};
use std::process::Command;

use fixture_servers::{Listening, wait_until};
use serde_json::{Value, json};
use toolnexus::{Answer, Toolkit};

fn script(name: &str) -> PathBuf {
    xtask::root().join("xtask/peers/python").join(name)
}

fn python(name: &str) -> Command {
    let mut command = Command::new(xtask::peer("python/bin/python"));
    command
        .arg("-B")
        .arg(script(name))
        .env("FASTMCP_LOG_LEVEL", "ERROR");
    command
}

/// `toolnexus serve` over these servers. Their config and their cache are in `folder`.
fn serve_command(folder: &Path, servers: &Value) -> Vec<String> {
    let config = folder.join("mcp.json");
    std::fs::write(&config, servers.to_string()).unwrap();
    // A client passes only a few of its own variables on to a server.
    vec![
        "env".to_owned(),
        format!("XDG_CACHE_HOME={}", folder.display()),
        xtask::target("debug/toolnexus").display().to_string(),
        "serve".to_owned(),
        "--config".to_owned(),
        config.display().to_string(),
        // On a busy machine a Python server can take longer to start than the default allows.
        "--startup-wait=120".to_owned(),
    ]
}

/// The same on HTTP, behind the bearer token `secret`.
fn serve_http(folder: &Path, servers: &Value, flags: &[&str]) -> Listening {
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"exec "$@" 2>&1"#, "sh"])
        .args(serve_command(folder, servers));
    Listening::start(
        command
            .args(["--http", "0"])
            .args(flags)
            .env("TOOLNEXUS_TOKEN", "secret"),
    )
}

/// A port for a program that cannot pick one itself.
fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// nginx in `folder`, with this in its `http` block, once it listens on `port`.
async fn nginx(folder: &Path, port: u16, http: &str) -> Listening {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; user root; pid pid; events {{}}
        http {{ access_log off; {temporary} {http} }}"
    );
    std::fs::write(folder.join("nginx.conf"), config).unwrap();
    let start = format!("echo {port}; exec nginx -p . -c nginx.conf -e errors.log");
    let nginx = Listening::start(Command::new("sh").args(["-c", &start]).current_dir(folder));
    let listens = || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
    wait_until("nginx listens", listens).await;
    nginx
}

/// A Node program, held to loopback.
fn node(program: &str) -> Command {
    let mut command = Command::new(xtask::peer("node/node_modules/.bin").join(program));
    command.env(
        "NODE_OPTIONS",
        format!("--require {:?}", xtask::peer("node/loopback.cjs")),
    );
    command
}

/// A toolkit of the server `s`, whose every form is answered with the name Ada.
async fn connect(entry: &Value) -> Toolkit {
    let ada = async |request: toolnexus::Request| {
        Answer::accept(request.id()).with_data(json!({"name": "Ada"}))
    };
    let toolkit = Toolkit::builder()
        .mcp_config(json!({"s": entry}))
        .builtins(false)
        .wait_for(ada);
    let toolkit = toolkit.build().await.unwrap();
    assert_eq!(
        toolkit.mcp_status()["s"],
        toolnexus::Status::Connected,
        "{entry}"
    );
    toolkit
}

async fn output(toolkit: &Toolkit, tool: &str, args: Value) -> String {
    let result = toolkit.execute(tool, args).await.unwrap();
    assert!(!result.is_error(), "{result:?}");
    result.output()
}

fn detail(toolkit: &Toolkit, source: &str, label: &str) -> String {
    let report = toolkit.report();
    let mut details = report.source(source).unwrap().details();
    details
        .find(|(name, _)| *name == label)
        .unwrap()
        .1
        .to_owned()
}
