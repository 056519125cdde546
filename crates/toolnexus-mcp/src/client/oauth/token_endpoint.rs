//! Asks an authorization server for tokens.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::anyhow;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, StatusCode};
use serde_json::{Value, json};
use toolnexus_io::http;
use toolnexus_io::secrets::Secrets;
use url::form_urlencoded;

use super::discovery::{AuthServer, CannotConnect};
use super::network::{Network, Redirects, Reply};
use crate::client::launch::{ClientAuth, OAuthClient};
use crate::client::token_store::{Credentials, Version};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ASSERTION_LIFETIME_SECS: u64 = 300;
/// A token is renewed this long before it expires, or halfway through a shorter life.
const RENEWAL_MARGIN_SECS: u64 = 30;

/// Why there is no token. The text may still hold secrets.
#[derive(Clone, Debug)]
pub(in crate::client) enum TokenError {
    /// Asking again would not help. It takes a new sign-in, or other credentials.
    Refused(String),
    /// A server or the store has failed, and may work later.
    Failed(String),
    /// The MCP server itself cannot be reached.
    ServerDown(String),
}

impl std::fmt::Display for TokenError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Refused(cause) | Self::Failed(cause) | Self::ServerDown(cause)) = self;
        f.write_str(cause)
    }
}

impl From<anyhow::Error> for TokenError {
    fn from(error: anyhow::Error) -> Self {
        match error.is::<CannotConnect>() {
            true => Self::ServerDown(format!("{error:#}")),
            false => Self::Failed(format!("{error:#}")),
        }
    }
}

/// One client at the token endpoint of one server.
pub(super) struct TokenEndpoint<'a> {
    pub(super) network: &'a Network,
    pub(super) secrets: &'a Secrets,
    pub(super) server: &'a AuthServer,
    pub(super) client: &'a OAuthClient,
    pub(super) audiences: &'a [String],
}

/// Where a client's secret goes (RFC 6749, section 2.3.1).
#[derive(Clone, Copy)]
enum SecretIn {
    Header,
    Body,
}

