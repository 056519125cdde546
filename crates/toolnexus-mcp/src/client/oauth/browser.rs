//! The sign-in of a person at this machine, whose browser comes back to a port of ours.

use std::time::SystemTime;

use anyhow::{Context as _, bail};
use serde_json::json;
use toolnexus_core::{Context, Request, RequestKind};
use url::Url;

use super::account::Account;
use super::authorization::{self, SIGN_IN_TIMEOUT};
use super::callback::Callback;
use super::challenge::Challenge;
use super::registration;
use super::token_endpoint::random_text;

/// Sends a person to the sign-in page, waits for the browser to come back, and stores the tokens.
pub(in crate::client) async fn authorize(
    account: &Account,
    challenge: Option<&str>,
    cx: &Context,
) -> anyhow::Result<()> {
    let challenge = Challenge(challenge.unwrap_or_default().to_owned());
    let saved = account
        .record
        .load()
        .await
        .ok()
        .flatten()
        .map(|it| it.credentials);
    let request = authorization::prepare(account, challenge, saved).await?;
    let callback = Callback::bind(&account.settings).await?;
    let (server, scope) = (&request.server, request.scopes.join(" "));
    let client = match registration::configured(account, server)? {
        Some(client) => client,
        None => registration::register(account, server, &callback.uri, &scope).await?,
    };
    let state = random_text()?;
    let authorization = request.authorization(account, client, &callback.uri, &state)?;
    let (link, name) = (&authorization.link, &account.launch.server);
    let query = visit(link, callback, &state, name, cx).await?;
    let credentials = authorization.exchange(account, &query).await?;
    let mut lock = account.record.lock().await?;
    account.record.save(&mut lock, credentials).await
}

/// Asks the person to open `link`, and returns the query of the address at which they end up.
async fn visit(
    link: &str,
    callback: Callback,
    state: &str,
    server: &str,
    cx: &Context,
) -> anyhow::Result<String> {
    let is_listening = callback.is_listening();
    let request = Request::new(
        RequestKind::Authorization,
        format!("Sign in to `{server}`."),
    )
    .with_url(link)
    .with_data(json!({"server": server}))
    .with_expiry(SystemTime::now() + SIGN_IN_TIMEOUT);
    let pasted = async {
        let answer = cx.ask(request).await?;
        match answer.data().and_then(|data| data["url"].as_str()) {
            _ if !answer.is_accepted() => bail!("it was {}", answer.reason().unwrap_or("declined")),
            Some(url) => {
                let url = Url::parse(url.trim()).context("the pasted address is not a URL")?;
                Ok(url.query().unwrap_or_default().to_owned())
            }
            None if is_listening => std::future::pending().await,
            None => bail!(
                "`oauth.redirectUri` is not on this machine; paste the address at which the \
                 browser ends, or set `oauth.callbackPort` to the port that it is forwarded to"
            ),
        }
    };
    tokio::select! {
        biased;
        query = callback.visited(state) => query.context("the browser did not come back"),
        query = pasted => query,
    }
}
