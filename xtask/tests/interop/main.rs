//! Tests against programs that we did not write. `cargo xtask interop` installs them, and puts
//! them on the `PATH`.
#![cfg(test)]

mod conformance;
mod desktop;
mod oauth;
mod providers;
mod python;
mod typescript;

use std::path::PathBuf;
use std::process::Command;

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
