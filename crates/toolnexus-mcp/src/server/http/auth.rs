//! Finds out who sends an HTTP request, and tells a client that is refused where to sign in.

use std::sync::Arc;

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use toolnexus_core::{Error, ErrorKind};
use url::Url;

use crate::server::caller::Identity;
use crate::server::config::Settings;

/// Where RFC 9728 puts a resource's metadata. The resource's own path follows it.
pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Why a request is not served.
pub(super) enum Refusal {
    Unknown {
        message: &'static str,
        /// The value of `WWW-Authenticate`.
        challenge: String,
    },
    Denied,
    /// The token may be good, so the client must not throw it away.
    CannotCheck,
}

/// Checks the server's bearer token, and asks the host who sends the request. There is an identity
/// only if the host identifies callers.
pub(super) async fn authenticate(
    settings: &Settings,
    request: &Parts,
) -> Result<Option<Identity>, Refusal> {
    let unknown = |message| Refusal::Unknown {
        message,
        challenge: challenge(settings, &request.headers),
    };
    let token = settings.token.as_deref();
    if !token.is_none_or(|token| has_token(&request.headers, token)) {
        return Err(unknown("a bearer token is needed\n"));
    }
    let Some(identify) = &settings.identify else {
        return Ok(None);
    };
    let context = identify(request).await.map_err(|error| {
        tracing::info!("a request was refused: {error:#}");
        match error.downcast_ref().map(Error::kind) {
            Some(ErrorKind::Denied) => Refusal::Denied,
            Some(ErrorKind::Unreachable) => Refusal::CannotCheck,
            _ => unknown("the caller is not known\n"),
        }
    })?;
    Ok(Some(Identity(Arc::new(context))))
}

/// Answers a request for the protected resource metadata, if `path` is one. It needs no token, and
/// a client in a browser may read it from any origin.
pub(super) fn resource_metadata(settings: &Settings, path: &str) -> Option<Response> {
    if !path.starts_with(METADATA_PATH) {
        return None;
    }
    let headers = [
        (CONTENT_TYPE, "application/json"),
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    ];
    Some(match settings.resource_metadata() {
        Some(metadata) => (headers, metadata.to_string()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    })
}

/// The challenge of RFC 6750, with the address of the metadata as RFC 9728 adds it.
fn challenge(settings: &Settings, headers: &HeaderMap) -> String {
    let Some(metadata) = settings.resource_metadata() else {
        return "Bearer".to_owned();
    };
    let resource = metadata["resource"].as_str().map(Url::parse);
    let address = resource.and_then(Result::ok).map(|resource| {
        let origin = resource.origin().ascii_serialization();
        let path = resource.path().trim_end_matches('/');
        format!("{origin}{METADATA_PATH}{path}")
    });
    let scopes = metadata["scopes_supported"]
        .as_array()
        .map(|scopes| Vec::from_iter(scopes.iter().filter_map(|it| it.as_str())).join(" "));
    let error = headers.get(AUTHORIZATION).map(|_| "invalid_token".into());
    let parameters = [
        ("error", error),
        ("resource_metadata", address),
        ("scope", scopes),
    ];
    let is_plain = |c: char| (' '..='~').contains(&c) && !['"', '\\'].contains(&c);
    let parameters = parameters.into_iter().filter_map(|(name, value)| {
        let value = value.filter(|it: &String| !it.is_empty() && it.chars().all(is_plain))?;
        Some(format!(r#" {name}="{value}""#))
    });
    format!("Bearer{}", Vec::from_iter(parameters).join(","))
}

/// Returns whether the request carries the bearer token. It compares digests in constant time, so
/// that timing reveals nothing about the token, not even its length.
fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let shown = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    shown.is_some_and(|(scheme, shown)| {
        scheme.eq_ignore_ascii_case("bearer")
            && bool::from(Sha256::digest(shown.trim()).ct_eq(&Sha256::digest(token)))
    })
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Unknown { message, challenge } => {
                let headers = [(WWW_AUTHENTICATE, challenge)];
                (StatusCode::UNAUTHORIZED, headers, message).into_response()
            }
            Self::Denied => (StatusCode::FORBIDDEN, "this caller is not allowed\n").into_response(),
            Self::CannotCheck => {
                let message = "callers cannot be checked just now\n";
                (
                    StatusCode::SERVICE_UNAVAILABLE,
                    [(RETRY_AFTER, "5")],
                    message,
                )
                    .into_response()
            }
        }
    }
}
