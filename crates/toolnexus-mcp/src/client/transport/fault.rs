//! Classifies rmcp's errors, above all by whether the server may have received the message.

use std::error::Error;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use toolnexus_core::ErrorKind;
use toolnexus_io::http;

use super::message::TOO_LARGE;
use super::response::{HttpError, is_unauthorized, no_token};
use crate::client::failure::{Failure, Phase};
use crate::client::launch::Launch;
use crate::client::oauth::{NoToken, TokenError};

/// The most characters of a cause that are shown. The start of an error page is enough to recognize
/// it.
const MAX_CAUSE: usize = 500;

pub(in crate::client) struct Fault {
    pub(in crate::client) kind: FaultKind,
    /// The cause as it was reported, which may still hold secrets.
    cause: String,
    is_token_failure: bool,
}

#[derive(Debug, PartialEq)]
pub(in crate::client) enum FaultKind {
    /// The connection is unusable, and the server did not receive the message.
    Undelivered,
    /// The connection ended, and the server may have got the message.
    Broken,
    /// The server wants a sign-in, with this challenge.
    Unauthorized(String),
    /// The server wants more scopes for this request, with this challenge.
    Forbidden(String),
    /// The reply was larger than the size limit.
    TooLarge,
    /// The server is reachable, but did not accept the message.
    Refused,
    /// We did not send the message, since its credentials failed with an error of this kind.
    NotSent(ErrorKind),
}

impl Fault {
    pub(in crate::client) fn new(kind: FaultKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            cause: cause.into(),
            is_token_failure: false,
        }
    }

    pub(in crate::client) fn of_handshake(error: &ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
                Self::of_handshake(fallback)
            }
            ClientInitializeError::TransportError { error, .. } => Self::of_send(&*error.error),
            ClientInitializeError::ConnectionClosed(_) => {
                Self::new(FaultKind::Broken, "it hung up")
            }
            ClientInitializeError::JsonRpcError(refusal) if refusal.code == TOO_LARGE => {
                Self::new(FaultKind::TooLarge, "")
            }
            ClientInitializeError::JsonRpcError(refusal) => Self::new(
                FaultKind::Refused,
                format!("it refused the handshake: {}", refusal.message),
            ),
            other => Self::new(FaultKind::Refused, other.to_string()),
        }
    }

    pub(in crate::client) fn of_request(error: &ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(error) => Self::of_send(&*error.error),
            ServiceError::TransportClosed => {
                Self::new(FaultKind::Broken, "it hung up before it answered")
            }
            other => Self::new(FaultKind::Refused, other.to_string()),
        }
    }

    pub(in crate::client) fn of_send(error: &(dyn Error + 'static)) -> Self {
        use FaultKind::{Broken, Forbidden, Refused, TooLarge, Unauthorized, Undelivered};

        let Some(error) = error.downcast_ref::<HttpError>() else {
            // This is not an HTTP error, so it is a failed write to stdin. A message is complete
            // only with its last byte, so the server cannot have acted on it.
            return Self::new(Undelivered, format!("it does not read its stdin: {error}"));
        };
        let unauthorized =
            |challenge: &str| Self::new(Unauthorized(challenge.into()), "HTTP 401 Unauthorized");
        if let Some(error) = no_token(error) {
            return Self::of_token(error);
        }
        if let HttpError::Io(error) = error
            && let Some(refusal) = http::refusal(error)
        {
            return Self::new(FaultKind::NotSent(refusal.kind()), refusal.to_string());
        }
        match error {
            HttpError::AuthRequired(demand) => unauthorized(&demand.www_authenticate_header),
            HttpError::InsufficientScope(demand) => Self::new(
                Forbidden(demand.www_authenticate_header.clone()),
                "HTTP 403 Forbidden",
            ),
            error if is_unauthorized(error) => unauthorized(""),
            HttpError::UnexpectedServerResponse(text) => Self::new(Refused, text.as_ref()),
            HttpError::SessionExpired => Self::new(Undelivered, "it has forgotten the session"),
            HttpError::ResponseBodyTooLarge { .. } => Self::new(TooLarge, ""),
            HttpError::Client(error) if error.is_connect() => {
                Self::new(Undelivered, format!("cannot connect: {}", root(error)))
            }
            HttpError::Client(error) => {
                Self::new(Broken, format!("the connection broke: {}", root(error)))
            }
            HttpError::Io(error) => Self::new(Broken, format!("the connection broke: {error}")),
            HttpError::TransportChannelClosed => Self::new(Broken, "it hung up"),
            other => Self::new(Refused, other.to_string()),
        }
    }

    fn of_token(NoToken { error, challenge }: &NoToken) -> Self {
        let kind = match error {
            TokenError::ServerDown(cause) => return Self::new(FaultKind::Undelivered, cause),
            TokenError::Refused(_) => FaultKind::Unauthorized(challenge.clone()),
            TokenError::Failed(_) => FaultKind::NotSent(ErrorKind::Unreachable),
        };
        Self {
            is_token_failure: true,
            ..Self::new(kind, error.to_string())
        }
    }

    /// Converts the fault to a [`Failure`] whose cause is one line, with secrets hidden.
    pub(in crate::client) fn failure(&self, phase: Phase, launch: &Launch) -> Failure {
        let cause = match self.kind {
            FaultKind::TooLarge => {
                let limit = launch.options.max_message_size;
                format!("its reply is larger than the limit of {limit} bytes")
            }
            _ => launch.secrets.hide(self.cause.as_str()),
        };
        let line = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut line: String = line.trim_end_matches(':').chars().take(MAX_CAUSE).collect();
        let is_for_person = launch.has_oauth() && !launch.is_service();
        let challenge = match &self.kind {
            FaultKind::Unauthorized(challenge) | FaultKind::Forbidden(challenge) => {
                is_for_person.then(|| challenge.clone())
            }
            _ => None,
        };
        if is_for_person && self.is_token_failure && launch.owner.is_none() {
            let when = challenge.as_ref().map_or("if this lasts, ", |_| "");
            let server = &launch.server;
            line += &format!(
                "; {when}sign in again with `toolnexus login {server}` or `McpSource::login`"
            );
        }
        let kind = match self.kind {
            FaultKind::NotSent(kind) => Some(kind),
            FaultKind::Unauthorized(_) | FaultKind::Forbidden(_) if launch.is_service() => {
                Some(ErrorKind::Unauthorized)
            }
            FaultKind::Unauthorized(_)
                if launch.http.credentials.is_some() || launch.owner.is_some() =>
            {
                Some(ErrorKind::Unauthorized)
            }
            _ => None,
        };
        Failure {
            challenge,
            kind,
            is_token_failure: self.is_token_failure,
            ..Failure::new(phase, line)
        }
    }
}

fn root(error: &reqwest::Error) -> String {
    anyhow::Chain::new(error)
        .last()
        .unwrap_or(error)
        .to_string()
}
