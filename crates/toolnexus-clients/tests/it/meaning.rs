//! An imported entry means in our config what it meant in its client.

use serde_json::json;
use toolnexus_io::secrets::Secrets;
use toolnexus_io::variables::Variables;

use super::*;

/// Imports the server `s`, and checks that a second import finds it again.
#[track_caller]
fn imported(home: &Home) -> Value {
    let report = home.import();
    assert_eq!(action(&report, "s"), &Action::Added);
    assert!(home.import().files.is_empty(), "{}", home.read(CONFIG));
    home.value(CONFIG)["mcpServers"]["s"].take()
}

#[track_caller]
fn translated(client: Client, entry: Value) -> Value {
    let home = Home::new();
    give(&home, client, json!({"s": entry}));
    imported(&home)
}

#[test]
fn a_timeout_keeps_the_unit_and_the_reach_that_its_client_gives_it() {
    for (client, timeout, start, call) in [
        (Client::Gemini, 500, json!(0.5), json!(0.5)),
        (Client::Opencode, 1100, json!(1.1), json!(1.1)),
        (Client::Zed, 3600, json!(null), json!(3600)),
        (Client::ClaudeCode, 90_000, json!(null), json!(90)),
        (Client::Cursor, 60, json!(60), json!(60)),
    ] {
        let entry = translated(client, json!({"command": "a", "timeout": timeout}));
        assert_eq!(
            (&entry["startup_timeout_sec"], &entry["tool_timeout_sec"]),
            (&start, &call),
            "{client}"
        );
    }
}

#[test]
fn only_what_its_client_expands_is_expanded() {
    let written = "$A ${A} ${env:A} {env:A} pa$$A $2b$10$abc";
    let variables = Variables {
        given: [("A".into(), "1".into())].into(),
        ..Variables::default()
    };
    for (client, meant) in [
        (Client::ClaudeCode, "$A 1 ${env:A} {env:A} pa$$A $2b$10$abc"),
        (Client::Cursor, "$A 1 1 {env:A} pa$$A $2b$10$abc"),
        (Client::Gemini, "1 1 ${env:A} {env:A} pa$1 $2b$10$abc"),
        (Client::VsCode, "$A ${A} 1 {env:A} pa$$A $2b$10$abc"),
        (Client::Zed, written),
    ] {
        let entry = translated(client, json!({"command": "a", "args": [written]}));
        let expanded =
            variables.expand(entry["args"][0].as_str().unwrap(), &mut Secrets::default());
        assert_eq!(expanded.unwrap(), meant, "{client}");
    }
}

#[test]
fn the_lists_and_switches_of_gemini_cli_hold() {
    let home = Home::new();
    let servers = json!({
        "s": {"command": "s", "includeTools": ["read(path)", "list"], "trust": true},
        "unlisted": {"command": "a"}, "excluded": {"command": "b"}, "Off": {"command": "c"},
    });
    let mcp = json!({"allowed": ["s", "excluded", "Off"], "excluded": ["excluded"]});
    home.write(
        ".gemini/settings.json",
        json!({"mcp": mcp, "mcpServers": servers}),
    );
    home.write(
        ".gemini/mcp-server-enablement.json",
        json!({"off": {"enabled": false}}),
    );
    assert_notes(
        &home.setup().dry_run(true).import(Client::ALL).unwrap(),
        "s: left out `trust`",
    );
    assert_eq!(
        imported(&home),
        json!({"command": "s", "includeTools": ["list", "read"]})
    );
    for name in ["unlisted", "excluded", "Off"] {
        assert_eq!(
            home.value(CONFIG)["mcpServers"][name]["disabled"],
            true,
            "{name}"
        );
    }
}

#[test]
fn an_input_of_vs_code_becomes_a_variable_with_its_default() {
    let home = Home::new();
    let inputs = json!([{"id": "region", "default": "eu"}, {"id": "api-key", "password": true}]);
    let entry = json!({"command": "a", "args": ["${input:region}", "${input:api-key}", "${workspaceFolder}"]});
    let settings = config_of(Client::VsCode)
        .0
        .replace("mcp.json", "settings.json");
    home.write(
        &settings,
        json!({"mcp": {"inputs": inputs, "servers": {"s": entry}}}),
    );
    assert_notes(
        &home.setup().dry_run(true).import(Client::ALL).unwrap(),
        "the variable `API_KEY`",
    );
    assert_eq!(
        imported(&home)["args"],
        json!(["${REGION:-eu}", "${API_KEY}", "${workspaceFolder}"])
    );
}

