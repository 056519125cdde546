//! The client as which a person signs in: the entry's own, or one that is registered for it.

use anyhow::{Context as _, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolnexus_io::http;
use url::Url;

use super::account::Account;
use super::discovery::AuthServer;
use super::network::Redirects;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Registration {
    pub(super) id: String,
    /// A secret that the registration has issued. The entry's own is never stored.
    pub(super) secret: Option<String>,
    /// When that secret expires, in seconds since the Unix epoch.
    pub(super) expires_at: Option<u64>,
}

/// Returns the entry's client, if it has one that `server` takes.
pub(super) fn configured(
    account: &Account,
    server: &AuthServer,
) -> anyhow::Result<Option<Registration>> {
    let id = match (
        &account.settings.client,
        &account.settings.client_metadata_url,
    ) {
        (Some(client), _) => &client.id,
        (None, Some(url)) if server.metadata.client_id_metadata_document_supported => {
            ensure!(
                Url::parse(url).is_ok_and(|it| it.scheme() == "https" && it.path() != "/"),
                "`oauth.clientMetadataUrl` must be an HTTPS URL with a path"
            );
            url
        }
        _ => return Ok(None),
    };
    Ok(Some(Registration {
        id: id.clone(),
        ..Registration::default()
    }))
}

/// Registers a new client (RFC 7591).
pub(super) async fn register(
    account: &Account,
    server: &AuthServer,
    redirect_uri: &str,
    scope: &str,
) -> anyhow::Result<Registration> {
    let (settings, secrets) = (&account.settings, &account.launch.secrets);
    let advice = "cannot register; give the entry an `oauth.clientId`";
    let url = server
        .metadata
        .registration_endpoint
        .as_deref()
        .and_then(http::parse_url);
    let url = settings.registration_url.clone().or(url).context(advice)?;
    // A provider takes a redirect to loopback only from a native client, and treats those with
    // more suspicion.
    let is_web =
        Url::parse(redirect_uri).is_ok_and(|it| it.scheme() == "https" && !http::is_loopback(&it));
    let mut body = json!({
        "client_name": "toolnexus",
        "application_type": if is_web { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    if !scope.is_empty() {
        body["scope"] = json!(scope);
    }
    let reply = account
        .network
        .fetch(http::post_json(url, body.to_string()), Redirects::Anywhere);
    let reply = reply.await.context(advice)?;
    let field = |name| {
        reply.json[name]
            .as_str()
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
    };
    let id = field("client_id").filter(|_| reply.status.is_success());
    let id = id.with_context(|| format!("{advice}: {}", reply.summary(secrets)))?;
    let secret = field("client_secret").inspect(|it| secrets.learn("client_secret", it));
    let expires_at = reply.json["client_secret_expires_at"].as_u64();
    Ok(Registration {
        id,
        secret,
        expires_at: expires_at.filter(|time| *time > 0),
    })
}
