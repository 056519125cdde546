//! The callers and roles of one version of the access file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{CancellationToken, Context, Error, ErrorKind};
use toolnexus_io::http::HttpOptions;

use crate::file::{AccessFile, CallerEntry, JWT_PREFIX};
use crate::jwt::{Keys, Verifier};
use crate::role::Role;
use crate::token::TokenHash;

/// How many JWTs are remembered, so that a signature is checked once and not for each request.
const MAX_VERIFIED: usize = 10_000;

/// The extension by which a context has roles. It holds names and no rights, so that each question
/// is answered from the file as it is then.
pub(crate) struct Grant {
    /// A hook may rename the context's caller, which must not give it another's roles.
    pub(crate) caller: String,
    /// The roles that a JWT or the host has given it. The file may name others in their place.
    roles: Vec<String>,
    revoked: CancellationToken,
    is_unrestricted: bool,
}

pub(crate) struct Callers {
    pub(crate) roles: BTreeMap<String, Role>,
    pub(crate) jwt: Option<Jwt>,
    entries: BTreeMap<String, Entry>,
    by_token: HashMap<TokenHash, Context>,
    verified: Mutex<Verified>,
    unrestricted: Role,
}

#[derive(Clone)]
pub(crate) struct Jwt {
    pub(crate) verifier: Arc<Verifier>,
    revoked: CancellationToken,
}

struct Entry {
    written: CallerEntry,
    /// Cancelled when the entry's token or variables change, since its contexts have the old ones.
    revoked: CancellationToken,
}

/// The JWTs that were found valid under one set of keys, each with its expiry.
#[derive(Default)]
struct Verified {
    keys: Option<Arc<Keys>>,
    tokens: HashMap<TokenHash, (Context, u64)>,
}

impl Callers {
    /// Takes over from `old` what has not changed, so that those callers notice nothing.
    pub(crate) fn new(file: AccessFile, old: Option<&Self>, http: &HttpOptions) -> Self {
        let old_jwt = old.and_then(|old| old.jwt.as_ref());
        let kept_jwt = old_jwt.filter(|it| Some(&it.verifier.settings) == file.jwt.as_ref());
        let jwt = kept_jwt.cloned().or_else(|| {
            Some(Jwt {
                verifier: Arc::new(Verifier::new(file.jwt?, http)),
                revoked: CancellationToken::new(),
            })
        });
        let entries = file.callers.into_iter().map(|(name, written)| {
            let kept = old.and_then(|old| old.entries.get(&name)).filter(|old| {
                (old.written.token, &old.written.variables) == (written.token, &written.variables)
                    && (kept_jwt.is_some() || !name.starts_with(JWT_PREFIX))
            });
            let revoked = kept.map(|it| it.revoked.clone()).unwrap_or_default();
            (name, Entry { written, revoked })
        });
        let mut callers = Self {
            entries: entries.collect(),
            roles: file.roles,
            jwt,
            by_token: HashMap::new(),
            verified: Mutex::default(),
            unrestricted: Role::unrestricted(),
        };
        let with_tokens = callers.entries.iter().filter_map(|(name, entry)| {
            Some((entry.written.token?, callers.context(name, Vec::new())))
        });
        callers.by_token = with_tokens.collect();
        callers
    }

    /// Ends each identity that `new` has not taken over.
    pub(crate) fn revoke_all_but(&self, new: &Self) {
        for (name, entry) in &self.entries {
            if new
                .entries
                .get(name)
                .is_none_or(|it| it.revoked != entry.revoked)
            {
                entry.revoked.cancel();
            }
        }
        if let Some(jwt) = &self.jwt
            && new.jwt.as_ref().is_none_or(|it| it.revoked != jwt.revoked)
        {
            jwt.revoked.cancel();
        }
    }

    pub(crate) fn has_variables_of(&self, file: &AccessFile) -> bool {
        file.callers.iter().all(|(name, new)| {
            let known = self.entries.get(name);
            known.is_some_and(|known| known.written.variables == new.variables)
        })
    }

    pub(crate) fn context(&self, name: &str, roles: Vec<String>) -> Context {
        let entry = self.entries.get(name);
        let of_jwt = self.jwt.as_ref().filter(|_| name.starts_with(JWT_PREFIX));
        let revoked = entry.map(|it| &it.revoked).or(of_jwt.map(|it| &it.revoked));
        let grant = Grant {
            caller: name.to_owned(),
            roles,
            revoked: revoked.cloned().unwrap_or_default(),
            is_unrestricted: false,
        };
        let variables = entry.iter().flat_map(|it| &it.written.variables);
        variables.fold(grant.into_context(), |cx, (name, value)| {
            cx.with_variable(name, value)
        })
    }

    /// The context of a named token, or of a JWT that has been verified before.
    pub(crate) fn known(&self, token: TokenHash) -> Option<Context> {
        if let Some(named) = self.by_token.get(&token) {
            return Some(named.clone());
        }
        let keys = self.jwt.as_ref()?.verifier.provider.keys()?;
        let verified = self.verified.lock();
        let (context, expires_at) = verified.tokens.get(&token)?;
        let is_valid = verified.are_under(&keys) && is_ahead(*expires_at);
        is_valid.then(|| context.clone())
    }

    pub(crate) async fn verify(&self, token: &str) -> Result<Context, Error> {
        let unknown = || Error::new(ErrorKind::Unauthorized, "the token is not known");
        let verifier = &self.jwt.as_ref().ok_or_else(unknown)?.verifier;
        let claims = verifier.verify(token).await?;
        let context = self.context(&format!("{JWT_PREFIX}{}", claims.subject), claims.roles);

        let mut verified = self.verified.lock();
        if !verified.are_under(&claims.keys) || verified.tokens.len() >= MAX_VERIFIED {
            verified.tokens.clear();
            verified.keys = Some(claims.keys);
        }
        let known = (context.clone(), claims.expires_at);
        verified.tokens.insert(TokenHash::of(token), known);
        Ok(context)
    }

    pub(crate) fn forget_expired(&self) {
        let tokens = &mut self.verified.lock().tokens;
        tokens.retain(|_, (_, expires_at)| is_ahead(*expires_at));
    }

    /// The roles that a caller has now. A context that did not come from here has none.
    pub(crate) fn roles_of<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Role> {
        let grant = cx.extension::<Grant>();
        let grant = grant.filter(|grant| !grant.revoked.is_cancelled());
        let names = grant.into_iter().flat_map(|grant| {
            let entry = self.entries.get(&grant.caller);
            let of_file = entry.and_then(|it| it.written.roles.as_ref());
            of_file.unwrap_or(&grant.roles)
        });
        let unrestricted = grant.filter(|it| it.is_unrestricted);
        let named = names.filter_map(|name| self.roles.get(name));
        named.chain(unrestricted.map(|_| &self.unrestricted))
    }
}

impl Grant {
    pub(crate) fn unrestricted(caller: String) -> Context {
        let grant = Self {
            caller,
            roles: Vec::new(),
            revoked: CancellationToken::new(),
            is_unrestricted: true,
        };
        grant.into_context()
    }

    fn into_context(self) -> Context {
        Context::new()
            .with_caller(&self.caller)
            .with_cancellation(self.revoked.clone())
            .with_extension(self)
    }
}

impl Verified {
    fn are_under(&self, keys: &Arc<Keys>) -> bool {
        self.keys.as_ref().is_some_and(|it| Arc::ptr_eq(it, keys))
    }
}

fn is_ahead(time: u64) -> bool {
    jsonwebtoken::get_current_timestamp() < time
}
