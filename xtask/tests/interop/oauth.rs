//! Sign-in, storage and refresh, against FastMCP's authorization server.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fixture_servers::Listening;
use serde_json::{Value, json};
use toolnexus::mcp::{FileTokenStore, McpSource};
use toolnexus::{Answer, Context, ErrorKind, Request, RequestKind, Status, Step, Toolkit};

use crate::{output, python};

async fn open(server: &Listening, tokens: &Path) -> Toolkit {
    let store = FileTokenStore::new(tokens);
    let toolkit = Toolkit::builder()
        .mcp_config(json!({"s": {"url": server.url("/mcp")}}))
        .builtins(false);
    toolkit
        .mcp_options(|options| options.token_store(store))
        .build()
        .await
        .unwrap()
}

async fn browse(request: Request) -> Answer {
    assert_eq!(request.kind(), RequestKind::Authorization);
    assert!(
        request
            .url()
            .unwrap()
            .contains("code_challenge_method=S256")
    );
    let page = reqwest::get(request.url().unwrap())
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_eq!(page, "You can close this page now.");
    Answer::accept(request.id())
}

fn token_file(folder: &Path) -> Option<PathBuf> {
    let mut files = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files.find(|file| file.extension().unwrap() == "json")
}

#[tokio::test]
async fn tokens_are_got_stored_refreshed_and_forgotten() {
    let (server, home) = (
        Listening::start(&mut python("oauth_server.py")),
        tempfile::tempdir().unwrap(),
    );
    let tokens = home.path().join("tokens");
    let first = open(&server, &tokens).await;
    assert_eq!(first.mcp_status()["s"], Status::NeedsSignIn);
    assert_eq!(
        first.execute("s_ping", json!({})).await.unwrap_err().kind(),
        ErrorKind::Unauthorized
    );

    let source = first.source::<McpSource>("mcp:s").unwrap();
    let declines =
        Context::new().with_wait_for(async |request: Request| Answer::decline(request.id()));
    assert_eq!(
        source.login(&declines).await.unwrap_err().to_string(),
        "the sign-in to `s` failed: it was declined"
    );
    source
        .login(&Context::new().with_wait_for(browse))
        .await
        .unwrap();
    assert_eq!(output(&first, "s_ping", json!({})).await, "pong");

    let file = token_file(&tokens).unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&tokens), mode(&file)], [0o700, 0o600]);
    let stored = || serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()).unwrap();
    let before = stored();
    assert_eq!(before["version"], 1);

    // Two programs share the store, and each refresh token is good once.
    let second = open(&server, &tokens).await;
    output(&second, "s_expire", json!({})).await;
    assert_eq!(
        tokio::join!(
            output(&first, "s_ping", json!({})),
            output(&second, "s_ping", json!({}))
        ),
        ("pong".into(), "pong".into())
    );
    assert_ne!(
        stored()["token"]["refresh_token"],
        before["token"]["refresh_token"]
    );

    // With no refresh left, the call itself asks. This browser is on another machine.
    output(&second, "s_expire", json!({"refresh_too": true})).await;
    let mut handler = second.handler("s_ping").await.unwrap();
    let Step::Ask(request) = handler.start(json!({})).await.unwrap() else {
        panic!("no question")
    };
    assert_eq!(second.mcp_status()["s"], Status::NeedsSignIn);
    let far_away = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let redirect = far_away.get(request.url().unwrap()).send().await.unwrap();
    let pasted = json!({"url": redirect.headers()["location"].to_str().unwrap()});
    let step = handler
        .answer(Answer::accept(request.id()).with_data(pasted))
        .await
        .unwrap();
    assert!(matches!(step, Step::Done(result) if result.output() == "pong"));

    let newer = std::fs::read_to_string(&file)
        .unwrap()
        .replace("\"version\": 1", "\"version\": 2");
    std::fs::write(&file, newer).unwrap();
    assert!(
        open(&server, &tokens).await.mcp_status()["s"]
            .cause()
            .unwrap()
            .contains("format version 2 needs a newer")
    );

    assert!(source.logout().await.unwrap());
    assert_eq!(token_file(&tokens), None);
    assert_eq!(
        first.execute("s_ping", json!({})).await.unwrap_err().kind(),
        ErrorKind::Unauthorized
    );
}

#[tokio::test]
async fn the_command_line_signs_in_and_out() {
    let (server, home) = (
        Listening::start(&mut python("oauth_server.py")),
        tempfile::tempdir().unwrap(),
    );
    let config = home.path().join("mcp.json");
    std::fs::write(
        &config,
        json!({"s": {"url": server.url("/mcp")}}).to_string(),
    )
    .unwrap();
    let toolnexus = |args: &[&str]| {
        let mut command = Command::new(xtask::target("debug/toolnexus"));
        command
            .args(args)
            .arg("--config")
            .arg(&config)
            .env("HOME", home.path())
            .env_remove("XDG_CACHE_HOME")
            .env_remove("XDG_DATA_HOME");
        command.stdin(Stdio::null()).env("TOOLNEXUS_LOG", "trace");
        command
    };
    let stdout =
        |args: &[&str]| String::from_utf8(toolnexus(args).output().unwrap().stdout).unwrap();
    assert!(stdout(&["status"]).contains("needs-sign-in  0      run `toolnexus login s`"));

    let mut login = toolnexus(&["login", "s"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(login.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let link = lines.find(|line| line.starts_with("  http")).unwrap();
    reqwest::get(link.trim()).await.unwrap();
    let log = Vec::from_iter(lines).join("\n");
    assert!(login.wait().unwrap().success(), "{log}");
    for secret in ["test_access_token_", "test_refresh_token_"] {
        assert_eq!(log.lines().find(|line| line.contains(secret)), None);
    }

    assert_eq!(stdout(&["call", "s_ping"]), "pong\n");
    assert!(
        toolnexus(&["logout", "s"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(stdout(&["status"]).contains("needs-sign-in"));
}
