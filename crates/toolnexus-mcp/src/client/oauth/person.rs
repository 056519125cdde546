//! The tokens from a person's sign-in, which are in the store and are shared with other processes.

use std::sync::Arc;

use anyhow::Context as _;
use parking_lot::Mutex;
use serde_json::json;

use super::account::Account;
use super::challenge::Challenge;
use super::discovery::AuthServer;
use super::stored::{Loaded, RecordLock};
use super::token_endpoint::TokenError;
use crate::client::token_store::Credentials;

pub(super) struct Person {
    account: Account,
    server: AuthServer,
    /// Which sign-in of a caller this connection began with.
    sign_in: Option<String>,
    /// The last refresh token that was refused, with the reason, so that it is not sent again.
    refused: Mutex<Option<(String, TokenError)>>,
}

impl Person {
    /// Returns `None` if nobody has signed in.
    pub(super) async fn resume(account: Account) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(Loaded { credentials, .. }) = account.record.load().await? else {
            return Ok(None);
        };
        let challenge = Challenge(credentials.challenge.clone().unwrap_or_default());
        let server = account.discover(challenge, Some(&credentials)).await?;
        Ok(Some(Arc::new(Self {
            account,
            server,
            sign_in: credentials.sign_in,
            refused: Mutex::default(),
        })))
    }

    /// Returns an access token other than `rejected`, and refreshes the stored one if need be.
    pub(super) async fn token(
        self: &Arc<Self>,
        rejected: Option<&str>,
    ) -> Result<String, TokenError> {
        let seen = self.load().await?;
        if let Some(token) = seen
            .credentials
            .fresh_token(rejected)
            .filter(|_| seen.outdated.is_none())
        {
            return Ok(token);
        }
        // A token that is only about to expire still serves while the refresh fails.
        let updated = Box::pin(self.update(rejected)).await;
        updated.or_else(|error| seen.credentials.valid_token(rejected).ok_or(error))
    }

    /// Returns the stored access token as it is.
    pub(super) async fn current(&self) -> Option<String> {
        self.load().await.ok()?.credentials.valid_token(None)
    }

    /// Another process may have signed in at another issuer, so that is checked at each load.
    async fn load(&self) -> Result<Loaded, TokenError> {
        let loaded = self.account.record.load().await?;
        let loaded = loaded.ok_or_else(|| TokenError::Refused("you have signed out".into()))?;
        match loaded.credentials.issuer.as_deref() {
            // It may be to another account, which must not go on in this one's session.
            _ if loaded.credentials.sign_in != self.sign_in => {
                Err(TokenError::Refused("you have signed in anew".into()))
            }
            Some(issuer) if self.server.is(issuer) => Ok(loaded),
            issuer => Err(TokenError::Refused(format!(
                "it names the issuer {}, and the stored tokens are from {}",
                self.server.id,
                issuer.unwrap_or("an unknown one")
            ))),
        }
    }

    async fn update(self: &Arc<Self>, rejected: Option<&str>) -> Result<String, TokenError> {
        let mut lock = self.account.record.lock().await?;
        // Whoever held the lock may have refreshed. Doing it again could revoke their access token.
        let loaded = self.load().await?;
        if let Some(token) = loaded.credentials.fresh_token(rejected) {
            if loaded.outdated.is_some() {
                let credentials = loaded.credentials.clone();
                self.account
                    .record
                    .replace(&mut lock, loaded, credentials)
                    .await;
            }
            return Ok(token);
        }
        // The token is taken first, so that closing either sees this refresh or is seen by it.
        let tasks = &self.account.launch.refreshes.tasks;
        let (_counted, this) = (tasks.token(), Arc::clone(self));
        if tasks.is_closed() {
            return Err(TokenError::Failed("the source is closed".into()));
        }
        let refresh = tasks.spawn(async move { this.refresh(lock, loaded).await });
        refresh.await.context("the refresh was cut short")?
    }

    async fn refresh(&self, mut lock: RecordLock, loaded: Loaded) -> Result<String, TokenError> {
        let old = &loaded.credentials;
        let expired = || {
            TokenError::Refused(
                "its token is no longer valid, and came with no refresh token".into(),
            )
        };
        let refresh_token = old.refresh_token().ok_or_else(expired)?;
        if let Some((_, error)) = self
            .refused
            .lock()
            .as_ref()
            .filter(|(it, _)| it == refresh_token)
        {
            return Err(error.clone());
        }
        let mut new = self
            .request(old, refresh_token)
            .await
            .map_err(|error| match error {
                TokenError::Refused(cause) => {
                    let error = TokenError::Refused(format!("the refresh failed: {cause}"));
                    *self.refused.lock() = Some((refresh_token.to_owned(), error.clone()));
                    error
                }
                error => TokenError::Failed(format!("the refresh failed: {error}")),
            })?;
        // A server that sends no new refresh token lets the old one stand (RFC 6749, section 6).
        new.token["refresh_token"] = json!(new.refresh_token().unwrap_or(refresh_token));
        let access_token = new.access_token().unwrap_or_default().to_owned();
        let renewed = Credentials {
            token: new.token,
            received_at: new.received_at,
            ..old.clone()
        };
        self.account
            .record
            .replace(&mut lock, loaded, renewed)
            .await;
        Ok(access_token)
    }

    /// Some servers need `scope` in a refresh and others refuse it, so a refusal gets one more try
    /// the other way. An entry that has `scopes` starts with it.
    async fn request(
        &self,
        old: &Credentials,
        refresh_token: &str,
    ) -> Result<Credentials, TokenError> {
        let client = self
            .account
            .client(&old.client_id, old.client_secret.as_deref());
        let chosen = &self.account.settings.scopes;
        let endpoint = self.account.endpoint(&self.server, &client).await?;
        let scope = match old.scopes.is_empty() {
            true => chosen.join(" "),
            false => old.scopes.join(" "),
        };
        let grant = |scope| {
            [
                ("grant_type", "refresh_token"),
                ("refresh_token", refresh_token),
                ("scope", scope),
            ]
        };
        let [first, second] = match chosen.is_empty() {
            true => [grant(""), grant(&scope)],
            false => [grant(&scope), grant("")],
        };
        match endpoint.request(&first, &[]).await {
            Err(TokenError::Refused(_)) if first != second => endpoint.request(&second, &[]).await,
            outcome => outcome,
        }
    }
}
