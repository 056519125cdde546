//! The documents that describe an MCP server (RFC 9728) and its authorization server (RFC 8414),
//! and where they are published.

use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

const OAUTH: &str = "/.well-known/oauth-authorization-server";
const OPENID: &str = "/.well-known/openid-configuration";
const RESOURCE: &str = "/.well-known/oauth-protected-resource";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResourceMetadata {
    pub(super) resource: Option<String>,
    /// A draft of the RFC had this in place of the list.
    pub(super) authorization_server: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub(super) authorization_servers: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub(super) scopes_supported: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ServerMetadata {
    pub(super) issuer: Option<String>,
    /// A server for client credentials alone has none.
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: Option<String>,
    pub(super) registration_endpoint: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub(super) scopes_supported: Vec<String>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    #[serde(deserialize_with = "or_default")]
    pub(super) token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub(super) token_endpoint_auth_signing_alg_values_supported: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub(super) client_id_metadata_document_supported: bool,
    #[serde(deserialize_with = "or_default")]
    pub(super) authorization_response_iss_parameter_supported: bool,
}

/// Many servers write `null` for a field that they lack.
fn or_default<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

impl ResourceMetadata {
    /// The URLs at which the document of `server` may be, in the order to try them.
    pub(super) fn urls(server: &Url) -> Vec<Url> {
        let path = server.path().trim_end_matches('/');
        with_paths(
            server,
            [
                format!("{RESOURCE}{path}"),
                format!("{path}{RESOURCE}"),
                RESOURCE.into(),
            ],
        )
    }

    /// Whether it is about `server` or a path above it. A server that could name another resource
    /// would get tokens that are valid there.
    pub(super) fn describes(&self, server: &Url) -> bool {
        let resource = self.resource.as_deref().and_then(|it| Url::parse(it).ok());
        resource.is_some_and(|resource| {
            let rest = server
                .path()
                .strip_prefix(resource.path().trim_end_matches('/'));
            resource.origin() == server.origin()
                && resource.fragment().is_none()
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }
}

impl ServerMetadata {
    /// The URLs at which the document of `issuer` may be, in the order to try them. Some servers
    /// name the document's own URL in place of the issuer.
    pub(super) fn urls(issuer: &Url) -> Vec<Url> {
        let path = issuer.path().trim_end_matches('/');
        if path.contains(OAUTH) || path.contains(OPENID) {
            return vec![issuer.clone()];
        }
        let paths = [
            format!("{OAUTH}{path}"),
            format!("{OPENID}{path}"),
            format!("{path}{OPENID}"),
            OAUTH.into(),
        ];
        with_paths(issuer, paths)
    }

    /// The endpoints of a server of revision 2025-03-26 that publishes no document.
    pub(super) fn default_for(server: &Url) -> Self {
        let at = |path| server.join(path).ok().map(String::from);
        Self {
            authorization_endpoint: at("/authorize"),
            token_endpoint: at("/token"),
            registration_endpoint: at("/register"),
            ..Self::default()
        }
    }
}

/// Whether two texts name one issuer. Either may end in a slash.
pub(super) fn is_same_issuer(a: &str, b: &str) -> bool {
    a.trim().trim_end_matches('/') == b.trim().trim_end_matches('/')
}

/// Whether `named`, as an MCP server lists it, is `issuer` or the URL of that issuer's document.
pub(super) fn stands_for(named: &str, issuer: &str) -> bool {
    let bare = named.replacen(OAUTH, "", 1).replacen(OPENID, "", 1);
    is_same_issuer(&bare, issuer) && Url::parse(named).is_ok_and(|url| is_at_origin(issuer, &url))
}

/// Whether `text` is a URL at the origin of `url`.
pub(super) fn is_at_origin(text: &str, url: &Url) -> bool {
    Url::parse(text).is_ok_and(|it| it.origin() == url.origin())
}

fn with_paths(base: &Url, paths: impl IntoIterator<Item = String>) -> Vec<Url> {
    let mut urls = Vec::new();
    for path in paths {
        let mut url = base.clone();
        url.set_query(None);
        url.set_fragment(None);
        url.set_path(&path);
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    urls
}
