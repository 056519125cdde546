//! A user's standing with one remote server. The protocol is rmcp's.

use std::sync::Arc;

use anyhow::{Context as _, ensure};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest,
    AuthorizationSession, OAuthClientConfig, WWWAuthenticateParams,
};
use serde_json::json;
use url::{Position, Url};

use super::slot::Slot;
use crate::client::digest::digest;
use crate::client::launch::{Launch, Target};
use crate::client::transport::HttpClient;
use crate::config::OAuthClient;

pub(in crate::client) struct Account<'a> {
    /// Without the query, which rmcp would log and send to the authorization server.
    url: Url,
    pub(super) client: &'a OAuthClient,
    pub(super) slot: Slot,
}

impl<'a> Account<'a> {
    /// `None` for a server that OAuth does not apply to.
    pub(in crate::client) fn of(launch: &'a Launch) -> Option<Self> {
        let Target::Remote(address) = &launch.target else {
            return None;
        };
        let url = &address.url[..Position::AfterPath];
        Some(Self {
            client: address.oauth.as_ref()?,
            slot: Slot {
                store: Arc::clone(&launch.options.token_store),
                key: digest(&json!([launch.server, url])),
                client_secret: None,
                challenge: None,
            },
            url: url.parse().ok()?,
        })
    }

    /// What attaches and refreshes the stored tokens, if there are any.
    pub(in crate::client) async fn resume(
        mut self,
    ) -> anyhow::Result<Option<AuthorizationManager>> {
        let Some(saved) = self.slot.store.load(&self.slot.key).await? else {
            return Ok(None);
        };
        (self.slot.client_secret, self.slot.challenge) = (saved.client_secret, saved.challenge);
        let (mut manager, _) = self.discover().await?;
        manager.set_credential_store(self.slot.clone());
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        // A refresh is sent to no redirect URI, so any will do.
        let mut config = OAuthClientConfig::new(saved.client_id, self.url);
        config.client_secret = self.client.secret.clone().or(self.slot.client_secret);
        manager.configure_client(config)?;
        Ok(Some(manager))
    }

    /// Finds the authorization server and registers with it, as far as the link to visit.
    pub(super) async fn begin(
        &mut self,
        challenge: Option<&str>,
        redirect: &str,
    ) -> anyhow::Result<AuthorizationSession> {
        self.slot.challenge = challenge
            .filter(|challenge| !challenge.is_empty())
            .map(Into::into);
        let (mut manager, metadata) = self.discover().await?;
        let takes_url_as_id = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            == Some(&json!(true));

        // A sign-in for a wider scope must not lose the scopes that were granted before.
        let saved = self.slot.store.load(&self.slot.key).await.ok().flatten();
        let mut scopes = match self.client.scopes.as_slice() {
            [] => manager.select_initial_scopes(&[]).await,
            chosen => chosen.to_vec(),
        };
        if let Some(saved) = saved {
            let demanded =
                challenge.map(|challenge| WWWAuthenticateParams::parse(challenge, &self.url));
            let demanded = demanded.and_then(|params| params.scope).unwrap_or_default();
            scopes.extend(
                saved
                    .scopes
                    .into_iter()
                    .chain(demanded.split_whitespace().map(Into::into)),
            );
            scopes.sort_unstable();
            scopes.dedup();
        }

        let mut request = AuthorizationRequest::new(redirect).with_scopes(&scopes);
        match (&self.client.id, &self.client.metadata_url) {
            (Some(id), _) => {
                (request.client_id, request.client_secret) =
                    (Some(id.clone()), self.client.secret.clone())
            }
            (None, Some(url)) if takes_url_as_id => request.client_metadata_url = Some(url.clone()),
            (None, _) => {
                let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
                let registered = manager
                    .register_client("toolnexus", redirect, &scopes)
                    .await;
                let registered =
                    registered.context("cannot register; give the entry an `oauth.clientId`")?;
                self.slot
                    .client_secret
                    .clone_from(&registered.client_secret);
                (request.client_id, request.client_secret) =
                    (Some(registered.client_id), registered.client_secret);
            }
        }
        manager.set_credential_store(self.slot.clone());
        AuthorizationSession::new(manager, request)
            .await
            .map_err(|(_, error)| error.into())
    }

    async fn discover(&self) -> anyhow::Result<(AuthorizationManager, AuthorizationMetadata)> {
        // A company's authorization server is often on its own network.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let is_ours =
            |issuer: &str| Url::parse(issuer).is_ok_and(|url| url.origin() == self.url.origin());
        let metadata = match manager
            .resolve_metadata_from_challenge(self.slot.challenge.as_deref())
            .await
        {
            // A server of revision 2025-03-26 has its metadata at its root, whatever path its
            // issuer has. Within one origin, nobody can pose as another.
            Err(AuthError::AuthorizationServerMismatch {
                expected_issuer,
                received_issuer,
                ..
            }) if is_ours(&expected_issuer) && is_ours(&received_issuer) => {
                let url = self.url.join("/.well-known/oauth-authorization-server")?;
                let metadata: AuthorizationMetadata =
                    HttpClient::new(&url).await?.get_json(url).await?;
                ensure!(
                    metadata.issuer == Some(received_issuer),
                    "the server names two issuers"
                );
                metadata
            }
            resolved => resolved?.metadata,
        };
        manager.set_metadata(metadata.clone());
        Ok((manager, metadata))
    }
}
