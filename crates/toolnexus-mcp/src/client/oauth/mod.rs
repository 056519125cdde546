//! The OAuth flow for one remote server: signing in through the browser, and storing the tokens.

mod account;
mod callback;
mod store_adapter;

use std::time::{Duration, SystemTime};

use anyhow::{Context as _, bail, ensure};
use serde_json::json;
use toolnexus_core::{Context, Request, RequestKind};

pub(super) use self::account::Account;
use self::callback::Callback;
use super::elicitation;

pub(super) const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Sends a person to the sign-in page, waits for the browser to come back, and stores the tokens.
pub(super) async fn authorize(
    mut account: Account<'_>,
    challenge: Option<&str>,
    server: &str,
    cx: &Context,
) -> anyhow::Result<()> {
    let callback = Callback::bind(account.client.callback_port).await;
    let callback = callback.context("cannot listen for the browser")?;
    let session = account.begin(challenge, &callback.url).await?;
    let link = session.get_authorization_url();
    ensure!(
        elicitation::is_web_link(link),
        "its sign-in page is not on the web"
    );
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
            Some(url) => Ok(url.trim().to_owned()),
            // The person has accepted without pasting a URL, so wait for the browser's redirect.
            None => std::future::pending().await,
        }
    };
    let arrived = tokio::select! {
        biased;
        url = callback.visited(link) => url.context("the browser did not come back")?,
        url = pasted => url?,
    };
    session.handle_callback_url(&arrived).await?;
    Ok(())
}
