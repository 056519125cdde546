//! Checks the JWTs of one identity provider.

mod keys;
mod provider;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use jsonwebtoken::errors::ErrorKind as JwtError;
use jsonwebtoken::{Algorithm, Header, Validation};
use serde_json::{Value, json};
use toolnexus_core::{Error, ErrorKind};
use toolnexus_io::http::{self, HttpOptions};
use url::Url;

pub(crate) use self::keys::Keys;
use self::provider::Provider;

/// Only signatures with a public key. With a shared secret, as in HS256, anybody could sign with the
/// text of that public key.
pub(crate) const ALGORITHMS: [Algorithm; 9] = [
    Algorithm::RS256,
    Algorithm::RS384,
    Algorithm::RS512,
    Algorithm::PS256,
    Algorithm::PS384,
    Algorithm::PS512,
    Algorithm::ES256,
    Algorithm::ES384,
    Algorithm::EdDSA,
];
/// OpenID Connect allows no longer subject.
const MAX_SUBJECT: usize = 255;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JwtSettings {
    pub(crate) issuer: String,
    pub(crate) audiences: Vec<String>,
    /// The URL by which clients know this server.
    pub(crate) resource: Option<String>,
    pub(crate) roles_claim: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) algorithms: Vec<Algorithm>,
}

/// What a valid token says.
pub(crate) struct Claims {
    pub(crate) subject: String,
    pub(crate) roles: Vec<String>,
    /// In seconds since the Unix epoch.
    pub(crate) expires_at: u64,
    /// The set in which its key was.
    pub(crate) keys: Arc<Keys>,
}

pub(crate) struct Verifier {
    pub(crate) settings: JwtSettings,
    pub(crate) provider: Provider,
    /// Whether a valid token has lacked the claim of the roles, and whether one has had it.
    lacked_roles: AtomicBool,
    had_roles: AtomicBool,
}

/// Whether nobody on the way can change what comes from this URL.
pub(crate) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || http::is_loopback(url)
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unauthorized, format!("the JWT {why}"))
}

impl Verifier {
    pub(crate) fn new(settings: JwtSettings, http: &HttpOptions) -> Self {
        // jsonwebtoken panics if it has to choose, and the host's build has turned on both backends.
        let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        Self {
            provider: Provider::new(settings.issuer.clone(), http),
            settings,
            lacked_roles: AtomicBool::new(false),
            had_roles: AtomicBool::new(false),
        }
    }

    /// Some people may have no roles. If nobody has any, `roles_claim` is probably wrong.
    pub(crate) fn warning(&self) -> Option<String> {
        let name = &self.settings.roles_claim;
        (self.lacked_roles.load(Relaxed) && !self.had_roles.load(Relaxed))
            .then(|| format!("no valid JWT so far has had the claim `{name}`; check `roles_claim`"))
    }

    pub(crate) async fn verify(&self, token: &str) -> Result<Claims, Error> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Error::new(ErrorKind::Unauthorized, "the token is not known"))?;
        if !self.settings.algorithms.contains(&header.alg) {
            return Err(invalid(format_args!("is signed with {:?}", header.alg)));
        }
        if header.crit.is_some() {
            return Err(invalid("needs an extension that is not supported"));
        }
        let known = self.provider.keys();
        if let Some(claims) = known.as_ref().and_then(|it| self.check(token, &header, it)) {
            return claims;
        }
        // The provider may have changed its keys.
        let keys = self.provider.newer_than(known.as_ref()).await?;
        let claims = self.check(token, &header, &keys);
        claims.unwrap_or_else(|| Err(invalid("is not signed by a key of the issuer")))
    }

    /// It is `None` if none of these keys has signed the token.
    fn check(
        &self,
        token: &str,
        header: &Header,
        keys: &Arc<Keys>,
    ) -> Option<Result<Claims, Error>> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&keys.issuer]);
        validation.set_audience(&self.settings.audiences);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        // The leeway is for a token from a clock that is ahead. `claims` gives none for the expiry.
        validation.validate_nbf = true;
        keys.for_token(header).find_map(|key| {
            let error = match jsonwebtoken::decode::<Value>(token, key, &validation) {
                Ok(decoded) => return Some(self.claims(&decoded.claims, keys)),
                Err(error) => error,
            };
            Some(Err(match error.kind() {
                JwtError::ExpiredSignature => invalid("has expired"),
                JwtError::ImmatureSignature => invalid("is not valid yet"),
                JwtError::InvalidIssuer => invalid("is from another issuer"),
                JwtError::InvalidAudience => invalid("is for another audience"),
                JwtError::MissingRequiredClaim(claim) | JwtError::InvalidClaimFormat(claim) => {
                    invalid(format_args!("has no valid `{claim}`"))
                }
                _ => return None,
            }))
        })
    }

    fn claims(&self, claims: &Value, keys: &Arc<Keys>) -> Result<Claims, Error> {
        let expires_at = claims["exp"].as_f64().unwrap_or_default() as u64;
        if expires_at <= jsonwebtoken::get_current_timestamp() {
            return Err(invalid("has expired"));
        }
        if claims.get("cnf").is_some() {
            return Err(invalid("is bound to a key, and so is no bearer token"));
        }
        let subject = claims["sub"].as_str();
        let subject = subject.filter(|it| (1..=MAX_SUBJECT).contains(&it.len()));
        // A claim's name may have dots itself, as the URLs do that Auth0 uses for names.
        let name = &self.settings.roles_claim;
        let nested = || {
            name.split('.')
                .try_fold(claims, |value, key| value.get(key))
        };
        let claim = claims.get(name).or_else(nested);
        let roles: Vec<&str> = match claim {
            Some(Value::Array(roles)) => roles.iter().filter_map(Value::as_str).collect(),
            Some(Value::String(roles)) => roles.split_whitespace().collect(),
            Some(Value::Object(roles)) => roles.keys().map(String::as_str).collect(),
            _ => Vec::new(),
        };
        let seen = claim.map_or(&self.lacked_roles, |_| &self.had_roles);
        seen.store(true, Relaxed);
        Ok(Claims {
            subject: subject.ok_or_else(|| invalid("has no valid `sub`"))?.into(),
            roles: roles.into_iter().map(str::to_owned).collect(),
            expires_at,
            keys: Arc::clone(keys),
        })
    }

    /// The protected resource metadata of RFC 9728.
    pub(crate) fn resource_metadata(&self) -> Option<Value> {
        // A client compares the issuer letter for letter, so the provider's own spelling is better.
        let keys = self.provider.keys();
        let issuer = keys.as_ref().map_or(&self.settings.issuer, |it| &it.issuer);
        let mut metadata = json!({
            "resource": self.settings.resource.as_ref()?,
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        });
        if !self.settings.scopes.is_empty() {
            metadata["scopes_supported"] = json!(self.settings.scopes);
        }
        Some(metadata)
    }
}
