//! Warns of keys that are nearly ones that we read.
//!
//! An unknown key is no error, since each client has keys of its own. But a misspelled filter would
//! offer every tool, so it must not pass in silence. A key that is added to an entry's reader belongs
//! in these lists too.

use serde_json::{Map, Value};

use super::layout::has_endpoint;
use crate::fields::{Fields, is_same, near_miss};

/// The keys of one kind of object, each list separated by spaces.
struct Keys {
    known: &'static str,
    /// Keys of other clients that look like ours, and mean something else.
    foreign: &'static str,
}

const TOP_LEVEL: Keys = Keys {
    known: "mcpServers mcp.servers servers context_servers builtins agents openapi",
    foreign: "agent server openai mcpServer",
};
const GEMINI_MCP: Keys = Keys {
    known: "allowed excluded",
    foreign: "",
};
const SERVER: Keys = Keys {
    known: "type transportType transport disabled enabled timeout startupTimeout \
        startup_timeout_sec startup_timeout_ms toolTimeout tool_timeout_sec tools includeTools \
        excludeTools enabledTools disabledTools prefix pin overrides roots protocolVersion env \
        environment envFile command args cwd env_vars inheritEnv url serverUrl httpUrl headers \
        http_headers env_http_headers bearer_token_env_var oauth auth scopes oauth_resource validate \
        maxCallerConnections callerIdleTimeout",
    foreign: "environment_id cmd pid scope",
};
const COMMAND: Keys = Keys {
    known: "path args env",
    foreign: "",
};
const OAUTH: Keys = Keys {
    known: "enabled grantType clientId clientSecret clientMetadataUrl privateKey \
        keyId signingAlgorithm scopes scope audiences audience resource issuer \
        authorization_server_issuer authServerMetadataUrl authorizationUrl tokenUrl registrationUrl \
        redirectUri callbackUrl callbackPort perCaller",
    foreign: "",
};
const OVERRIDE: Keys = Keys {
    known: "name description pin",
    foreign: "",
};
const AGENT: Keys = Keys {
    known: "card url endpoint headers allowOrigins allowFiles timeout pollEvery disabled enabled \
        tools includeTools excludeTools enabledTools disabledTools",
    foreign: "",
};
const BUILTINS: Keys = Keys {
    known: "enabled disabled tools",
    foreign: "",
};

/// A key that is ignored, and the one that was probably meant.
pub(super) struct Misspelling<'a> {
    pub(super) key: &'a str,
    meant: &'static str,
    /// The path of the object that has the key. It is empty at the top level.
    place: String,
}

impl Misspelling<'_> {
    pub(super) fn message(&self) -> String {
        let Self { key, meant, place } = self;
        match place.is_empty() {
            true => format!("`{key}` is ignored. Did you mean `{meant}`?"),
            false => format!("`{key}` in `{place}` is ignored. Did you mean `{meant}`?"),
        }
    }

    /// Returns the key's line in the config's text, if the key stands there only once.
    pub(super) fn line(&self, text: &str) -> Option<usize> {
        let is_in_key = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let mut places = text.match_indices(self.key).filter(|&(at, key)| {
            !text[..at].ends_with(is_in_key) && !text[at + key.len()..].starts_with(is_in_key)
        });
        let (at, _) = places.next().filter(|_| places.next().is_none())?;
        Some(text[..at].matches('\n').count() + 1)
    }
}

/// Finds the misspelled keys of a config that has these servers. An entry under `openapi` is left
/// to its reader, which refuses any unknown key.
pub(super) fn check<'a>(
    root: &'a Map<String, Value>,
    servers: &[(&String, &'a Value)],
) -> Vec<Misspelling<'a>> {
    let mut found = Found(Vec::new());
    // A client's settings have many other keys here, and in a bare map these are servers' names.
    let could_be_ours = |value: &Value| value.is_boolean() || value.is_object();
    found.check("", root, &TOP_LEVEL, |value| {
        could_be_ours(value) && !has_endpoint(value)
    });
    if let Some(mcp) = object(root, "mcp") {
        found.check("mcp", mcp, &GEMINI_MCP, Value::is_array);
    }
    for (name, server) in servers {
        let Some(server) = server.as_object() else {
            continue;
        };
        found.check(name, server, &SERVER, |_| true);
        for (key, keys) in [("command", &COMMAND), ("oauth", &OAUTH), ("auth", &OAUTH)] {
            if let Some(inner) = object(server, key) {
                found.check(&format!("{name}.{key}"), inner, keys, |_| true);
            }
        }
        found.check_each(
            &format!("{name}.overrides"),
            object(server, "overrides"),
            &OVERRIDE,
        );
    }
    found.check_each("agents", object(root, "agents"), &AGENT);
    if let Some(builtins) = object(root, "builtins") {
        found.check("builtins", builtins, &BUILTINS, |_| true);
    }
    found.0
}

struct Found<'a>(Vec<Misspelling<'a>>);

impl<'a> Found<'a> {
    fn check(
        &mut self,
        place: &str,
        object: &'a Map<String, Value>,
        keys: &Keys,
        counts: impl Fn(&Value) -> bool,
    ) {
        let (known, foreign) = (keys.known.split(' '), keys.foreign.split(' '));
        for (key, value) in object {
            // People put a mark before a key to comment it out.
            let is_comment = key.starts_with(['/', '#', '$', '_']);
            let is_real = (known.clone().chain(foreign.clone())).any(|name| is_same(key, name));
            if is_comment || is_real || value.is_null() || !counts(value) {
                continue;
            }
            // `exclude` is what an entry under `openapi` calls `excludeTools`.
            let longer = || (known.clone()).find(|name| is_same(&format!("{key}Tools"), name));
            if let Some(meant) = near_miss(key, known.clone()).or_else(longer) {
                let place = place.to_owned();
                self.0.push(Misspelling { key, meant, place });
            }
        }
    }

    fn check_each(&mut self, place: &str, entries: Option<&'a Map<String, Value>>, keys: &Keys) {
        for (name, entry) in entries.into_iter().flatten() {
            if let Some(entry) = entry.as_object() {
                self.check(&format!("{place}.{name}"), entry, keys, |_| true);
            }
        }
    }
}

fn object<'a>(parent: &'a Map<String, Value>, key: &str) -> Option<&'a Map<String, Value>> {
    Fields(parent).find(&[key])?.1.as_object()
}
