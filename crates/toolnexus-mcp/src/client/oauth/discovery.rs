//! Finds the authorization server of an MCP server.
//!
//! Everything that binds a secret to an issuer rests on one rule here: the endpoints of an issuer
//! come only from that issuer's own origin, or from a URL in the user's entry.

use anyhow::{Context as _, bail, ensure};
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Method, Request, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toolnexus_io::http;
use url::Url;

use super::challenge::Challenge;
use super::metadata::{ResourceMetadata, ServerMetadata, is_at_origin, is_same_issuer, stands_for};
use super::network::{Network, Redirects};
use crate::client::launch::{Address, OAuthSettings};
use crate::config::Grant;

/// How many of the authorization servers that an MCP server names are tried.
const MAX_ISSUERS: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) struct AuthServer {
    /// Its issuer, or its token endpoint if it has none. Stored tokens and clients are bound to it.
    pub(super) id: String,
    #[serde(with = "url_as_text")]
    pub(super) token_url: Url,
    pub(super) metadata: ServerMetadata,
    /// What tokens are requested for (RFC 8707).
    pub(super) resource: String,
    /// The scopes that the MCP server asks for.
    pub(super) scopes: Vec<String>,
}

impl AuthServer {
    /// Whether this is the server that had the [`id`](Self::id) `recorded`.
    pub(super) fn is(&self, recorded: &str) -> bool {
        let mut names = [Some(&self.id), self.metadata.issuer.as_ref()]
            .into_iter()
            .flatten();
        // A server that has begun to publish its metadata stays the same server.
        let was_unnamed =
            recorded == self.token_url.as_str() && is_at_origin(&self.id, &self.token_url);
        was_unnamed || names.any(|name| is_same_issuer(name, recorded))
    }
}

pub(super) struct Discovery<'a> {
    pub(super) network: &'a Network,
    pub(super) address: &'a Address,
    pub(super) settings: &'a OAuthSettings,
    /// The MCP server's URL without its query.
    pub(super) url: &'a Url,
}

