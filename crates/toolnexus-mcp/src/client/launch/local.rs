use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;
use toolnexus_io::home;
use toolnexus_io::secrets::Secrets;
use toolnexus_io::variables::SAFE_ENV;

use super::Expander;
use crate::client::digest::digest;
use crate::client::options::McpOptions;
use crate::config::{CHOOSES_PROGRAM, Local, Problem, ServerConfig};

/// The environment variable that holds a digest of each config entry which led to this process
/// being started.
const ANCESTRY: &str = "TOOLNEXUS_ANCESTRY";

/// A local server's process.
pub(in crate::client) struct Program {
    /// The resolved path, or `Err` with the command as the user wrote it if it was not found.
    path: Result<PathBuf, PathBuf>,
    args: Vec<String>,
    folder: PathBuf,
    env: BTreeMap<String, String>,
    inherits_env: bool,
    ancestry: String,
}

impl Program {
    pub(super) fn new(
        local: &Local,
        mut env: BTreeMap<String, String>,
        options: &McpOptions,
        expander: &mut Expander,
    ) -> Result<Self, Problem> {
        for name in &local.passed_env {
            env.extend(expander.variable(name).map(|value| (name.clone(), value)));
        }
        let folder = match &local.cwd {
            Some(cwd) => expander.path("cwd", cwd)?,
            None => std::env::current_dir().unwrap_or_else(|_| expander.folder().to_owned()),
        };
        if !folder.is_dir() {
            return Err(format!("the `cwd` {} is not a folder", folder.display()));
        }
        let search_path = env
            .get("PATH")
            .map(OsString::from)
            .or_else(|| std::env::var_os("PATH"));
        let starts = [folder.clone(), expander.folder().to_owned()];
        // It gives `None` for a text that has a caller's value in it.
        let mut find = |command: &str| {
            if expander.template("command", command)?.fixed().is_none() {
                return Ok(None);
            }
            let command = home::expand(expander.text("command", command)?);
            Ok::<_, Problem>(Some(locate(command, search_path.as_deref(), &starts)))
        };

        // A line is split before its variables are expanded, so that each value stays one word.
        let path = find(&local.command)?.unwrap_or(Err(local.command.clone().into()));
        let (mut path, mut words) = (path, Vec::new());
        if path.is_err()
            && let [command, rest @ ..] = &split(&local.command)[..]
        {
            let first = find(command)?.ok_or(CHOOSES_PROGRAM)?;
            if first.is_ok() || !local.command.contains(std::path::is_separator) {
                (path, words) = (first, rest.to_vec());
            }
        }
        let args = words
            .iter()
            .chain(&local.args)
            .map(|arg| expander.text("args", arg));
        let args: Vec<String> = args.collect::<Result<_, _>>()?;
        let nexts = args.iter().skip(1).map(Some).chain([None]);
        for (arg, next) in args
            .iter()
            .zip(nexts)
            .filter(|(arg, _)| arg.starts_with("--"))
        {
            if let Some((flag, value)) = arg.split_once('=').or(next.map(|next| (&**arg, &**next)))
            {
                expander.secrets.note(flag.trim_start_matches('-'), value);
            }
        }
        Ok(Self {
            path,
            args,
            folder,
            env,
            inherits_env: local.inherit_env.unwrap_or(options.inherit_env),
            ancestry: std::env::var(ANCESTRY).unwrap_or_default(),
        })
    }

    /// Adds this entry to the ancestry, and fails if it is there already. People paste
    /// `toolnexus serve` into the config that it serves, where it would start itself without end.
    pub(super) fn started_by(mut self, config: &ServerConfig) -> Result<Self, Problem> {
        if started_this_process(config) {
            return Err(
                "it is the entry that started this process, and would do so without end".into(),
            );
        }
        self.ancestry.extend(ancestry_digest(config));
        Ok(self)
    }

    pub(in crate::client) fn command(&self) -> Result<Command, Problem> {
        let mut command = Command::new(self.path.as_ref().map_err(|path| not_found(path))?);
        if !self.inherits_env {
            let safe = SAFE_ENV
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            command.env_clear().envs(safe);
        }
        command.envs((!self.ancestry.is_empty()).then_some((ANCESTRY, &self.ancestry)));
        command
            .args(&self.args)
            .envs(&self.env)
            .current_dir(&self.folder);
        Ok(command)
    }

    pub(super) fn details(&self, secrets: &Secrets) -> Vec<(&'static str, String)> {
        let (Ok(path) | Err(path)) = &self.path;
        let words = [path.display().to_string()]
            .into_iter()
            .chain(self.args.clone());
        // Quoting can change a secret, so it is hidden first.
        let words = words.map(|word| match secrets.hide(word) {
            word if word.is_empty() || word.contains(char::is_whitespace) => format!("{word:?}"),
            word => word,
        });
        let inherited = self.inherits_env.then_some("all of the host's");
        let names: Vec<&str> = self
            .env
            .keys()
            .map(String::as_str)
            .chain(inherited)
            .collect();
        vec![
            ("command", words.collect::<Vec<_>>().join(" ")),
            ("folder", self.folder.display().to_string()),
            ("variables", names.join(", ")),
        ]
    }

    pub(super) fn arguments_and_variables(&self) -> Value {
        json!([self.args, self.env])
    }

    pub(super) fn identity(&self) -> Value {
        // A program that was rebuilt or upgraded may have other tools.
        let modified = self
            .path
            .as_ref()
            .ok()
            .and_then(|path| path.metadata().ok()?.modified().ok());
        let place = format!("{:?}", (&self.path, &self.folder, modified));
        json!([place, self.args, self.env, self.inherits_env])
    }
}

/// Whether this process, or one that led to it, was started for this entry. It blocks.
pub(in crate::client) fn started_this_process(config: &ServerConfig) -> bool {
    let ancestry = std::env::var(ANCESTRY).ok();
    ancestry.is_some_and(|all| ancestry_digest(config).is_some_and(|it| all.contains(&it)))
}

fn ancestry_digest(config: &ServerConfig) -> Option<String> {
    Some(digest(&json!([
        real_path(config.file.as_ref()?),
        config.name
    ])))
}

pub(super) fn real_path(file: &Path) -> String {
    let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    real.to_string_lossy().into_owned()
}

/// Searches `PATH`, with `PATHEXT` on Windows. A relative path may start at any of `starts`.
fn locate(
    command: PathBuf,
    search_path: Option<&OsStr>,
    starts: &[PathBuf],
) -> Result<PathBuf, PathBuf> {
    let mut found = starts
        .iter()
        .map(|start| which::which_in(&command, search_path, start));
    found.find_map(Result::ok).ok_or(command.clone())
}

fn split(line: &str) -> Vec<String> {
    let escaped = if cfg!(windows) {
        &line.replace('\\', r"\\")
    } else {
        line
    };
    shlex::split(escaped).unwrap_or_default()
}

fn not_found(command: &Path) -> Problem {
    let advice = match command.components().count() {
        _ if command.is_absolute() && command.is_file() => "is not executable",
        0 | 1 => "is not on the PATH; install it, or give its full path",
        _ => "was not found, or is not executable",
    };
    format!("the command `{}` {advice}", command.display())
}
