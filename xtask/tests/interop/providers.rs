//! Our envelopes, against the types of the providers' own Python SDKs.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use toolnexus::Toolkit;
use toolnexus::llm::{Style, ToolSchemas};

use crate::python;

fn sdks_take(envelopes: &[Value]) -> Result<(), String> {
    let mut command = python("provider_types.py");
    let mut check = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = String::from_iter(envelopes.iter().map(|envelope| format!("{envelope}\n")));
    check
        .stdin
        .take()
        .unwrap()
        .write_all(lines.as_bytes())
        .unwrap();
    let output = check.wait_with_output().unwrap();
    output
        .status
        .success()
        .then_some(())
        .ok_or(String::from_utf8(output.stderr).unwrap())
}

/// The tests of `toolnexus-llm` show that these files are what we read and write.
#[test]
fn the_sdks_take_the_fixtures() {
    let fixture = |style: &Style| {
        let file = xtask::root().join(format!("fixtures/providers/{}.json", style.as_str()));
        let mut envelopes: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        envelopes["style"] = style.as_str().into();
        envelopes
    };
    sdks_take(&Vec::from_iter(Style::ALL.iter().map(fixture))).unwrap();
}

#[tokio::test]
async fn the_sdks_take_the_tools_of_real_servers_and_our_own() {
    let servers = json!({"everything": {"command": "mcp-server-everything"}, "git": {"command": "mcp-server-git"}});
    let tools = Toolkit::builder()
        .mcp_config(servers)
        .build()
        .await
        .unwrap()
        .tools();
    assert!(tools.len() > 30);
    let envelopes = |style: &Style| json!({"style": style.as_str(), "tools": ToolSchemas::new(*style, &tools).unwrap().tools()});
    sdks_take(&Vec::from_iter(Style::ALL.iter().map(envelopes))).unwrap();
}

#[test]
fn the_check_refuses_a_wrong_envelope() {
    let unknown_key = json!({"style": "anthropic", "tools": [{"name": "t", "input_schema": {"type": "object"}, "parameters": {}}]});
    assert!(
        sdks_take(&[unknown_key])
            .unwrap_err()
            .contains("does not know")
    );
    let deep = json!({"style": "anthropic", "messages": [{"role": "user", "content": [{"type": "tool_result"}]}]});
    assert!(sdks_take(&[deep]).unwrap_err().contains("ValidationError"));
}