impl TokenEndpoint<'_> {
    /// Requests tokens with the parameters of one grant. The result has `scopes` as its own if the
    /// server does not say which it has granted.
    pub(super) async fn request(
        &self,
        grant: &[(&str, &str)],
        scopes: &[String],
    ) -> Result<Credentials, TokenError> {
        let (first, second) = self.places_for_secret();
        let mut reply = self.post(grant, first).await?;
        // The metadata lists what the server takes from any client, and not what this client was
        // registered with.
        if let Some(second) = second.filter(|_| refuses_client(&reply)) {
            reply = self.post(grant, second).await?;
        }
        let token = self.read(reply)?;
        let granted = token["scope"].as_str().filter(|it| !it.trim().is_empty());
        let granted = granted.map(|it| it.split_whitespace().map(str::to_owned).collect());
        Ok(Credentials {
            version: Version,
            client_id: self.client.id.clone(),
            client_secret: None,
            issuer: Some(self.server.id.clone()),
            challenge: None,
            scopes: granted.unwrap_or_else(|| scopes.to_vec()),
            token,
            received_at: Some(now()),
            sign_in: None,
        })
    }

    fn places_for_secret(&self) -> (SecretIn, Option<SecretIn>) {
        let methods = &self.server.metadata.token_endpoint_auth_methods_supported;
        let takes = |method| methods.iter().any(|it| it == method);
        match (takes("client_secret_basic"), takes("client_secret_post")) {
            _ if !matches!(self.client.auth, Some(ClientAuth::Secret(_))) => (SecretIn::Body, None),
            (true, false) => (SecretIn::Header, None),
            (false, true) => (SecretIn::Body, None),
            _ => (SecretIn::Header, Some(SecretIn::Body)),
        }
    }

    async fn post(&self, grant: &[(&str, &str)], secret_in: SecretIn) -> anyhow::Result<Reply> {
        let request = self.build(grant, secret_in)?;
        self.network.fetch(request, Redirects::WithinOrigin).await
    }

    fn build(&self, grant: &[(&str, &str)], secret_in: SecretIn) -> anyhow::Result<Request> {
        let (id, audience) = (self.client.id.as_str(), self.audiences.join(" "));
        let mut request = Request::new(Method::POST, self.server.token_url.clone());
        let mut form = form_urlencoded::Serializer::new(String::new());
        let target = [
            ("resource", self.server.resource.as_str()),
            ("audience", &audience),
        ];
        form.extend_pairs(
            grant
                .iter()
                .chain(&target)
                .filter(|(_, value)| !value.is_empty()),
        );
        // An error may quote the request as it was sent.
        let learn_encoded = |name: &str, value: &str| {
            let encoded = encode(value);
            (encoded != value).then(|| self.secrets.learn(name, &encoded));
            encoded
        };
        for (name, value) in grant
            .iter()
            .filter(|(name, _)| ["code", "refresh_token"].contains(name))
        {
            self.secrets.learn(name, value);
            learn_encoded(name, value);
        }
        match (&self.client.auth, secret_in) {
            (None, _) => drop(form.append_pair("client_id", id)),
            (Some(ClientAuth::Secret(secret)), SecretIn::Header) => {
                let basic = http::basic(&encode(id), &learn_encoded("clientSecret", secret));
                self.secrets.learn("authorization", &basic);
                let (_, value) =
                    http::header("authorization", &basic).map_err(anyhow::Error::msg)?;
                request.headers_mut().insert(AUTHORIZATION, value);
            }
            (Some(ClientAuth::Secret(secret)), SecretIn::Body) => {
                learn_encoded("clientSecret", secret);
                form.extend_pairs([("client_id", id), ("client_secret", secret)]);
            }
            (Some(ClientAuth::PrivateKey(key)), _) => {
                // The audience is never a URL that the server is free to choose. It could otherwise
                // name another server's token endpoint, and use the assertion there.
                let claims = json!({
                    "iss": id, "sub": id, "aud": self.server.id, "jti": random_text()?,
                    "iat": now(), "exp": now() + ASSERTION_LIFETIME_SECS,
                });
                let accepted = &self
                    .server
                    .metadata
                    .token_endpoint_auth_signing_alg_values_supported;
                let assertion = key.sign(&claims, accepted)?;
                self.secrets.learn("client_assertion", &assertion);
                form.extend_pairs([
                    ("client_id", id),
                    ("client_assertion_type", JWT_BEARER),
                    ("client_assertion", &assertion),
                ]);
            }
        }
        let kind = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert(CONTENT_TYPE, kind);
        *request.body_mut() = Some(form.finish().into());
        Ok(request)
    }

    /// Returns the token response in the form of RFC 6749, section 5.1, whatever liberties the
    /// server has taken. Some send an error with status 200, or a number as text.
    fn read(&self, reply: Reply) -> Result<Value, TokenError> {
        let has_token = reply.json["access_token"]
            .as_str()
            .is_some_and(|it| !it.is_empty());
        if !(has_token && reply.status.is_success()) {
            let (url, summary) = (
                http::shown(&self.server.token_url),
                reply.summary(self.secrets),
            );
            let is_refusal = match reply.json["error"].as_str() {
                Some("server_error" | "temporarily_unavailable" | "slow_down") => false,
                Some(_) => !reply.is_transient(),
                None => reply.status.is_client_error() && !reply.is_transient(),
            };
            return Err(match is_refusal {
                true => TokenError::Refused(format!("{url} refused it: {summary}")),
                false => TokenError::Failed(format!("{url} gave no token: {summary}")),
            });
        }
        let mut token = reply.json;
        let lifetime = &token["expires_in"];
        let lifetime = lifetime
            .as_f64()
            .or_else(|| lifetime.as_str()?.parse().ok());
        token["expires_in"] = json!(lifetime.filter(|it| *it >= 1.0).map(|it| it as u64));
        if let Some(scopes) = toolnexus_io::fields::as_list(&token["scope"]) {
            token["scope"] = json!(scopes.join(" "));
        }
        if !token["token_type"].is_string() {
            token["token_type"] = json!("bearer");
        }
        if let Value::Object(fields) = &mut token {
            fields.retain(|_, value| !value.is_null() && *value != "");
        }
        Ok(token)
    }
}

fn refuses_client(reply: &Reply) -> bool {
    match reply.json["error"].as_str() {
        Some(code) => ["invalid_client", "unauthorized_client"].contains(&code),
        None => reply.status == StatusCode::UNAUTHORIZED,
    }
}

impl Credentials {
    pub(super) fn access_token(&self) -> Option<&str> {
        self.token["access_token"].as_str()
    }

    pub(super) fn refresh_token(&self) -> Option<&str> {
        self.token["refresh_token"].as_str()
    }

    /// Returns the access token, unless it has expired or is the one that a server has `rejected`.
    pub(super) fn valid_token(&self, rejected: Option<&str>) -> Option<String> {
        let is_valid = self.seconds_left() > 0 && self.access_token() != rejected;
        self.access_token().filter(|_| is_valid).map(str::to_owned)
    }

    /// Like [`valid_token`](Self::valid_token), but not if it is about to expire.
    pub(super) fn fresh_token(&self, rejected: Option<&str>) -> Option<String> {
        let margin = RENEWAL_MARGIN_SECS.min(self.token["expires_in"].as_u64().unwrap_or(0) / 2);
        self.valid_token(rejected)
            .filter(|_| self.seconds_left() >= margin)
    }

    fn seconds_left(&self) -> u64 {
        match self.token["expires_in"].as_u64().zip(self.received_at) {
            Some((lifetime, received_at)) => {
                received_at.saturating_add(lifetime).saturating_sub(now())
            }
            None => u64::MAX,
        }
    }
}

/// Returns 256 random bits, as text that fits into a URL.
pub(super) fn random_text() -> anyhow::Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>()?))
}

pub(super) fn random_bytes<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(bytes)
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Seconds since the Unix epoch.
pub(super) fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_secs()
}
