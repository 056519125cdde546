//! Signing in to remote servers, and out.

mod account;
mod callback;
mod slot;
mod store;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, bail, ensure};
use serde_json::json;
use tokio::time::timeout;
use toolnexus_core::{Context, Error, ErrorKind, Request, RequestKind};

pub(super) use self::account::Account;
use self::callback::Callback;
pub(super) use self::store::MemoryTokenStore;
pub use self::store::{Credentials, FileTokenStore, TokenStore};
use super::launch::Launch;
use super::supervisor::{Supervisor, Unavailable};
use super::{cache, elicitation};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The server's launch, if it is one that can be signed in to.
pub(super) async fn check_applies(supervisor: &Arc<Supervisor>) -> Result<Arc<Launch>, Error> {
    let launch = supervisor
        .launch()
        .await
        .map_err(|failure| failure.error(supervisor.name()))?;
    match Account::of(&launch) {
        Some(_) => Ok(launch),
        None => Err(no_oauth(&launch)),
    }
}

/// Takes a person through the sign-in. Afterwards the next call connects with the new tokens.
pub(super) async fn sign_in(
    supervisor: &Arc<Supervisor>,
    challenge: Option<&str>,
    cx: &Context,
) -> Result<(), Error> {
    let Ok(_only_one) = supervisor.signing_in.try_lock() else {
        // Another call is at it. This one waits, and then tries its luck.
        drop(supervisor.signing_in.lock().await);
        return Ok(());
    };
    let launch = check_applies(supervisor).await?;
    let account = Account::of(&launch).ok_or_else(|| no_oauth(&launch))?;
    let signed_in = tokio::select! {
        signed_in = timeout(SIGN_IN_TIMEOUT, authorize(account, challenge, &launch.server, cx)) => signed_in,
        () = cx.cancelled() => return Err(Error::cancelled()),
        () = supervisor.closed.cancelled() => return Err(supervisor.error(Unavailable::Closed)),
    };
    let expired = |_| Error::new(ErrorKind::TimedOut, "it was not finished in time").into();
    signed_in
        .unwrap_or_else(|elapsed| Err(expired(elapsed)))
        .map_err(|error: anyhow::Error| {
            let kind = error
                .downcast_ref()
                .map_or(ErrorKind::Unauthorized, Error::kind);
            let message = format!("the sign-in to `{}` failed: {error:#}", launch.server);
            Error::new(kind, launch.secrets.hide(message))
        })?;
    supervisor.reset();
    Ok(())
}

async fn authorize(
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
            // The person has taken the link, and the browser is still to come.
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

pub(super) async fn sign_out(supervisor: &Arc<Supervisor>) -> Result<bool, Error> {
    let launch = check_applies(supervisor).await?;
    let slot = Account::of(&launch).ok_or_else(|| no_oauth(&launch))?.slot;
    // Tokens that cannot be read are still tokens to remove.
    let had_tokens = !matches!(slot.store.load(&slot.key).await, Ok(None));
    slot.store.remove(&slot.key).await?;
    drop(tokio::task::spawn_blocking(move || cache::forget(&launch)).await);
    supervisor.reset();
    Ok(had_tokens)
}

fn no_oauth(launch: &Launch) -> Error {
    let why = "it is local, has its own `Authorization` header, or switches `oauth` off";
    let message = format!("the MCP server `{}` has no sign-in: {why}", launch.server);
    Error::new(ErrorKind::Unsupported, message)
}
