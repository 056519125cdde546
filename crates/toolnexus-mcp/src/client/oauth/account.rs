//! A user's registration and tokens at one remote server. rmcp speaks the protocol.

use std::sync::Arc;

use anyhow::{Context as _, ensure};
use reqwest::header::HeaderMap;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest,
    AuthorizationSession, OAuthClientConfig, WWWAuthenticateParams,
};
use serde_json::json;
use toolnexus_io::http::{self, Http, HttpOptions, Limits};
use url::{Position, Url};

use super::store_adapter::StoreAdapter;
use crate::client::digest::digest;
use crate::client::launch::{Launch, Target};
use crate::config::OAuthClient;

const MAX_METADATA: usize = 1 << 20;

pub(in crate::client) struct Account<'a> {
    /// The server's URL without its query, which rmcp would log and send to the authorization
    /// server.
    url: Url,
    pub(super) client: &'a OAuthClient,
    tokens: StoreAdapter,
    http: &'a HttpOptions,
}

impl<'a> Account<'a> {
    /// Returns the account for this server, or `None` if OAuth does not apply to it.
    pub(in crate::client) fn of(launch: &'a Launch) -> Option<Self> {
        let Target::Remote(address) = &launch.target else {
            return None;
        };
        let url = &address.url[..Position::AfterPath];
        Some(Self {
            client: address.oauth.as_ref()?,
            http: &launch.http,
            tokens: StoreAdapter {
                store: Arc::clone(&launch.options.token_store),
                key: digest(&json!([launch.server, url])),
                client_secret: None,
                challenge: None,
            },
            url: url.parse().ok()?,
        })
    }

    /// Returns a manager that attaches and refreshes the stored tokens, or `None` if there are
    /// none.
    pub(in crate::client) async fn resume(
        mut self,
    ) -> anyhow::Result<Option<AuthorizationManager>> {
        let Some(saved) = self.tokens.store.load(&self.tokens.key).await? else {
            return Ok(None);
        };
        (self.tokens.client_secret, self.tokens.challenge) = (saved.client_secret, saved.challenge);
        let (mut manager, _) = self.discover().await?;
        manager.set_credential_store(self.tokens.clone());
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        // A refresh does not use the redirect URI, so any value will do.
        let mut config = OAuthClientConfig::new(saved.client_id, self.url);
        config.client_secret = self.client.secret.clone().or(self.tokens.client_secret);
        manager.configure_client(config)?;
        Ok(Some(manager))
    }

    /// Removes the stored tokens, and tells whether there were any.
    pub(in crate::client) async fn forget(self) -> anyhow::Result<bool> {
        let StoreAdapter { store, key, .. } = self.tokens;
        // Tokens that cannot be read count as present, and are removed too.
        let had_tokens = !matches!(store.load(&key).await, Ok(None));
        store.remove(&key).await?;
        Ok(had_tokens)
    }

    /// Finds the authorization server and registers with it if need be. The returned session has
    /// the link for the person to visit.
    pub(super) async fn begin(
        &mut self,
        challenge: Option<&str>,
        redirect: &str,
    ) -> anyhow::Result<AuthorizationSession> {
        self.tokens.challenge = challenge
            .filter(|challenge| !challenge.is_empty())
            .map(Into::into);
        let (mut manager, metadata) = self.discover().await?;
        let takes_url_as_id = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            == Some(&json!(true));

        // A sign-in for a wider scope must not lose the scopes that were granted before.
        let saved = self
            .tokens
            .store
            .load(&self.tokens.key)
            .await
            .ok()
            .flatten();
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
                self.tokens
                    .client_secret
                    .clone_from(&registered.client_secret);
                (request.client_id, request.client_secret) =
                    (Some(registered.client_id), registered.client_secret);
            }
        }
        manager.set_credential_store(self.tokens.clone());
        AuthorizationSession::new(manager, request)
            .await
            .map_err(|(_, error)| error.into())
    }

    async fn discover(&self) -> anyhow::Result<(AuthorizationManager, AuthorizationMetadata)> {
        // Private addresses are allowed, because a company's authorization server is often on its
        // own network.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        // Keep rmcp's own client unless the user has given one, because rmcp's checks the address
        // of each host that a server names.
        let http = Http::new(self.http).for_sessions();
        if let Some(client) = &self.http.client {
            // A token request has its secrets in the body, which a redirect would take along.
            http.check_redirects(&HeaderMap::new(), true)?;
            manager.with_client(client.clone())?;
        }
        let is_ours =
            |issuer: &str| Url::parse(issuer).is_ok_and(|url| url.origin() == self.url.origin());
        let metadata = match manager
            .resolve_metadata_from_challenge(self.tokens.challenge.as_deref())
            .await
        {
            // A server of revision 2025-03-26 has its metadata at its root, whatever path its
            // issuer has. The mismatch is safe to accept when both issuers are at the server's own
            // origin.
            Err(AuthError::AuthorizationServerMismatch {
                expected_issuer,
                received_issuer,
                ..
            }) if is_ours(&expected_issuer) && is_ours(&received_issuer) => {
                let url = self.url.join("/.well-known/oauth-authorization-server")?;
                let response = http.client(&url).await?.get(url).send().await?;
                let limits = Limits::of_size(MAX_METADATA);
                let body = http::read(response.error_for_status()?, limits).await?;
                let metadata: AuthorizationMetadata = serde_json::from_slice(&body)?;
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
