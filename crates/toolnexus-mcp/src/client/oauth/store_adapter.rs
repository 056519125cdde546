use std::sync::Arc;

use rmcp::transport::auth::{
    AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde_json::json;
use toolnexus_core::async_trait;
use toolnexus_io::secrets;

use crate::client::token_store::{Credentials, TokenStore, Version};

/// Presents one server's entry in the user's [`TokenStore`] as rmcp's `CredentialStore`.
#[derive(Clone)]
pub(super) struct StoreAdapter {
    pub(super) store: Arc<dyn TokenStore>,
    pub(super) key: String,
    /// The secret from a dynamic registration. rmcp does not keep it, and a refresh needs it.
    pub(super) client_secret: Option<String>,
    pub(super) challenge: Option<String>,
}

fn failed(error: impl Into<anyhow::Error>) -> AuthError {
    AuthError::CredentialStoreError(format!("{:#}", error.into()))
}

/// An authorization server may quote one of these in an error, which rmcp then logs.
fn remember_secrets(credentials: &Credentials) {
    for name in ["access_token", "refresh_token"] {
        secrets::remember(name, credentials.token[name].as_str().unwrap_or_default());
    }
    secrets::remember(
        "client_secret",
        credentials.client_secret.as_deref().unwrap_or_default(),
    );
}

#[async_trait]
impl CredentialStore for StoreAdapter {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let Some(saved) = self.store.load(&self.key).await.map_err(failed)? else {
            return Ok(None);
        };
        remember_secrets(&saved);
        let token = serde_json::from_value(saved.token).map_err(failed)?;
        let stored =
            StoredCredentials::new(saved.client_id, token, saved.scopes, saved.received_at);
        Ok(Some(stored.with_issuer(saved.issuer)))
    }

    async fn save(&self, stored: StoredCredentials) -> Result<(), AuthError> {
        let credentials = Credentials {
            version: Version,
            client_id: stored.client_id,
            client_secret: self.client_secret.clone(),
            issuer: stored.issuer,
            challenge: self.challenge.clone(),
            token: json!(stored.token_response),
            scopes: stored.granted_scopes,
            received_at: stored.token_received_at,
        };
        remember_secrets(&credentials);
        self.store
            .save(&self.key, credentials)
            .await
            .map_err(failed)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.store.remove(&self.key).await.map_err(failed)
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = self.store.lock(&self.key).await.map_err(failed)?;
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }
}
