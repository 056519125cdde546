use std::collections::{BTreeMap, HashMap};

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde_json::{Value, json};
use toolnexus_io::http::{self, header};
use url::Url;

use super::Expander;
use crate::config::{OAuthClient, Problem, Remote};

/// The transport writes these itself, and rmcp refuses a request that brings its own.
const OWN_HEADERS: [&str; 3] = ["accept", "content-type", "mcp-session-id"];

/// The URL of a remote server, and the credentials to send to it.
pub(in crate::client) struct Address {
    pub(in crate::client) url: Url,
    pub(in crate::client) is_sse: bool,
    pub(in crate::client) headers: HashMap<HeaderName, HeaderValue>,
    /// `None` if the entry switches OAuth off, or the server has other credentials.
    pub(in crate::client) oauth: Option<OAuthClient>,
}

impl Address {
    pub(super) fn new(remote: &Remote, expander: &mut Expander) -> Result<Self, Problem> {
        let url = expander.url("url", &remote.url)?;
        let headers = expander.headers(&remote.headers)?;
        let mut headers: HashMap<_, _> = headers
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        for (name, variable) in &remote.env_headers {
            headers.extend(
                expander
                    .variable(variable)
                    .map(|value| header(name, &value))
                    .transpose()?,
            );
        }
        headers.retain(|name, _| !OWN_HEADERS.contains(&name.as_str()));

        let mut oauth = remote
            .oauth
            .clone()
            .filter(|_| !headers.contains_key(&AUTHORIZATION));
        if let Some(OAuthClient {
            id,
            secret,
            metadata_url,
            ..
        }) = &mut oauth
        {
            for field in [id, &mut *secret, metadata_url].into_iter().flatten() {
                *field = expander.text("oauth", field)?;
            }
            expander
                .secrets
                .note("clientSecret", secret.as_deref().unwrap_or_default());
        }
        let is_sse = remote.is_sse;
        Ok(Self {
            url,
            is_sse,
            headers,
            oauth,
        })
    }

    pub(super) fn details(&self) -> Vec<(&'static str, String)> {
        let mut names: Vec<&str> = self.headers.keys().map(HeaderName::as_str).collect();
        names.sort_unstable();
        vec![
            ("url", http::shown(&self.url)),
            ("headers", names.join(", ")),
        ]
    }

    pub(super) fn identity(&self) -> Value {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_bytes()));
        json!([self.url.as_str(), headers.collect::<BTreeMap<_, _>>()])
    }
}
