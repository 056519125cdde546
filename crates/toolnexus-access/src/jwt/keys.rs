//! Fetches an issuer's public keys, by way of its discovery document.

use anyhow::{Context as _, bail, ensure};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use reqwest::{Method, Request};
use serde_json::{Value, json};
use toolnexus_io::http::{self, Credentials, Http, Limits};
use url::Url;

use super::is_secure;

const MAX_DOCUMENT: usize = 1 << 20;
/// A token that names no key is tried with each.
const MAX_KEYS: usize = 100;

pub(crate) struct Keys {
    /// As the provider spells it.
    pub(super) issuer: String,
    keys: Vec<Key>,
}

struct Key {
    jwk: Value,
    key: DecodingKey,
}

impl Keys {
    pub(super) async fn fetch(http: &Http, issuer: &str) -> anyhow::Result<Self> {
        let document = discover(http, issuer).await?;
        let named = document["issuer"].as_str().unwrap_or_default();
        ensure!(
            named.trim_end_matches('/') == issuer.trim_end_matches('/'),
            "its discovery document is that of the issuer {named:?}"
        );
        let url = document["jwks_uri"].as_str().and_then(http::parse_url);
        let url = url.context("its discovery document has no `jwks_uri`")?;
        let set = get(http, url).await?;
        let listed = set["keys"].as_array().into_iter().flatten();
        // A set may also have keys for encryption, and of kinds that are not known here.
        let for_signatures = listed.filter(|jwk| jwk.get("use").is_none_or(|it| it == "sig"));
        let keys = Vec::from_iter(for_signatures.filter_map(|jwk| {
            let parsed: Jwk = serde_json::from_value(jwk.clone()).ok()?;
            let (jwk, key) = (jwk.clone(), DecodingKey::from_jwk(&parsed).ok()?);
            Some(Key { jwk, key })
        }));
        ensure!(!keys.is_empty(), "it lists no key for signatures");
        ensure!(keys.len() <= MAX_KEYS, "it lists over {MAX_KEYS} keys");
        let issuer = named.to_owned();
        Ok(Self { issuer, keys })
    }

    /// The keys that may have signed a token with this header.
    pub(super) fn for_token(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let (id, algorithm) = (header.kid.as_deref(), json!(header.alg));
        let fits = move |key: &&Key| {
            id.is_none_or(|id| key.jwk.get("kid").is_none_or(|it| it == id))
                && key.jwk.get("alg").is_none_or(|it| *it == algorithm)
        };
        self.keys.iter().filter(fits).map(|it| &it.key)
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let jwks = self.keys.iter().map(|key| &key.jwk);
        self.issuer == other.issuer && jwks.eq(other.keys.iter().map(|key| &key.jwk))
    }
}

/// OpenID Connect puts its document after the issuer's path, and RFC 8414 before it.
async fn discover(http: &Http, issuer: &str) -> anyhow::Result<Value> {
    let mut url = Url::parse(issuer)?;
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&format!("{path}/.well-known/openid-configuration"));
    let first = match get(http, url.clone()).await {
        Ok(document) => return Ok(document),
        Err(error) => error,
    };
    url.set_path(&format!("/.well-known/oauth-authorization-server{path}"));
    get(http, url).await.map_err(|_| first)
}

async fn get(http: &Http, url: Url) -> anyhow::Result<Value> {
    let shown = http::shown(&url);
    let fetch = async {
        ensure!(is_secure(&url), "it is not https");
        let request = Request::new(Method::GET, url);
        let response = http.send(request, &Credentials::default()).await?;
        if !response.status().is_success() {
            bail!("it answered {}", response.status());
        }
        let body = http::read(response, Limits::of_size(MAX_DOCUMENT)).await?;
        serde_json::from_slice(&body).context("it is not JSON")
    };
    fetch.await.with_context(|| format!("cannot read {shown}"))
}
