use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde_json::{Value, json};
use toolnexus_io::http::{self, header};
use url::Url;

use super::Expander;
use super::oauth::OAuthSettings;
use crate::client::client_credentials::ClientCredentials;
use crate::config::{CallerSettings, Grant, HAS_OTHER_CREDENTIALS, Problem, Remote};

/// The transport writes these itself, and rmcp refuses a request that brings its own.
const OWN_HEADERS: [&str; 3] = ["accept", "content-type", "mcp-session-id"];

/// The URL of a remote server, and the credentials to send to it.
pub(in crate::client) struct Address {
    pub(in crate::client) url: Url,
    pub(in crate::client) is_sse: bool,
    pub(in crate::client) headers: HashMap<HeaderName, HeaderValue>,
    /// `None` if the entry switches OAuth off, or the server has other credentials.
    pub(in crate::client) oauth: Option<Arc<OAuthSettings>>,
}

impl Address {
    /// `has_credentials` says whether the program gives the headers of each request itself.
    pub(super) fn new(
        remote: &Remote,
        service: Option<&ClientCredentials>,
        has_credentials: bool,
        expander: &mut Expander,
    ) -> Result<Self, Problem> {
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

        let has_other = has_credentials || headers.contains_key(&AUTHORIZATION);
        let oauth = match service {
            Some(_) if has_other => {
                let other = "an `Authorization` header or `Credentials`";
                return Err(format!("it has `ClientCredentials`, and also {other}"));
            }
            Some(service) => Some(service.apply_to(remote.oauth.clone().unwrap_or_default())),
            None => remote.oauth.clone().filter(|_| !has_other),
        };
        let oauth = oauth.map(|entry| OAuthSettings::new(&entry, expander).map(Arc::new));
        let is_sse = remote.is_sse;
        Ok(Self {
            url,
            is_sse,
            headers,
            oauth: oauth.transpose()?,
        })
    }

    /// Leaves a person's sign-in only where it is clear whose it is. If callers have connections of
    /// their own, one caller's sign-in must not count for the others.
    pub(super) fn for_callers(mut self, callers: &CallerSettings) -> Result<Self, Problem> {
        let is_for_person = self.oauth.is_some() && self.service().is_none();
        match callers.sign_in_tools {
            Some(_) if !is_for_person => return Err(HAS_OTHER_CREDENTIALS.to_owned()),
            None if is_for_person && callers.is_per_caller() => self.oauth = None,
            _ => {}
        }
        Ok(self)
    }

    /// The OAuth settings, if the program signs in as a service.
    pub(super) fn service(&self) -> Option<&OAuthSettings> {
        let settings = self.oauth.as_deref();
        settings.filter(|it| it.grant == Grant::ClientCredentials)
    }

    pub(super) fn details(&self) -> Vec<(&'static str, String)> {
        let mut names: Vec<&str> = self.headers.keys().map(HeaderName::as_str).collect();
        names.sort_unstable();
        let grant = self.service().map_or("", |_| "client credentials");
        vec![
            ("url", http::shown(&self.url)),
            ("headers", names.join(", ")),
            ("sign-in", grant.to_owned()),
        ]
    }

    pub(super) fn identity(&self) -> Value {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_bytes()));
        let address = json!([self.url.as_str(), headers.collect::<BTreeMap<_, _>>()]);
        // Each service may be shown other tools.
        match self.service() {
            Some(it) => json!([
                address,
                it.client.as_ref().map(|client| &client.id),
                it.scopes
            ]),
            None => address,
        }
    }
}
