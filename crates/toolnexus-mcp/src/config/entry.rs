//! Reads one server's entry. Each field is read on its own, because people mix the dialects of
//! different clients. Variables are not expanded yet.

use std::time::Duration;

use rmcp::model::ProtocolVersion;
use serde_json::Value;
use toolnexus_io::config::ENDPOINT_FIELDS;
use toolnexus_io::fields::{Fields, Problem, as_list, as_text, is_same};

use super::{CallerSettings, OAuthEntry, Presentation};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Entry {
    pub(crate) endpoint: Endpoint,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) env_file: Option<String>,
    pub(crate) start_timeout: Duration,
    pub(crate) call_timeout: Duration,
    pub(crate) protocol: Option<ProtocolVersion>,
    pub(crate) roots: Option<Vec<String>>,
    pub(crate) presentation: Presentation,
    pub(crate) per_caller: CallerSettings,
}

pub(crate) enum Endpoint {
    Local(Local),
    Remote(Box<Remote>),
}

pub(crate) struct Local {
    /// A program, or a whole command line.
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) cwd: Option<String>,
    /// The names of this process's environment variables that the child inherits too.
    pub(crate) passed_env: Vec<String>,
    pub(crate) inherit_env: Option<bool>,
}

pub(crate) struct Remote {
    pub(crate) url: String,
    pub(crate) is_sse: bool,
    pub(crate) headers: Vec<(String, String)>,
    /// Headers whose values are in the named variables, and which are left out if those are unset.
    pub(crate) env_headers: Vec<(String, String)>,
    /// `None` if the entry switches OAuth off.
    pub(crate) oauth: Option<OAuthEntry>,
}

impl Entry {
    /// Reads an entry. It returns `None` for a server that is turned off, even if its other fields
    /// are invalid.
    pub(super) fn read(name: &str, value: &Value) -> Result<Option<Self>, Problem> {
        let fields = Fields(value.as_object().ok_or("the entry must be an object")?);
        if fields.is_off()? {
            return Ok(None);
        }

        let timeout = fields.time(&["timeout"])?.unwrap_or(DEFAULT_TIMEOUT);
        let start = [
            "startupTimeout",
            "startup_timeout_sec",
            "startup_timeout_ms",
        ];
        let mut env = fields.pairs(&["environment", "env"])?;
        if let Ok(Some(command)) = fields.object(&["command"]) {
            env.extend(command.pairs(&["env"])?);
        }
        let mut entry = Self {
            endpoint: endpoint(fields)?,
            env,
            env_file: fields.text(&["envFile"])?,
            start_timeout: fields.time(&start)?.unwrap_or(timeout),
            call_timeout: fields
                .time(&["toolTimeout", "tool_timeout_sec"])?
                .unwrap_or(timeout),
            protocol: protocol(fields)?,
            roots: fields.list(&["roots"])?,
            presentation: Presentation::read(name, fields)?,
            per_caller: CallerSettings::default(),
        };
        entry.per_caller = CallerSettings::read(name, fields, &entry)?;
        Ok(Some(entry))
    }
}

fn endpoint(fields: Fields<'_>) -> Result<Endpoint, Problem> {
    let kind = fields.get(
        &["type", "transportType", "transport"],
        "`stdio`, `http` or `sse`",
        |kind| {
            let kinds = ["stdio", "local", "http", "streamableHttp", "remote", "sse"];
            let kind = kind.get("type").unwrap_or(kind).as_str()?;
            kinds.into_iter().find(|known| is_same(kind, known))
        },
    )?;
    let url = fields
        .text(&ENDPOINT_FIELDS[1..])?
        .filter(|url| !url.is_empty());
    let has_command = fields
        .find(&["command"])
        .is_some_and(|(_, command)| command != "");
    match (kind, has_command, url) {
        (None, true, Some(_)) => Err("it has a `command` and a `url`; set `type` to choose".into()),
        (None | Some("stdio" | "local"), true, _) => local(fields).map(Endpoint::Local),
        (Some("stdio" | "local"), false, _) => Err("a local server needs a `command`".into()),
        (_, _, Some(url)) => {
            let remote = remote(fields, url, kind == Some("sse"))?;
            Ok(Endpoint::Remote(Box::new(remote)))
        }
        (Some(_), _, None) => Err("a remote server needs a `url`".into()),
        (None, false, None) => Err("it needs a `command` or a `url`".into()),
    }
}

fn local(fields: Fields<'_>) -> Result<Local, Problem> {
    let expected = "text, a list of texts, or an object with `path` and `args`";
    let words = fields.get(&["command"], expected, |command| match command {
        Value::String(command) => Some(vec![command.clone()]),
        Value::Object(_) => {
            let args = command.get("args").map_or(Some(Vec::new()), as_list)?;
            Some([vec![as_text(command.get("path")?)?], args].concat())
        }
        _ => as_list(command),
    })?;
    let mut words = words.into_iter().flatten();
    Ok(Local {
        command: words.next().ok_or("`command` is empty")?,
        args: words
            .chain(fields.list(&["args"])?.into_iter().flatten())
            .collect(),
        cwd: fields.text(&["cwd"])?,
        passed_env: fields.list(&["env_vars"])?.unwrap_or_default(),
        inherit_env: fields.flag(&["inheritEnv"])?,
    })
}

fn remote(fields: Fields<'_>, url: String, is_sse: bool) -> Result<Remote, Problem> {
    let mut headers = fields.pairs(&["headers", "http_headers"])?;
    if let Some(name) = fields.text(&["bearer_token_env_var"])? {
        headers.push(("Authorization".into(), format!("Bearer ${{env:{name}}}")));
    }
    Ok(Remote {
        url,
        is_sse,
        headers,
        env_headers: fields.pairs(&["env_http_headers"])?,
        oauth: OAuthEntry::read(fields)?,
    })
}

fn protocol(fields: Fields<'_>) -> Result<Option<ProtocolVersion>, Problem> {
    let known = || ProtocolVersion::KNOWN_VERSIONS.iter();
    let names: Vec<&str> = known().map(ProtocolVersion::as_str).collect();
    fields.get(
        &["protocolVersion"],
        &format!("one of {}", names.join(", ")),
        |version| known().find(|known| version == known.as_str()).cloned(),
    )
}
