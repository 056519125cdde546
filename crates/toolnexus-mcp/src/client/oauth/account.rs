//! A user's client and tokens at one remote server, and the issuer that they belong to.

use std::sync::Arc;

use anyhow::{Context as _, bail};
use serde_json::{Value, json};
use toolnexus_io::http;
use toolnexus_io::secrets::Secrets;
use url::{Position, Url};

use super::challenge::Challenge;
use super::discovery::{AuthServer, Discovery};
use super::network::Network;
use super::stored::Record;
use super::token_endpoint::TokenEndpoint;
use crate::client::digest::digest;
use crate::client::launch::{Address, ClientAuth, Launch, OAuthClient, OAuthSettings, Target};
use crate::client::token_store::{Credentials, Version};

pub(in crate::client) struct Account {
    pub(super) launch: Arc<Launch>,
    pub(super) settings: Arc<OAuthSettings>,
    pub(super) network: Network,
    pub(super) record: Record,
    address: Arc<Address>,
    /// The server's URL without its query, which the authorization server must not see.
    pub(super) url: Url,
}

impl Account {
    /// Returns the account for this server, or `None` if OAuth does not apply to it.
    pub(in crate::client) fn of(launch: &Arc<Launch>) -> Option<Self> {
        let Target::Remote(address) = &launch.target else {
            return None;
        };
        let (settings, url) = (address.oauth.clone()?, &address.url[..Position::AfterPath]);
        let identity = match &launch.owner {
            Some(owner) => json!([launch.server, url, "caller", owner.name()]),
            None => json!([launch.server, url]),
        };
        Some(Self {
            launch: Arc::clone(launch),
            network: Network::new(address, &settings, &launch.http),
            settings,
            record: Record {
                launch: Arc::clone(launch),
                key: digest(&identity),
            },
            address: Arc::clone(address),
            url: http::shown(&address.url).parse().ok()?,
        })
    }

    pub(in crate::client) fn secrets(&self) -> Secrets {
        self.launch.secrets.clone()
    }

    /// The entry's own `redirectUri`.
    pub(in crate::client) fn redirect_uri(&self) -> Option<&str> {
        self.settings.redirect_uri.as_deref()
    }

    /// The client with this id, and with the secret that its registration has issued, if any. The
    /// entry's secret is for the entry's client alone.
    pub(super) fn client(&self, id: &str, issued_secret: Option<&str>) -> OAuthClient {
        let configured = self.settings.client.as_ref().filter(|it| it.id == id);
        let issued = issued_secret.map(|secret| {
            self.launch.secrets.learn("client_secret", secret);
            ClientAuth::Secret(secret.to_owned())
        });
        OAuthClient {
            id: id.to_owned(),
            auth: configured.and_then(|it| it.auth.clone()).or(issued),
        }
    }

    /// Finds the authorization server. Among several, it prefers the one that `saved` came from,
    /// or else the one that the entry's client belongs to.
    pub(super) async fn discover(
        &self,
        challenge: Challenge,
        saved: Option<&Credentials>,
    ) -> anyhow::Result<AuthServer> {
        let known = match saved.and_then(|saved| saved.issuer.clone()) {
            None if !self.settings.names_its_server() => self.issuer_of_client().await?,
            known => known,
        };
        let discovery = Discovery {
            network: &self.network,
            address: &self.address,
            settings: &self.settings,
            url: &self.url,
        };
        discovery.run(challenge, known.as_deref()).await
    }

    /// Returns the token endpoint for `client`. Every token request starts here, so that the
    /// entry's client goes to no other issuer than its own.
    pub(super) async fn endpoint<'a>(
        &'a self,
        server: &'a AuthServer,
        client: &'a OAuthClient,
    ) -> anyhow::Result<TokenEndpoint<'a>> {
        if self
            .settings
            .client
            .as_ref()
            .is_some_and(|it| it.id == client.id)
        {
            self.check_issuer(server).await?;
            let bound = self.bind(&server.id).await;
            // An entry that names its server needs no record, and so works with a read-only store.
            if !self.settings.names_its_server() {
                bound.context("the client's issuer cannot be recorded; set `oauth.issuer`")?;
            }
        }
        Ok(TokenEndpoint {
            network: &self.network,
            secrets: &self.launch.secrets,
            server,
            client,
            audiences: &self.settings.audiences,
        })
    }

    /// Fails if the entry's client has been used with another issuer than `server`.
    pub(super) async fn check_issuer(&self, server: &AuthServer) -> anyhow::Result<()> {
        if !self.settings.names_its_server()
            && let Some(own) = self.issuer_of_client().await?.filter(|it| !server.is(it))
        {
            bail!(
                "it names the issuer {}, and its `oauth.clientId` belongs to {own}, so nothing was \
                 sent there; if the client has moved, set `oauth.issuer`",
                server.id
            );
        }
        Ok(())
    }

    /// The issuer that the entry's client was first used with.
    async fn issuer_of_client(&self) -> anyhow::Result<Option<String>> {
        let Some((key, client)) = self.binding_key() else {
            return Ok(None);
        };
        let binding = match self.launch.options.token_store.load(&key).await? {
            Some(binding) => Some(binding),
            // Release 0.1.0 recorded the issuer only beside the tokens.
            None => self.record.load().await?.map(|it| it.credentials),
        };
        Ok(binding
            .filter(|it| it.client_id == client.id)
            .and_then(|it| it.issuer))
    }

    /// Records the issuer of the entry's client. It has a record of its own, with no token and no
    /// secret, which outlasts a sign-out and a new name for the entry.
    async fn bind(&self, issuer: &str) -> anyhow::Result<()> {
        let (store, Some((key, client))) = (&self.launch.options.token_store, self.binding_key())
        else {
            return Ok(());
        };
        let bound = store.load(&key).await.ok().flatten();
        if bound.is_some_and(|it| it.issuer.as_deref() == Some(issuer)) {
            return Ok(());
        }
        let binding = Credentials {
            version: Version,
            client_id: client.id.clone(),
            client_secret: None,
            issuer: Some(issuer.to_owned()),
            challenge: None,
            token: Value::Null,
            scopes: Vec::new(),
            received_at: None,
            sign_in: None,
        };
        store.save(&key, binding).await
    }

    fn binding_key(&self) -> Option<(String, &OAuthClient)> {
        // A public client whose id is the URL of its own metadata is valid with any issuer.
        let is_portable = |it: &OAuthClient| it.auth.is_none() && it.id.starts_with("https://");
        let client = self
            .settings
            .client
            .as_ref()
            .filter(|it| !is_portable(it))?;
        Some((
            digest(&json!(["issuer", self.url.as_str(), client.id])),
            client,
        ))
    }

    /// Removes the stored tokens, and tells whether there were any.
    pub(in crate::client) async fn forget(&self) -> anyhow::Result<bool> {
        // Tokens that cannot be read count as present, and are removed too.
        if matches!(self.record.load().await, Ok(None)) {
            return Ok(false);
        }
        // A refresh that is under way would otherwise store its tokens afterwards.
        let mut lock = self.record.lock().await?;
        // The tokens go even if the issuer cannot be recorded, as on a full disk.
        if let Ok(Some(issuer)) = self.issuer_of_client().await
            && let Err(error) = self.bind(&issuer).await
        {
            let server = &self.launch.server;
            tracing::warn!(server, "the client's issuer is not recorded: {error:#}");
        }
        self.record.remove(&mut lock).await?;
        Ok(true)
    }
}
