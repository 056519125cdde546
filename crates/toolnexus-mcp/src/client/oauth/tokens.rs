//! Puts an access token on each request to a server, and gets another when it is refused.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, Response, StatusCode};

use super::account::Account;
use super::challenge::Challenge;
use super::person::Person;
use super::service::Service;
use super::token_endpoint::TokenError;
use crate::client::launch::Launch;
use crate::config::Grant;

/// The tokens of one connection.
#[derive(Clone)]
pub(in crate::client) struct Tokens(Holder);

#[derive(Clone)]
enum Holder {
    Person(Arc<Person>),
    Service(Arc<Service>),
}

/// A request has failed for the lack of a token.
#[derive(Debug)]
pub(in crate::client) struct NoToken {
    pub(in crate::client) error: TokenError,
    /// The server's `WWW-Authenticate` header. It is empty if there was none.
    pub(in crate::client) challenge: String,
}

impl Tokens {
    /// Returns `None` if OAuth does not apply to the server, or a person has yet to sign in. A
    /// caller's own connection is not opened before that.
    pub(in crate::client) async fn open(launch: &Arc<Launch>) -> Result<Option<Self>, NoToken> {
        let Some(account) = Account::of(launch) else {
            return Ok(None);
        };
        let holder = async {
            Ok(match account.settings.grant {
                Grant::AuthorizationCode => match Person::resume(account).await? {
                    None if launch.owner.is_some() => {
                        return Err(TokenError::Refused("this caller has not signed in".into()));
                    }
                    person => person.map(Holder::Person),
                },
                Grant::ClientCredentials => {
                    Some(Holder::Service(Arc::new(Service::sign_in(account).await?)))
                }
            })
        };
        Ok(before(launch.start_timeout, Box::pin(holder))
            .await?
            .map(Self))
    }

    /// Makes an attempt with a token. If the server refuses that one and there is another to be had,
    /// it makes one more. The server has not acted on a request that it has refused.
    ///
    /// `timeout` is that of the start or the call which the request serves.
    pub(in crate::client) async fn send<E, F: Future<Output = Result<Response, E>>>(
        &self,
        method: &Method,
        timeout: Duration,
        attempt: impl Fn(Option<String>) -> F,
    ) -> Result<Result<Response, E>, NoToken> {
        // A session is ended as the process exits, which could cut a refresh short.
        if method == Method::DELETE {
            return Ok(attempt(self.current().await).await);
        }
        let token = match before(timeout, self.token(None)).await {
            // The request goes without one, since a new sign-in needs the server's challenge.
            Err(error @ TokenError::Refused(_)) if matches!(self.0, Holder::Person(_)) => {
                Err(error)
            }
            token => Ok(token?),
        };
        let response = match attempt(token.clone().ok()).await {
            Ok(response) if matches!(response.status().as_u16(), 401 | 403) => response,
            outcome => return Ok(outcome),
        };
        let challenge = Challenge::of(response.headers());
        let next = match (&token, response.status(), &self.0) {
            (Ok(sent), StatusCode::UNAUTHORIZED, _) => {
                Some(before(timeout, self.token(Some(sent))).await)
            }
            (Err(error), StatusCode::UNAUTHORIZED, _) => Some(Err(error.clone())),
            (_, _, Holder::Service(service)) => Box::pin(service.widen(&challenge)).await,
            _ => None,
        };
        match next {
            Some(Ok(next)) if token.as_ref().ok() != Some(&next) => Ok(attempt(Some(next)).await),
            Some(Err(error)) => Err(NoToken {
                error,
                challenge: challenge.0,
            }),
            _ => Ok(Ok(response)),
        }
    }

    async fn token(&self, rejected: Option<&str>) -> Result<String, TokenError> {
        match &self.0 {
            Holder::Person(person) => person.token(rejected).await,
            Holder::Service(service) => service.token(rejected).await,
        }
    }

    async fn current(&self) -> Option<String> {
        match &self.0 {
            Holder::Person(person) => person.current().await,
            Holder::Service(service) => service.current(),
        }
    }
}

/// Gives up on `work` just before `timeout` would. The failure is then known as the lack of a token,
/// and is not taken for a slow MCP server. A refresh that has begun goes on.
async fn before<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, TokenError>>,
) -> Result<T, TokenError> {
    let limit = timeout - timeout / 10;
    let too_slow = |_| TokenError::Failed(format!("no token came within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(too_slow)?
}

impl From<TokenError> for NoToken {
    fn from(error: TokenError) -> Self {
        Self {
            error,
            challenge: String::new(),
        }
    }
}

impl std::fmt::Display for NoToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for NoToken {}
