//! `token`, and what `serve --access` and `--store` do at the start.

use fixture_servers::Listening;

use crate::Project;
use crate::served::{Served, command};

const ROLES: &str = "version = 1\n[roles.reader]\ntools = ['mcp:demo']\n";

fn project(access: &str) -> Project {
    let project = Project::mixed();
    std::fs::write(project.0.path().join("access.toml"), access).unwrap();
    project
}

#[cfg(unix)]
#[test]
fn a_new_token_has_its_role_and_the_token_of_the_environment_has_everything() {
    let project = project(ROLES);
    let args = ["token", "ci", "--role", "reader", "--access", "access.toml"];
    let made = project.run_with(&args, b"");
    assert!(
        made.code == 0 && made.stdout.lines().count() == 1,
        "{made:?}"
    );

    let serve = r#"exec "$0" serve --config mcp.json --http 0 --access access.toml 2>&1"#;
    let mut serve = project.command_of("sh", &["-c", serve, env!("CARGO_BIN_EXE_toolnexus")]);
    let gateway = Listening::start(serve.env("TOOLNEXUS_TOKEN", "hunter2"));
    let sources = |token| {
        let mut status = project.command(&["status", "--url", &gateway.url("")]);
        let table = status
            .env("TOOLNEXUS_TOKEN", token)
            .output()
            .unwrap()
            .stdout;
        ["mcp:demo", "mcp:broken"].map(|id| String::from_utf8_lossy(&table).contains(id))
    };
    assert_eq!(sources(made.stdout.trim()), [true, false]);
    assert_eq!(sources("hunter2"), [true, true]);
    assert_eq!(sources("other"), [false, false]);
}

#[test]
fn a_wrong_file_or_store_stops_the_start() {
    let project = project(&ROLES.replace("tools", "tool"));
    let serve = |flags: &[&str]| project.run(&[&["serve", "--http", "0"], flags].concat());
    serve(&["--access", "access.toml"]).assert_refused("access.toml:3: `tool` is not known");
    serve(&["--access", "none.toml"]).assert_refused("none.toml: there is no such file");
    serve(&["--store", "redis://127.0.0.1:1"]).assert_refused("needs TOOLNEXUS_STORE_KEY");
    project
        .run(&["serve", "--access", "access.toml"])
        .assert_refused("--http");

    for (url, key, why) in [
        ("redis://127.0.0.1:1", "short", "at least 32"),
        (
            "http://:hunter2@127.0.0.1:1",
            &"k".repeat(32),
            "a URL such as redis://",
        ),
    ] {
        let mut command = project.command(&["tools", "--store", url]);
        let said = command
            .env("TOOLNEXUS_STORE_KEY", key)
            .output()
            .unwrap()
            .stderr;
        let said = String::from_utf8(said).unwrap();
        assert!(said.contains(why) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn built_ins_that_are_not_confined_are_warned_about() {
    let project = project(ROLES);
    for (flags, is_warned) in [
        (&["--builtins"][..], true),
        (&["--builtins", "--root", "."], false),
        (&[], false),
    ] {
        let args = [&["--http", "0", "--access", "access.toml"], flags].concat();
        let mut served = Served::spawn(&mut command(&project, &args));
        served.says("Serving at");
        served.child.kill().unwrap();
        assert_eq!(served.stderr().contains("built-in tools"), is_warned);
    }
}
