//! The served process, its files and its servers.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use fixture_servers::{Listening, wait_until_gone};
use serde_json::json;
use tempfile::TempDir;
use xtask::{process, target};

use crate::callers::{self, Caller};
use crate::http_client::Client;

/// For the data of the process: its heap, and the stacks of its threads.
const CAP_KIB: u32 = 256 << 10;

pub(crate) struct Stage {
    folder: TempDir,
    serve: Listening,
    pub(crate) callers: [Caller; 2],
}

/// What the process holds with no client and no call.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub(crate) descriptors: usize,
    pub(crate) memory: u64,
    peak_memory: u64,
}

impl Stage {
    pub(crate) async fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        std::fs::write(folder.path().join("mcp.json"), config(false))?;
        std::fs::write(folder.path().join("down"), "")?;
        std::fs::write(folder.path().join("tools.toml"), switches("none"))?;
        let callers = callers::write_access_file(&folder.path().join("access.toml")).await?;
        let serve = Listening::start(
            Command::new("sh")
                .args([
                    "-c",
                    &format!(r#"ulimit -d {CAP_KIB} && exec "$@" 2>&1"#),
                    "sh",
                ])
                .arg(target("release/toolnexus"))
                .args([
                    "serve",
                    "--http",
                    "0",
                    "--builtins",
                    "--preset",
                    "code",
                    "--config",
                    "mcp.json",
                    "--access",
                    "access.toml",
                    "--skills",
                ])
                .arg(xtask::root().join("fixtures/skills"))
                .current_dir(&folder)
                .envs([
                    ("TOOLNEXUS_SESSION", "tools.toml".as_ref()),
                    ("XDG_CONFIG_HOME", folder.path()),
                    ("XDG_CACHE_HOME", folder.path()),
                ])
                .env_remove("TOOLNEXUS_TOKEN"),
        );
        Ok(Self {
            folder,
            serve,
            callers,
        })
    }

    pub(crate) async fn open(&self, caller: &Caller, with_session: bool) -> Result<Client> {
        Client::open(Some(caller.token()), &self.serve.url("/mcp"), with_session).await
    }

    /// Has the access file read again, with no change to what it says.
    pub(crate) fn touch_access_file(&self) -> Result<()> {
        let text = std::fs::read_to_string(self.folder.path().join("access.toml"))?;
        self.replace("access.toml", &format!("{text}# Saved again.\n"))
    }

    /// It switches the last one on again.
    pub(crate) fn switch_off(&self, id: &str) -> Result<()> {
        self.replace("tools.toml", &switches(id))
    }

    pub(crate) fn let_the_late_server_start(&self) -> Result<()> {
        Ok(std::fs::remove_file(self.folder.path().join("down"))?)
    }

    pub(crate) fn configure(&self, with_a_third_server: bool) -> Result<()> {
        self.replace("mcp.json", &config(with_a_third_server))
    }

    /// Tells whether there was one.
    pub(crate) fn kill_a_server(&self, turn: u64) -> Result<bool> {
        let mut servers = process::children(self.serve.pid())?;
        servers.retain(|(_, name)| name.ends_with("-server"));
        servers.sort_by(|a, b| a.1.cmp(&b.1));
        servers
            .iter()
            .cycle()
            .nth(turn as usize)
            .map_or(Ok(false), |(pid, _)| signal("-KILL", *pid))
    }

    /// Puts all back as it was at the start. Then there must be a child for each shared server and
    /// for each caller, and no other.
    pub(crate) async fn at_rest(&self) -> Result<Held> {
        self.switch_off("none")?;
        self.configure(false)?;
        tokio::time::sleep(Duration::from_secs(3)).await;
        for caller in &self.callers {
            let client = self.open(caller, false).await?;
            for tool in ["a_echo", "b_echo", "late_echo", "own_echo"] {
                let result = client.call(0, tool, json!({"text": "hi"})).await?;
                ensure!(
                    result["isError"] != true,
                    "{tool} has not recovered: {result}"
                );
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;

        let (pid, children) = (self.serve.pid(), process::children(self.serve.pid())?);
        ensure!(children.len() == 5, "its children are {children:?}");
        Ok(Held {
            descriptors: process::descriptors(pid)?,
            memory: process::memory(pid)?,
            peak_memory: process::peak_memory(pid)?,
        })
    }

    pub(crate) async fn stop(self) -> Result<()> {
        let children = process::children(self.serve.pid())?;
        ensure!(signal("-TERM", self.serve.pid())?, "it had ended");
        for pid in children
            .iter()
            .map(|(pid, _)| *pid)
            .chain([self.serve.pid()])
        {
            wait_until_gone(pid).await;
        }
        Ok(())
    }

    fn replace(&self, file: &str, text: &str) -> Result<()> {
        let next = self.folder.path().join("next");
        std::fs::write(&next, text)?;
        Ok(std::fs::rename(next, self.folder.path().join(file))?)
    }
}

/// Has every tool in the list beside `run_code`, but for those of one id.
fn switches(off: &str) -> String {
    let on = ["mcp", "builtin", "skills"]
        .into_iter()
        .filter(|id| *id != off);
    let on = String::from_iter(on.map(|id| format!("{id} = true\n")));
    format!("[tools]\n{on}{off:?} = false\n")
}

fn config(with_a_third_server: bool) -> String {
    let demo = json!({"command": target("release/demo-server")});
    let mut servers =
        json!({"a": demo, "b": {"command": target("release/fault-server"), "toolTimeout": 1}});
    servers["own"] =
        json!({"command": target("release/fault-server"), "env": {"KEY": "${caller:KEY}"}});
    let down_at_first = json!({"exitIfExists": "down"}).to_string();
    servers["late"] = json!({"command": [target("release/fault-server"), down_at_first]});
    if with_a_third_server {
        servers["c"] = demo;
    }
    servers.to_string()
}

pub(crate) fn signal(name: &str, pid: u32) -> Result<bool> {
    Ok(Command::new("kill")
        .args([name, &pid.to_string()])
        .status()?
        .success())
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} descriptors, {} KiB (at most {})",
            self.descriptors, self.memory, self.peak_memory
        )
    }
}
