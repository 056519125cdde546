//! Reads what makes an entry's connections differ from one caller to the next.

use std::time::Duration;

use serde_json::Value;
use toolnexus_core::{Context, name};
use toolnexus_io::fields::{Fields, Problem, as_text};
use toolnexus_io::template::{self, CallerVariable};

use super::{Endpoint, Entry, Grant, OAuthEntry};

/// The fields whose variables are expanded, apart from the pins in `overrides`.
#[rustfmt::skip]
const EXPANDED: &[&str] = &[
    "command", "args", "cwd", "env", "environment", "envFile", "url", "serverUrl", "httpUrl", "headers",
    "http_headers", "oauth", "auth", "scopes", "oauth_resource", "roots", "pin",
];
/// The fields that take any text as it is.
#[rustfmt::skip]
const NOT_EXPANDED: &[&str] = &[
    "prefix", "tools", "includeTools", "excludeTools", "enabledTools", "disabledTools", "validate",
    "env_vars", "env_http_headers", "bearer_token_env_var",
];
/// A browser that comes back from a sign-in has no caller's variables, and these are needed then.
const SIGN_IN_FIELDS: &[&str] = &["oauth", "auth", "scopes", "oauth_resource", "envFile"];

#[derive(Default)]
pub(crate) struct CallerSettings {
    pub(crate) variables: Vec<CallerVariable>,
    /// There are some if each caller signs in.
    pub(crate) sign_in_tools: Option<SignInTools>,
    pub(crate) max_connections: Option<usize>,
    pub(crate) idle_timeout: Option<Duration>,
}

/// The names of the tools with which a caller signs in and out.
pub(crate) struct SignInTools {
    pub(crate) sign_in: String,
    pub(crate) sign_out: String,
}

impl CallerSettings {
    /// `entry` is the rest of what `fields` say.
    pub(super) fn read(server: &str, fields: Fields<'_>, entry: &Entry) -> Result<Self, Problem> {
        if let Some(key) = key_with_variable(fields, NOT_EXPANDED) {
            return Err(format!("`{key}` cannot have a `${{caller:…}}`"));
        }
        let mut variables = Vec::new();
        for (_, value) in EXPANDED.iter().filter_map(|name| fields.find(&[name])) {
            variables.extend(variables_in(value));
        }
        for (tool, changes) in &entry.presentation.overrides {
            if changes.description.as_deref().is_some_and(template::is_in) {
                return Err(format!(
                    "the description in `overrides.{tool}` cannot have a `${{caller:…}}`"
                ));
            }
            variables.extend(changes.pins.values().flat_map(variables_in));
        }
        variables.sort();
        variables.dedup();

        let signs_in = check_endpoint(fields, &entry.endpoint)?;
        let count = |count: &Value| as_text(count)?.parse().ok().filter(|count| *count > 0);
        Ok(Self {
            variables,
            sign_in_tools: signs_in.then(|| SignInTools::new(server, entry)),
            max_connections: fields.get(
                &["maxCallerConnections"],
                "a whole number above zero",
                count,
            )?,
            idle_timeout: fields.time(&["callerIdleTimeout"])?,
        })
    }

    /// Whether the entry itself asks for a connection for each caller.
    pub(crate) fn is_per_caller(&self) -> bool {
        !self.variables.is_empty() || self.sign_in_tools.is_some()
    }

    /// Says which variable the caller lacks, if it lacks one.
    pub(crate) fn missing(&self, caller: &Context) -> Option<Problem> {
        let mut required = self.variables.iter().filter(|it| it.is_required);
        let missing = required.find(|it| it.value(caller).is_none());
        missing.map(CallerVariable::missing)
    }
}

impl SignInTools {
    fn new(server: &str, entry: &Entry) -> Self {
        // With no prefix, the tools of two servers would have one name.
        let named = |tool: &str| match entry.presentation.prefixed(tool) {
            name if name == tool => name::expose(&[format!("{server}_{tool}")]).concat(),
            name => name::expose(&[name]).concat(),
        };
        Self {
            sign_in: named("sign_in"),
            sign_out: named("sign_out"),
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        name == self.sign_in || name == self.sign_out
    }
}

/// Finds the mistakes that every caller would run into, and returns whether each caller signs in.
fn check_endpoint(fields: Fields<'_>, endpoint: &Endpoint) -> Result<bool, Problem> {
    let remote = match endpoint {
        Endpoint::Remote(remote) => remote,
        Endpoint::Local(local) => {
            let program = local.command.split_whitespace().next();
            return match OAuthEntry::read(fields) {
                _ if program.is_some_and(template::is_in) => Err(CHOOSES_PROGRAM.into()),
                Ok(Some(oauth)) if oauth.is_per_caller => {
                    Err("`oauth.perCaller` is only for a server with a `url`".into())
                }
                _ => Ok(false),
            };
        }
    };
    template::check_host(&remote.url).map_err(|problem| format!("in `url`, {problem}"))?;
    let Some(oauth) = remote.oauth.as_ref().filter(|it| it.is_per_caller) else {
        return Ok(false);
    };
    let mut headers = remote.headers.iter();
    if oauth.grant == Some(Grant::ClientCredentials)
        || headers.any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    {
        return Err(HAS_OTHER_CREDENTIALS.into());
    }
    match key_with_variable(fields, SIGN_IN_FIELDS) {
        Some(key) => Err(format!(
            "with `oauth.perCaller`, `{key}` cannot have a `${{caller:…}}`"
        )),
        None => Ok(true),
    }
}

pub(crate) const CHOOSES_PROGRAM: &str =
    "in `command`, `${caller:…}` can stand in an argument, and cannot choose the program";
pub(crate) const HAS_OTHER_CREDENTIALS: &str = "it has `oauth.perCaller`, and also an \
    `Authorization` header, client credentials or `Credentials`; keep one of them";

fn key_with_variable<'a>(fields: Fields<'a>, names: &[&str]) -> Option<&'a str> {
    let mut found = names.iter().filter_map(|name| fields.find(&[name]));
    let (key, _) = found.find(|(_, value)| !variables_in(value).is_empty())?;
    Some(key)
}

fn variables_in(value: &Value) -> Vec<CallerVariable> {
    match value {
        Value::String(text) => CallerVariable::all_in(text),
        Value::Array(items) => items.iter().flat_map(variables_in).collect(),
        Value::Object(fields) => fields.values().flat_map(variables_in).collect(),
        _ => Vec::new(),
    }
}
