//! Reads the `oauth` settings of an entry, in the dialect of any client.

use serde_json::Value;
use toolnexus_io::fields::{Fields, Problem, as_flag, as_list, as_text, is_same};

/// The OAuth settings as an entry gives them, before variables are expanded. Anything that is
/// missing is discovered from the server.
#[derive(Clone, Default)]
pub(crate) struct OAuthEntry {
    pub(crate) grant: Option<Grant>,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) private_key: Option<String>,
    pub(crate) key_id: Option<String>,
    pub(crate) signing_algorithm: Option<String>,
    /// Each text may hold several scopes, with spaces between them.
    pub(crate) scopes: Vec<String>,
    pub(crate) audiences: Vec<String>,
    pub(crate) resource: Option<String>,
    pub(crate) issuer: Option<String>,
    pub(crate) server_metadata_url: Option<String>,
    pub(crate) authorization_url: Option<String>,
    pub(crate) token_url: Option<String>,
    pub(crate) registration_url: Option<String>,
    pub(crate) redirect_uri: Option<String>,
    pub(crate) callback_port: u16,
    pub(crate) is_per_caller: bool,
}

/// How the first token is obtained.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grant {
    /// A person signs in with a browser.
    AuthorizationCode,
    /// The program signs in as itself.
    ClientCredentials,
}

impl OAuthEntry {
    /// Reads the settings from a server's entry. It returns `None` if they switch OAuth off.
    pub(super) fn read(server: Fields<'_>) -> Result<Option<Self>, Problem> {
        let mut entry = match server.find(&["oauth", "auth"]) {
            Some((key, Value::Object(object))) => {
                let in_key = |problem| format!("in `{key}`, {problem}");
                if Fields(object).flag(&["enabled"]).map_err(in_key)? == Some(false) {
                    return Ok(None);
                }
                Self::read_object(Fields(object)).map_err(in_key)?
            }
            Some((_, flag)) if as_flag(flag) == Some(false) => return Ok(None),
            _ => Self::default(),
        };
        // Codex has these two beside `url`.
        if entry.scopes.is_empty() {
            entry.scopes = texts(server, &["scopes"])?;
        }
        entry.resource = entry.resource.or(server.text(&["oauth_resource"])?);
        Ok(Some(entry))
    }

    fn read_object(fields: Fields<'_>) -> Result<Self, Problem> {
        let grants = "`authorization_code` or `client_credentials`";
        let grant = fields.get(&["grantType"], grants, |grant| match grant.as_str()? {
            name if is_same(name, "authorization_code") => Some(Grant::AuthorizationCode),
            name if is_same(name, "client_credentials") => Some(Grant::ClientCredentials),
            _ => None,
        })?;
        let port = fields.get(&["callbackPort"], "a port", |port| {
            as_text(port)?.parse().ok()
        })?;
        Ok(Self {
            grant,
            client_id: fields.text(&["clientId"])?,
            client_secret: fields.text(&["clientSecret"])?,
            client_metadata_url: fields.text(&["clientMetadataUrl"])?,
            private_key: fields.get(&["privateKey"], "text in PEM format", as_text)?,
            key_id: fields.text(&["keyId"])?,
            signing_algorithm: fields.text(&["signingAlgorithm"])?,
            scopes: texts(fields, &["scopes", "scope"])?,
            audiences: texts(fields, &["audiences", "audience"])?,
            resource: fields.text(&["resource"])?,
            issuer: fields.text(&["issuer", "authorization_server_issuer"])?,
            server_metadata_url: fields.text(&["authServerMetadataUrl"])?,
            authorization_url: fields.text(&["authorizationUrl"])?,
            token_url: fields.text(&["tokenUrl"])?,
            registration_url: fields.text(&["registrationUrl"])?,
            redirect_uri: fields.text(&["redirectUri", "callbackUrl"])?,
            callback_port: port.unwrap_or_default(),
            is_per_caller: fields.flag(&["perCaller"])?.unwrap_or_default(),
        })
    }
}

fn texts(fields: Fields<'_>, names: &[&str]) -> Result<Vec<String>, Problem> {
    let texts = fields.get(names, "text or a list of texts", |value| match value {
        Value::String(text) => Some(vec![text.clone()]),
        _ => as_list(value),
    })?;
    Ok(texts.unwrap_or_default())
}
