//! The audit log, which has one line of JSON for each call.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolnexus_core::{Error, InnerCall, ToolResult, ToolSpec};

use super::audit_file::AuditFile;
use super::caller::Client;

/// The most characters of a name that are logged. A client chooses these names, and must not be
/// able to fill the disk with them.
const MAX_NAME: usize = 200;

pub(super) struct Audit {
    pub(super) file: AuditFile,
    with_arguments: bool,
}

/// Formats the audit lines for a client's call, and for the inner calls that its tool makes.
#[derive(Clone)]
pub(super) struct AuditFormatter {
    client: String,
    caller: Option<String>,
    /// The source to log for a tool that has no origin.
    source: String,
    with_arguments: bool,
}

/// A call that has ended.
pub(super) struct FinishedCall<'a> {
    pub(super) name: &'a str,
    pub(super) spec: Option<&'a ToolSpec>,
    pub(super) arguments: &'a Value,
    pub(super) duration: Duration,
    pub(super) outcome: &'a Result<ToolResult, Error>,
    /// The tool that made the call, if the client did not.
    pub(super) outer: Option<&'a str>,
    /// For a tool that only calls other tools, the first tool that it called.
    pub(super) target: Option<&'a str>,
}

impl AuditFormatter {
    pub(super) fn of(&self, call: &FinishedCall<'_>) -> Value {
        let cut = |name: &str| name.chars().take(MAX_NAME).collect::<String>();
        let began = SystemTime::now() - call.duration;
        let source = call.spec.map(|spec| match spec.origin() {
            Some(origin) => origin.source().as_str(),
            None => &self.source,
        });
        let mut line = json!({
            "time": humantime::format_rfc3339_millis(began).to_string(),
            "client": cut(&self.client),
            "source": source,
            "tool": cut(call.spec.map_or(call.name, ToolSpec::name)),
            "outcome": match call.outcome {
                Ok(result) => json!(if result.is_error() { "error" } else { "ok" }),
                Err(error) => json!(error.kind()),
            },
            "durationMs": call.duration.as_micros() as f64 / 1000.0,
        });
        let caller = self.caller.as_deref();
        for (key, name) in [
            ("caller", caller),
            ("outer", call.outer),
            ("target", call.target),
        ] {
            if let Some(name) = name {
                line[key] = cut(name).into();
            }
        }
        if self.with_arguments {
            line["arguments"] = call.arguments.clone();
        }
        line
    }

    pub(super) fn of_inner(&self, call: &InnerCall<'_>) -> Value {
        self.of(&FinishedCall {
            name: call.name(),
            spec: call.spec(),
            arguments: call.arguments(),
            duration: call.duration(),
            outcome: call.outcome(),
            outer: Some(call.outer_tool()),
            target: None,
        })
    }

    pub(super) fn has_arguments(&self) -> bool {
        self.with_arguments
    }
}

impl Audit {
    /// Opens the audit file, or says why it cannot be written.
    pub(super) async fn open(file: PathBuf, with_arguments: bool) -> Result<Self, String> {
        Ok(Self {
            file: AuditFile::open(toolnexus_io::home::expand(file)).await?,
            with_arguments,
        })
    }

    pub(super) fn formatter(&self, client: &Client, source: &str) -> AuditFormatter {
        AuditFormatter {
            client: client.name.clone(),
            caller: client.verified.clone(),
            source: source.to_owned(),
            with_arguments: self.with_arguments,
        }
    }
}
