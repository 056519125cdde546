//! The command, run as a user runs it.
#![cfg(test)]

mod access;
mod call;
#[cfg(unix)]
mod chat;
// On Windows, `HOME` does not move the folders that these commands write in.
#[cfg(unix)]
mod clients;
#[cfg(unix)]
mod code;
#[cfg(unix)]
mod completions;
mod isolation;
mod listing;
#[cfg(unix)]
mod long_chat;
mod monitoring;
mod passing;
mod per_caller;
#[cfg(unix)]
mod records;
mod released;
mod run;
mod serve;
mod served;
#[cfg(unix)]
mod shared;
mod shell;
mod starting;
mod status;
mod switching;
mod user_config;

use std::io::Write;
use std::process::{Command, Stdio};

use fixture_servers::demo_server;
use serde_json::{Value, json};
use tempfile::TempDir;

const SKILLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/skills");

/// A folder with an `mcp.json`, which is also the user's home.
struct Project(TempDir);

#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Project {
    fn new(servers: Value) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(
            folder.path().join("mcp.json"),
            json!({"mcpServers": servers}).to_string(),
        )
        .unwrap();
        Self(folder)
    }

    /// One server that works, and one that does not.
    fn mixed() -> Self {
        Self::new(
            json!({"demo": {"command": demo_server()}, "broken": {"command": "no-such-program"}}),
        )
    }

    fn command(&self, args: &[&str]) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_toolnexus"), args)
    }

    fn command_of(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.0.path())
            .env("HOME", self.0.path());
        command
            .env_remove("OPENAI_API_KEY")
            .env_remove("OPENAI_BASE_URL")
            .env_remove("ANTHROPIC_API_KEY")
            .env_remove("ANTHROPIC_AUTH_TOKEN")
            .env_remove("ANTHROPIC_BASE_URL")
            .env_remove("TOOLNEXUS_TOKEN")
            .env_remove("TOOLNEXUS_SESSION")
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("XDG_CACHE_HOME")
            .env_remove("XDG_RUNTIME_DIR")
            .env_remove("XDG_DATA_HOME");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Runs the command with the config.
    fn run(&self, args: &[&str]) -> Run {
        self.run_with(&[args, &["--config", "mcp.json"]].concat(), b"")
    }

    fn run_with(&self, args: &[&str], stdin: &[u8]) -> Run {
        let mut child = self.command(args).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        Run {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    fn assert_refused(&self, why: &str) {
        assert!(
            self.code == 2 && self.stdout.is_empty() && self.stderr.contains(why),
            "{self:?}"
        );
    }
}
