//! The authorization code grant with PKCE: the link to a sign-in, and the exchange of its code.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolnexus_io::http;
use url::{Url, form_urlencoded};

use super::account::Account;
use super::challenge::Challenge;
use super::discovery::AuthServer;
use super::metadata::is_at_origin;
use super::registration::Registration;
use super::token_endpoint::random_text;
use crate::client::token_store::Credentials;

pub(in crate::client) const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Where a person is to sign in, and for what.
pub(super) struct Prepared {
    pub(super) server: AuthServer,
    pub(super) scopes: Vec<String>,
    page: Url,
    challenge: Challenge,
}

/// A link, with all that it takes to exchange the code that comes of it.
#[derive(Serialize, Deserialize)]
pub(super) struct Authorization {
    pub(super) link: String,
    server: AuthServer,
    client: Registration,
    redirect_uri: String,
    scopes: Vec<String>,
    challenge: String,
    state: String,
    verifier: String,
}

/// `saved` is the person's last sign-in, if there is one.
pub(super) async fn prepare(
    account: &Account,
    challenge: Challenge,
    saved: Option<Credentials>,
) -> anyhow::Result<Prepared> {
    let server = account.discover(challenge.clone(), saved.as_ref()).await?;
    account.check_issuer(&server).await?;
    Ok(Prepared {
        page: sign_in_page(account, &server)?,
        scopes: scopes(account, &server, &challenge, saved),
        server,
        challenge,
    })
}

impl Prepared {
    pub(super) fn authorization(
        mut self,
        account: &Account,
        client: Registration,
        redirect_uri: &str,
        state: &str,
    ) -> anyhow::Result<Authorization> {
        let verifier = random_text()?;
        // OpenID Connect grants `offline_access` only after a prompt for consent. Without its refresh
        // token, each caller would have to sign in again within the hour.
        let needs_consent = account.launch.owner.is_some()
            && self.scopes.iter().any(|scope| scope == "offline_access")
            && self.page.query_pairs().all(|(name, _)| name != "prompt");
        let parameters = [
            ("response_type", "code"),
            ("client_id", &client.id),
            ("state", state),
            (
                "code_challenge",
                &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)),
            ),
            ("code_challenge_method", "S256"),
            ("redirect_uri", redirect_uri),
            ("scope", &self.scopes.join(" ")),
            ("prompt", if needs_consent { "consent" } else { "" }),
            ("resource", &self.server.resource),
            ("audience", &account.settings.audiences.join(" ")),
        ];
        let given = parameters.iter().filter(|(_, value)| !value.is_empty());
        self.page.query_pairs_mut().extend_pairs(given);
        Ok(Authorization {
            link: self.page.into(),
            server: self.server,
            client,
            redirect_uri: redirect_uri.to_owned(),
            scopes: self.scopes,
            challenge: self.challenge.0,
            state: state.to_owned(),
            verifier,
        })
    }
}

impl Authorization {
    /// Gets the tokens. `query` is that of the address at which the browser has ended.
    pub(super) async fn exchange(
        &self,
        account: &Account,
        query: &str,
    ) -> anyhow::Result<Credentials> {
        let code = code_in(query, &self.state, &self.server)?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect_uri),
        ];
        let client = account.client(&self.client.id, self.client.secret.as_deref());
        let endpoint = account.endpoint(&self.server, &client).await?;
        let credentials = endpoint.request(&grant, &self.scopes).await;
        Ok(Credentials {
            client_secret: self.client.secret.clone(),
            challenge: Some(self.challenge.clone()).filter(|it| !it.is_empty()),
            ..credentials.map_err(anyhow::Error::msg)?
        })
    }
}

fn sign_in_page(account: &Account, server: &AuthServer) -> anyhow::Result<Url> {
    let methods = server.metadata.code_challenge_methods_supported.as_ref();
    ensure!(
        methods.is_none_or(|methods| methods.iter().any(|it| it == "S256")),
        "its authorization server does not support PKCE with S256"
    );
    let (settings, named) = (
        &account.settings,
        server.metadata.authorization_endpoint.as_deref(),
    );
    match (&settings.authorization_url, named) {
        // The code from the user's page must not go to a token endpoint that the server has chosen.
        (Some(url), named)
            if !settings.names_its_server() && !named.is_some_and(|it| is_at_origin(it, url)) =>
        {
            bail!(
                "`oauth.authorizationUrl` is not at the issuer {}; set `oauth.tokenUrl` too",
                server.id
            )
        }
        (Some(url), _) => Ok(url.clone()),
        (None, Some(url)) => http::parse_url(url).context("its sign-in page is not on the web"),
        (None, None) => bail!(
            "its authorization server names no sign-in page; set `oauth.authorizationUrl`, or \
             `grantType` to `client_credentials`"
        ),
    }
}

fn scopes(
    account: &Account,
    server: &AuthServer,
    challenge: &Challenge,
    saved: Option<Credentials>,
) -> Vec<String> {
    let supported = &server.metadata.scopes_supported;
    let mut scopes = match account.settings.scopes.is_empty() {
        true => server.scopes.clone(),
        false => account.settings.scopes.clone(),
    };
    // A sign-in for a wider scope must not lose the scopes that were granted before.
    if let Some(saved) = saved.filter(|it| it.issuer.as_deref().is_some_and(|it| server.is(it))) {
        scopes.extend(saved.scopes.into_iter().chain(challenge.scopes()));
        scopes.sort_unstable();
        scopes.dedup();
    }
    if scopes.is_empty() {
        scopes.clone_from(supported);
    }
    // An OpenID provider issues a refresh token only with this scope.
    let offline = "offline_access".to_owned();
    if supported.contains(&offline) && !scopes.contains(&offline) {
        scopes.push(offline);
    }
    scopes
}

fn code_in(query: &str, state: &str, server: &AuthServer) -> anyhow::Result<String> {
    let parameters: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    let get = |name: &str| parameters.get(name).map(AsRef::<str>::as_ref);
    ensure!(
        get("state") == Some(state),
        "that address is not from this sign-in"
    );
    // RFC 9207. Not even the error of another issuer is shown.
    match (get("iss"), server.metadata.issuer.as_deref()) {
        (Some(named), Some(own)) if named != own => {
            bail!("the answer comes from the issuer {named}, and not from {own}")
        }
        (Some(named), None) if !is_at_origin(named, &server.token_url) => {
            bail!(
                "the answer comes from the issuer {named}; if that is right, set `oauth.issuer` to it"
            )
        }
        (None, _)
            if server
                .metadata
                .authorization_response_iss_parameter_supported =>
        {
            bail!("the answer does not name its issuer, as its server has promised")
        }
        _ => {}
    }
    if let Some(error) = get("error") {
        let description = get("error_description").map(|it| format!(": {it}"));
        bail!(
            "the authorization server refused it: {error}{}",
            description.unwrap_or_default()
        );
    }
    get("code")
        .map(str::to_owned)
        .context("the answer has no code")
}
