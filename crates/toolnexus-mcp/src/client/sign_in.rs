//! Signing in to a remote server, and out.

use std::sync::Arc;

use tokio::time::timeout;
use toolnexus_core::{Context, Error, ErrorKind};

use super::cache;
use super::launch::Launch;
use super::oauth::{Account, SIGN_IN_TIMEOUT, authorize};
use super::supervisor::{Supervisor, Unavailable};

/// Returns the server's launch, or an error if OAuth does not apply to the server.
pub(super) async fn check_applies(supervisor: &Arc<Supervisor>) -> Result<Arc<Launch>, Error> {
    if supervisor
        .entry()
        .is_some_and(|it| it.per_caller.is_per_caller())
    {
        let message = format!(
            "the MCP server `{}` is per caller, so there is no one sign-in for it. With \
             `oauth.perCaller`, each caller signs in from their own client",
            supervisor.name()
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let launch = supervisor
        .launch()
        .await
        .map_err(|failure| failure.error(supervisor.name()))?;
    match launch.has_oauth() {
        true => Ok(launch),
        false => Err(no_oauth(&launch)),
    }
}

/// Takes a person through the sign-in. Afterwards the next call connects with the new tokens.
pub(super) async fn sign_in(
    supervisor: &Arc<Supervisor>,
    challenge: Option<&str>,
    cx: &Context,
) -> Result<(), Error> {
    let Ok(_only_one) = supervisor.signing_in.try_lock() else {
        // Another call is signing in. This one waits for it, and then tries its request again.
        drop(supervisor.signing_in.lock().await);
        return Ok(());
    };
    let launch = check_applies(supervisor).await?;
    let account = Account::of(&launch).ok_or_else(|| no_oauth(&launch))?;
    let signed_in = tokio::select! {
        signed_in = timeout(SIGN_IN_TIMEOUT, authorize(&account, challenge, cx)) => signed_in,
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

pub(super) async fn sign_out(supervisor: &Arc<Supervisor>) -> Result<bool, Error> {
    let launch = check_applies(supervisor).await?;
    let account = Account::of(&launch).ok_or_else(|| no_oauth(&launch))?;
    let had_tokens = account.forget().await?;
    drop(tokio::task::spawn_blocking(move || cache::forget(&launch)).await);
    supervisor.reset();
    Ok(had_tokens)
}

fn no_oauth(launch: &Launch) -> Error {
    let why =
        "it is local, has its own `Authorization` header or credentials, or switches `oauth` off";
    let message = format!("the MCP server `{}` has no sign-in: {why}", launch.server);
    Error::new(ErrorKind::Unsupported, message)
}
