//! The OAuth settings of an entry, with the variables expanded and the private key read.

use std::sync::Arc;

use toolnexus_io::template::Place;
use url::Url;

use super::Expander;
use crate::client::signing_key::SigningKey;
use crate::config::{Grant, OAuthEntry, Problem};

pub(in crate::client) struct OAuthSettings {
    pub(in crate::client) grant: Grant,
    /// The client that the user has registered. Client credentials always have one.
    pub(in crate::client) client: Option<OAuthClient>,
    pub(in crate::client) client_metadata_url: Option<String>,
    pub(in crate::client) scopes: Vec<String>,
    pub(in crate::client) audiences: Vec<String>,
    pub(in crate::client) resource: Option<String>,
    /// It is text, because issuers are compared as they are written.
    pub(in crate::client) issuer: Option<String>,
    pub(in crate::client) server_metadata_url: Option<Url>,
    pub(in crate::client) authorization_url: Option<Url>,
    pub(in crate::client) token_url: Option<Url>,
    pub(in crate::client) registration_url: Option<Url>,
    pub(in crate::client) redirect_uri: Option<String>,
    pub(in crate::client) callback_port: u16,
}

/// A client of an authorization server.
#[derive(Clone)]
pub(in crate::client) struct OAuthClient {
    pub(in crate::client) id: String,
    /// `None` for a public client.
    pub(in crate::client) auth: Option<ClientAuth>,
}

/// What a client proves its identity with.
#[derive(Clone)]
pub(in crate::client) enum ClientAuth {
    Secret(String),
    PrivateKey(Arc<SigningKey>),
}

impl OAuthSettings {
    pub(super) fn new(entry: &OAuthEntry, expander: &mut Expander) -> Result<Self, Problem> {
        let auth = client_auth(entry, expander)?;
        // No other client's config has a key, so a key needs no `grantType` to mark a service.
        let grant = entry.grant.unwrap_or(match auth {
            Some(ClientAuth::PrivateKey(_)) => Grant::ClientCredentials,
            _ => Grant::AuthorizationCode,
        });
        let id = text(expander, "clientId", &entry.client_id)?;
        if grant == Grant::ClientCredentials && (id.is_none() || auth.is_none()) {
            let needed =
                "`oauth.clientId`, and a `clientSecret` or a `privateKey` that is not empty";
            return Err(format!("client credentials need {needed}"));
        }
        let issuer = text(expander, "issuer", &entry.issuer)?;
        // It is parsed only to refuse text that is no URL.
        url(expander, "issuer", &entry.issuer)?;
        Ok(Self {
            grant,
            client: id.map(|id| OAuthClient { id, auth }),
            client_metadata_url: text(expander, "clientMetadataUrl", &entry.client_metadata_url)?,
            scopes: words(expander, "scopes", &entry.scopes)?,
            audiences: words(expander, "audiences", &entry.audiences)?,
            resource: text(expander, "resource", &entry.resource)?,
            issuer,
            server_metadata_url: url(
                expander,
                "authServerMetadataUrl",
                &entry.server_metadata_url,
            )?,
            authorization_url: url(expander, "authorizationUrl", &entry.authorization_url)?,
            token_url: url(expander, "tokenUrl", &entry.token_url)?,
            registration_url: url(expander, "registrationUrl", &entry.registration_url)?,
            redirect_uri: text(expander, "redirectUri", &entry.redirect_uri)?,
            callback_port: entry.callback_port,
        })
    }

    /// Whether the entry says which authorization server to use, so that the MCP server has no say.
    pub(in crate::client) fn names_its_server(&self) -> bool {
        self.issuer.is_some() || self.server_metadata_url.is_some() || self.token_url.is_some()
    }
}

fn client_auth(entry: &OAuthEntry, expander: &mut Expander) -> Result<Option<ClientAuth>, Problem> {
    let secret = text(expander, "clientSecret", &entry.client_secret)?;
    let key = text(expander, "privateKey", &entry.private_key)?;
    match (secret, key) {
        (None, None) => Ok(None),
        (Some(secret), None) => {
            expander.secrets.add("clientSecret", &secret);
            Ok(Some(ClientAuth::Secret(secret)))
        }
        (None, Some(pem)) => {
            let algorithm = text(expander, "signingAlgorithm", &entry.signing_algorithm)?;
            let id = text(expander, "keyId", &entry.key_id)?;
            let key = SigningKey::new(&pem, algorithm.as_deref(), id)
                .map_err(|problem| format!("`oauth.privateKey` cannot be used: {problem}"))?;
            Ok(Some(ClientAuth::PrivateKey(Arc::new(key))))
        }
        (Some(_), Some(_)) => {
            Err("`oauth` takes a `clientSecret` or a `privateKey`, not both".into())
        }
    }
}

/// Expands a field. An empty one counts as absent, as `${NAME:-}` gives it.
fn text(
    expander: &mut Expander,
    field: &str,
    written: &Option<String>,
) -> Result<Option<String>, Problem> {
    let expanded = expander.text(
        &format!("oauth.{field}"),
        written.as_deref().unwrap_or_default(),
    )?;
    // A pasted value often has a space or a line break around it. Only a secret may need that space.
    let value = match field {
        "clientSecret" => expanded.trim_matches(['\r', '\n']),
        _ => expanded.trim(),
    };
    Ok((!value.trim().is_empty()).then(|| value.to_owned()))
}

fn url(
    expander: &mut Expander,
    field: &str,
    written: &Option<String>,
) -> Result<Option<Url>, Problem> {
    let invalid = || format!("`oauth.{field}` must be a URL that starts with http:// or https://");
    let parse = |text: String| toolnexus_io::http::parse_url(&text).ok_or_else(invalid);
    let written = written.as_deref().unwrap_or_default();
    let text = expander.text_in(Place::Url, &format!("oauth.{field}"), written)?;
    let text = Some(text).filter(|it| !it.trim().is_empty());
    text.map(parse).transpose()
}

fn words(expander: &mut Expander, field: &str, written: &[String]) -> Result<Vec<String>, Problem> {
    let expanded = expander.text(&format!("oauth.{field}"), &written.join(" "))?;
    Ok(expanded.split_whitespace().map(str::to_owned).collect())
}
