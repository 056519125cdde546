//! An input is the config of an MCP client, whose keys say which.
//!
//! An install keeps every other entry, and an uninstall brings the old ones back. Installing or
//! importing twice is the same as once, and a command that fails changes nothing.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use toolnexus_clients::{Client, Gateway, Setup};
use toolnexus_io::document::{parse_json, parse_toml};

use super::write;

pub(super) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // An import looks whether the relative path of a command exists.
    if text.contains("..") {
        return;
    }
    let (client, file, key) = client_of(&text);
    let folder = TempDir::new().unwrap();
    let home = folder.path();
    let (file, ours) = (home.join(file), home.join("ours/config.json"));
    let setup = Setup::new(home, &ours, home.join("store"));
    let gateway = Gateway::new(home.join("toolnexus"), ["serve"]).config(&ours);
    let read = |file: &Path| fs::read_to_string(file).unwrap_or_default();
    write(&file, &*text);

    if setup.install(client, &gateway).is_err() {
        return assert_eq!(read(&file), text);
    }
    let (before, installed) = (parse(client, &text), read(&file));
    let after = parse(client, &installed);
    assert!(after[key]["toolnexus"].is_object(), "{installed}");
    assert_eq!(others(after, key), others(before.clone(), key));
    setup.install(client, &gateway).unwrap();
    assert_eq!(read(&file), installed);
    setup.uninstall(client).unwrap();
    // An entry of ours that was there already goes too.
    if before[key].get("toolnexus").is_some() {
        return;
    }
    assert_eq!(read(&file), text);

    setup.import(&[client]).unwrap();
    let imported = read(&ours);
    setup.import(&[client]).unwrap();
    assert_eq!(read(&ours), imported);

    if setup.replace(client, &gateway, |_| true).is_err() {
        return assert_eq!(read(&file), text);
    }
    // Once the user has changed the file, the servers must be put back one by one.
    write(&file, read(&file) + "\n");
    setup.uninstall(client).unwrap();
    let restored = parse(client, &read(&file));
    assert_eq!(restored[key].get("toolnexus"), None);
    assert_eq!(others(restored, key), others(before, key));
}

/// Returns a client, its file on Linux, and the key of its servers.
fn client_of(text: &str) -> (Client, &'static str, &'static str) {
    let usual = [
        (Client::ClaudeCode, ".claude.json", "mcpServers"),
        (Client::Cursor, ".cursor/mcp.json", "mcpServers"),
        (Client::Gemini, ".gemini/settings.json", "mcpServers"),
        (
            Client::Windsurf,
            ".codeium/windsurf/mcp_config.json",
            "mcpServers",
        ),
    ][text.len() % 4];
    let all = [
        usual,
        (Client::Codex, ".codex/config.toml", "mcp_servers"),
        (Client::Zed, ".config/zed/settings.json", "context_servers"),
        (Client::VsCode, ".config/Code/User/mcp.json", "servers"),
        (Client::Opencode, ".config/opencode/opencode.json", "mcp"),
    ];
    let found = all.into_iter().find(|(.., key)| text.contains(key));
    found.unwrap_or(usual)
}

fn parse(client: Client, text: &str) -> Value {
    let parse = match client {
        Client::Codex => parse_toml,
        _ => parse_json,
    };
    parse(text.strip_prefix('\u{FEFF}').unwrap_or(text)).unwrap()
}

/// Returns the servers and the other settings, without what an install adds.
fn others(config: Value, key: &str) -> [Value; 2] {
    let mut settings = config.as_object().cloned().unwrap_or_default();
    let servers = settings.remove(key).unwrap_or_default();
    let mut servers = servers.as_object().cloned().unwrap_or_default();
    servers.remove("toolnexus");
    if let Some(Value::Array(names)) = settings.get_mut("mcp").and_then(|it| it.get_mut("allowed"))
    {
        names.retain(|name| name != "toolnexus");
    }
    [servers.into(), settings.into()]
}