impl Discovery<'_> {
    /// Finds the authorization server. If the MCP server names several, `known` is preferred.
    pub(super) async fn run(
        &self,
        mut challenge: Challenge,
        known: Option<&str>,
    ) -> anyhow::Result<AuthServer> {
        let settings = self.settings;
        let resource = self.resource_metadata(&mut challenge).await?;
        let (resource, issuers) = match resource {
            Some((url, resource)) => {
                let issuers = named_issuers(&url, &resource, settings.issuer.as_deref().or(known));
                (resource, issuers)
            }
            None => Default::default(),
        };
        let metadata = match (&settings.token_url, self.server_metadata(issuers).await) {
            (None, found) => found?,
            // With `tokenUrl` no document is needed, and one about another endpoint is not used.
            (Some(url), found) => {
                let is_about_it = |it: &ServerMetadata| {
                    it.token_endpoint
                        .as_deref()
                        .and_then(http::parse_url)
                        .as_ref()
                        == Some(url)
                };
                found
                    .ok()
                    .filter(is_about_it)
                    .unwrap_or_else(|| ServerMetadata {
                        issuer: settings.issuer.clone(),
                        ..ServerMetadata::default()
                    })
            }
        };
        let token_url = metadata.token_endpoint.as_deref().and_then(http::parse_url);
        let token_url = settings.token_url.clone().or(token_url);
        let token_url =
            token_url.context("its authorization server has no valid token endpoint")?;
        let is_named_by_url = settings.token_url.is_some() && settings.issuer.is_none();
        let issuer = metadata.issuer.clone().filter(|_| !is_named_by_url);
        Ok(AuthServer {
            id: issuer.unwrap_or_else(|| token_url.to_string()),
            token_url,
            metadata,
            resource: (settings.resource.clone().or(resource.resource))
                .unwrap_or_else(|| self.url.to_string()),
            scopes: match challenge.scopes() {
                scopes if scopes.is_empty() => resource.scopes_supported,
                scopes => scopes,
            },
        })
    }

    /// Returns the MCP server's own document with its URL, if it has one. If `challenge` does not
    /// lead there, the server is asked for a new one, since a stored challenge may be out of date.
    async fn resource_metadata(
        &self,
        challenge: &mut Challenge,
    ) -> anyhow::Result<Option<(Url, ResourceMetadata)>> {
        if let Ok(Some(found)) = self.follow(challenge).await {
            return Ok(Some(found));
        }
        let fresh = self.ask_for_challenge().await?;
        let found = match fresh.parameter("resource_metadata") {
            Some(_) => self.follow(&fresh).await?,
            None => self.follow(challenge).await?,
        };
        if challenge.scopes().is_empty() {
            *challenge = fresh;
        }
        if found.is_some() {
            return Ok(found);
        }
        for url in ResourceMetadata::urls(self.url) {
            let found = self.document::<ResourceMetadata>(&url).await?;
            if let Some(found) = found.filter(|it| self.is_described_by(it)) {
                return Ok(Some((url, found)));
            }
        }
        Ok(None)
    }

    async fn follow(
        &self,
        challenge: &Challenge,
    ) -> anyhow::Result<Option<(Url, ResourceMetadata)>> {
        let url = challenge
            .parameter("resource_metadata")
            .filter(|it| !it.trim().is_empty());
        let url = url.and_then(|url| self.url.join(&url).ok());
        // A server behind a proxy often writes `http` by mistake. The usual places are tried then.
        let Some(url) = url.filter(|url| ["https", self.url.scheme()].contains(&url.scheme()))
        else {
            return Ok(None);
        };
        let Some(found) = self.document::<ResourceMetadata>(&url).await? else {
            return Ok(None);
        };
        ensure!(
            self.is_described_by(&found),
            "its metadata at {} is about another resource, `{}`; if that is right, set \
             `oauth.resource` to it",
            http::shown(&url),
            found.resource.unwrap_or_default()
        );
        Ok(Some((url, found)))
    }

    fn is_described_by(&self, metadata: &ResourceMetadata) -> bool {
        let chosen = &self.settings.resource;
        metadata.describes(self.url) || chosen.is_some() && metadata.resource == *chosen
    }

    /// Sends the MCP server requests with no token, until it refuses one.
    async fn ask_for_challenge(&self) -> anyhow::Result<Challenge> {
        let url = &self.address.url;
        let ping = http::post_json(url.clone(), r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#);
        for mut request in [ping, Request::new(Method::GET, url.clone())] {
            let headers = request.headers_mut();
            headers.extend(HeaderMap::from_iter(self.address.headers.clone()));
            headers.insert(
                ACCEPT,
                HeaderValue::from_static("application/json, text/event-stream"),
            );
            let response = self.network.send(request, Redirects::WithinOrigin).await;
            let response = response.context(CannotConnect)?;
            if response.status() == StatusCode::UNAUTHORIZED {
                return Ok(Challenge::of(response.headers()));
            }
        }
        Ok(Challenge::default())
    }

    /// Returns the document of the first of `issuers` that has one.
    async fn server_metadata(&self, mut issuers: Vec<String>) -> anyhow::Result<ServerMetadata> {
        let settings = self.settings;
        if issuers.is_empty() {
            issuers.extend(settings.issuer.clone());
        }
        let metadata = match &settings.server_metadata_url {
            Some(url) => self.server_document(url).await?.with_context(|| {
                format!(
                    "`oauth.authServerMetadataUrl` has no metadata: {}",
                    http::shown(url)
                )
            })?,
            None if issuers.is_empty() => match self.issuer_document(self.url.as_str()).await? {
                Some(metadata) => metadata,
                None if settings.grant == Grant::ClientCredentials => {
                    bail!(
                        "it names no authorization server; set `oauth.issuer` or `oauth.tokenUrl`"
                    )
                }
                None => ServerMetadata::default_for(self.url),
            },
            None => self.first_document(issuers).await?,
        };
        if let Some(wanted) = &settings.issuer {
            let named = metadata.issuer.as_deref().unwrap_or_default();
            ensure!(
                is_same_issuer(named, wanted),
                "it names the issuer {named}, and `oauth.issuer` is {wanted}, so nothing was sent there"
            );
        }
        Ok(metadata)
    }

    async fn first_document(&self, mut issuers: Vec<String>) -> anyhow::Result<ServerMetadata> {
        // One at a forbidden address ends the search with an error, so it comes last.
        let is_forbidden = |url: Url| self.network.filter.check(&url).is_err();
        issuers.sort_by_key(|issuer| http::parse_url(issuer).is_some_and(is_forbidden));
        for issuer in &issuers {
            if let Some(metadata) = self.issuer_document(issuer).await? {
                return Ok(metadata);
            }
        }
        bail!(
            "its authorization server {} publishes no metadata; set `oauth.authServerMetadataUrl`, \
             or `tokenUrl` and `authorizationUrl`",
            issuers.join(", ")
        )
    }

    /// Returns the document of `issuer`, which must agree about its name (RFC 8414, section 3.3).
    async fn issuer_document(&self, issuer: &str) -> anyhow::Result<Option<ServerMetadata>> {
        let Some((url, metadata)) = self.published_by(issuer).await? else {
            return Ok(None);
        };
        let (claimed, shown) = (
            metadata.issuer.as_deref().unwrap_or_default(),
            http::shown(&url),
        );
        let is_chosen = self
            .settings
            .issuer
            .as_deref()
            .is_some_and(|it| is_same_issuer(it, claimed));
        let is_at_home = is_at_origin(claimed, &url);
        // A server of revision 2025-03-26 has its document at its root, whatever path its issuer has.
        let is_the_mcp_server = url.origin() == self.url.origin();
        if is_at_home && (stands_for(issuer, claimed) || is_chosen || is_the_mcp_server) {
            return Ok(Some(metadata));
        }
        // Anybody can claim the issuer that the user has chosen, so that issuer is asked itself.
        if is_chosen && let Some((_, own)) = self.published_by(claimed).await? {
            return Ok(Some(own));
        }
        let advice = match is_at_home {
            true => "`oauth.issuer` to it",
            false => "`oauth.authServerMetadataUrl` to that document's URL",
        };
        bail!(
            "the metadata at {shown} is that of another issuer, `{claimed}`; if you trust it, set {advice}"
        )
    }

    async fn published_by(&self, issuer: &str) -> anyhow::Result<Option<(Url, ServerMetadata)>> {
        for url in http::parse_url(issuer)
            .iter()
            .flat_map(ServerMetadata::urls)
        {
            if let Some(metadata) = self.server_document(&url).await? {
                return Ok(Some((url, metadata)));
            }
        }
        Ok(None)
    }

    async fn server_document(&self, url: &Url) -> anyhow::Result<Option<ServerMetadata>> {
        let found = self.document::<ServerMetadata>(url).await?;
        Ok(found.filter(|metadata| metadata.token_endpoint.is_some()))
    }

    /// Returns `None` if there is no such document. A server that is down is an error, because
    /// going on to the next place would find another issuer.
    async fn document<T: DeserializeOwned>(&self, url: &Url) -> anyhow::Result<Option<T>> {
        let mut request = Request::new(Method::GET, url.clone());
        let version = HeaderValue::from_static("2025-06-18");
        request
            .headers_mut()
            .insert("mcp-protocol-version", version);
        let reply = self.network.fetch(request, Redirects::WithinOrigin).await?;
        let (status, shown) = (reply.status, http::shown(url));
        ensure!(!reply.is_transient(), "{shown} answers with HTTP {status}");
        tracing::debug!("{shown} answers with HTTP {status}");
        let document = (status == StatusCode::OK).then(|| serde_json::from_value(reply.json).ok());
        Ok(document.flatten())
    }
}

/// Marks an error as that of the MCP server itself, which no sign-in would help with.
#[derive(Debug)]
pub(super) struct CannotConnect;

impl std::fmt::Display for CannotConnect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot connect")
    }
}

mod url_as_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use url::Url;

    pub(super) fn serialize<S: Serializer>(url: &Url, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(url.as_str())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

/// The issuers in the document at `url`, with `preferred` first.
fn named_issuers(url: &Url, metadata: &ResourceMetadata, preferred: Option<&str>) -> Vec<String> {
    let named = metadata
        .authorization_server
        .iter()
        .chain(&metadata.authorization_servers);
    let absolute = |issuer: &str| match Url::parse(issuer) {
        Ok(_) => Some(issuer.to_owned()),
        Err(_) => url.join(issuer).ok().map(String::from),
    };
    let named = named.map(|it| it.trim()).filter(|it| !it.is_empty());
    let mut issuers = Vec::from_iter(named.filter_map(absolute));
    issuers.sort_by_key(|issuer| !preferred.is_some_and(|it| stands_for(issuer, it)));
    issuers.truncate(MAX_ISSUERS);
    issuers
}