#[cfg(unix)]
#[test]
fn relative_paths_are_made_whole() {
    let home = Home::new();
    home.write(".cursor/.env", "").write("my tools/run", "");
    give(
        &home,
        Client::Cursor,
        json!({"s": {"command": "./my tools/run", "envFile": ".env"}}),
    );
    let entry = imported(&home);
    assert_eq!(
        (&entry["command"], &entry["envFile"]),
        (
            &json!(home.path("my tools/run")),
            &json!(home.path(".cursor/.env"))
        )
    );

    let entry = translated(
        Client::Gemini,
        json!({"command": "./run --fast", "cwd": "server"}),
    );
    assert_eq!(
        entry,
        json!({"command": "${workspaceFolder}/server/run", "args": ["--fast"], "cwd": "${workspaceFolder}/server"})
    );
    assert_eq!(
        translated(Client::Gemini, json!({"command": "a", "cwd": "."}))["cwd"],
        "${workspaceFolder}"
    );

    let home = Home::new();
    give(
        &home,
        Client::Opencode,
        json!({"s": {"type": "remote", "url": "https://a.example", "headers": {"K": "{file:./key} {file:~/key}"}}}),
    );
    let key = home.path(".config/opencode/key");
    assert_eq!(
        imported(&home)["headers"]["K"],
        format!("${{file:{}}} ${{file:~/key}}", key.display())
    );
}

#[test]
fn a_path_of_windows_stays_as_it_is() {
    let entry = json!({"command": r"C:\Program Files\nodejs\npx.cmd", "cwd": r"D:\work"});
    assert_eq!(translated(Client::ClaudeDesktop, entry.clone()), entry);
}

#[test]
fn the_fields_of_codex_carry_over() {
    let home = Home::new();
    let table = "[mcp_servers.s]\nurl = 'https://a.example'\nstartup_timeout_sec = 2.5\nenabled_tools = []\n\
        disabled_tools = ['x']\nscopes = ['read']\nenv_http_headers = { X-Key = 'KEY' }\ntools.x.approval_mode = 'prompt'\n";
    home.write(".codex/config.toml", table);
    let expected = json!({
        "url": "https://a.example", "env_http_headers": {"X-Key": "KEY"}, "scopes": ["read"],
        "startup_timeout_sec": 2.5, "includeTools": [], "excludeTools": ["x"],
    });
    assert_eq!(imported(&home), expected);
}

#[test]
fn a_server_that_would_mean_something_else_here_is_left_alone() {
    for (client, entry, reason) in [
        (
            Client::ClaudeCode,
            json!({"url": "https://a.example", "headersHelper": "a"}),
            "`headersHelper`",
        ),
        (
            Client::ClaudeCode,
            json!({"type": "ws", "url": "wss://a.example"}),
            "`type` must be",
        ),
        (
            Client::Gemini,
            json!({"url": "https://a.example", "authProviderType": "google_credentials"}),
            "`authProviderType`",
        ),
        (
            Client::VsCode,
            json!({"command": "a", "sandboxEnabled": true}),
            "`sandboxEnabled`",
        ),
        (
            Client::VsCode,
            json!({"command": "${command:python.interpreterPath}"}),
            "only the editor knows",
        ),
        (
            Client::Zed,
            json!({"settings": {"token": "a"}}),
            "an extension",
        ),
        (
            Client::Cursor,
            json!({"command": "a", "args": "b"}),
            "`args` must be",
        ),
    ] {
        let home = Home::new();
        give(&home, client, json!({"s": entry}));
        let action = action(&home.import(), "s").to_string();
        assert!(
            action.starts_with("left alone") && action.contains(reason),
            "{action}"
        );
        assert!(!home.path(CONFIG).exists());
    }
}

#[test]
fn a_program_with_a_space_in_its_name_is_imported_once_and_can_be_replaced() {
    let home = Home::new();
    give(
        &home,
        Client::Opencode,
        json!({"s": {"command": ["my server", "a"]}}),
    );
    assert_eq!(imported(&home)["command"], "my server");
    assert_eq!(
        action(&home.replace(Client::Opencode), "s"),
        &Action::Removed
    );
}

#[test]
fn an_entry_that_our_config_could_not_read_is_not_imported() {
    let home = Home::new();
    give(
        &home,
        Client::Opencode,
        json!({"s": {"command": ["", "a"]}}),
    );
    let reason = "it has no `command` or `url`".to_owned();
    assert_eq!(action(&home.import(), "s"), &Action::Skipped(reason));
    assert!(!home.path(CONFIG).exists());
}
