//! One caller's sign-in from its link to its tokens. All of it is in the store, so each step can run
//! on another replica.
//!
//! Anybody can open a link, so the tokens that its browser brings are held back until the caller
//! proves to be the person at that browser. Either the browser's request is identified as the
//! caller, or the caller enters a code that only the browser was shown.

use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::account::Account;
use super::authorization::{self, Authorization, SIGN_IN_TIMEOUT};
use super::challenge::Challenge;
use super::discovery::AuthServer;
use super::expiring::{Dated, Expiring, StoreFailed, in_time};
use super::registration::{self, Registration};
use super::stored::RecordLock;
use super::token_endpoint::{now, random_bytes, random_text};
use crate::client::digest::digest;
use crate::client::sign_ins::{Browser, tag};
use crate::client::token_store::{Credentials, TokenStore};

pub(in crate::client) const MAX_TRIES: u32 = 5;
/// It has no vowels, so that a code spells no word, and nothing that looks like a digit.
const CODE_LETTERS: &[u8] = b"BCDFGHJKLMNPQRSTVWXZ";
const CODE_LENGTH: usize = 8;
const REGISTRATION_LIFETIME_SECS: u64 = 30 * 24 * 60 * 60;
/// The most characters that are kept of why a sign-in failed.
const MAX_REASON: usize = 500;

/// A caller has one link at a time.
#[derive(Serialize, Deserialize)]
pub(in crate::client) struct Link {
    pub(in crate::client) url: String,
    state: String,
    /// The challenge that asked for more scopes, if one did.
    challenge: Option<String>,
}

/// What a browser's `state` leads to.
#[derive(Serialize, Deserialize)]
struct Begun {
    caller: String,
    tokens_key: String,
    authorization: Authorization,
}

/// What the last browser has brought.
#[derive(Serialize, Deserialize)]
struct Returned {
    sign_in: String,
    outcome: Result<Unconfirmed, String>,
}

#[derive(Serialize, Deserialize)]
struct Unconfirmed {
    credentials: Credentials,
    code: String,
    wrong_tries: u32,
}

/// How far the sign-in of one link has got.
pub(in crate::client) enum Progress {
    Waiting,
    NeedsCode,
    Done,
    Failed(String),
}

/// What a browser's return has led to.
pub(in crate::client) enum Arrival {
    SignedIn,
    NeedsCode(String),
    OtherCaller,
    Failed(String),
}

/// What has come of a code that a caller entered.
pub(in crate::client) enum Confirmation {
    SignedIn,
    Wrong,
    TooManyTries,
    NothingToConfirm,
}

impl Account {
    /// Returns which sign-in the caller's tokens are from, or `None` if there are none.
    pub(in crate::client) async fn sign_in_id(&self) -> anyhow::Result<Option<String>> {
        let loaded = in_time(self.record.load()).await?;
        Ok(loaded.map(|it| it.credentials.sign_in.unwrap_or_default()))
    }

    /// Returns the caller's link. One that is still good is given again, since the person may have
    /// it open, unless they say that it does not work.
    pub(in crate::client) async fn link(
        &self,
        redirect_uri: &str,
        challenge: Option<&str>,
        starts_over: bool,
    ) -> anyhow::Result<Link> {
        let _lock = self.lock().await?;
        if let Some(Dated { value, expires_at }) = self.stored_link().load().await? {
            let begun = self.begun(&value.state);
            if !starts_over
                && expires_at > now() + SIGN_IN_TIMEOUT.as_secs() / 2
                && challenge.is_none_or(|it| Some(it) == value.challenge.as_deref())
                && begun.load().await?.is_some()
            {
                return Ok(value);
            }
            begun.remove().await?;
        }
        let state = tag(&self.launch.server) + &random_text()?;
        let authorization = self.authorization(redirect_uri, challenge, &state, starts_over);
        let authorization = authorization.await?;
        let link = Link {
            url: authorization.link.clone(),
            state,
            challenge: challenge.map(str::to_owned),
        };
        let begun = Begun {
            caller: self.launch.owner.iter().map(|it| it.name()).collect(),
            tokens_key: self.record.key.clone(),
            authorization,
        };
        self.stored_link().save(&link, deadline()).await?;
        self.begun(&link.state).save(&begun, deadline()).await?;
        Ok(link)
    }

    async fn authorization(
        &self,
        redirect_uri: &str,
        challenge: Option<&str>,
        state: &str,
        registers_anew: bool,
    ) -> anyhow::Result<Authorization> {
        let saved = in_time(self.record.load()).await?.map(|it| it.credentials);
        let challenge = Challenge(challenge.unwrap_or_default().to_owned());
        let request = authorization::prepare(self, challenge, saved).await?;
        let (server, scope) = (&request.server, request.scopes.join(" "));
        if let Some(client) = registration::configured(self, server)? {
            return request.authorization(self, client, redirect_uri, state);
        }
        // An authorization server that has forgotten a client tells only the browser.
        let kept = self.registration(server, redirect_uri, &scope);
        let client = match kept.load().await?.filter(|_| !registers_anew) {
            Some(client) => client.value,
            None => {
                let client = registration::register(self, server, redirect_uri, &scope).await?;
                let end = client.expires_at.unwrap_or(u64::MAX);
                let end = end.saturating_sub(2 * SIGN_IN_TIMEOUT.as_secs());
                kept.save(&client, end.min(now() + REGISTRATION_LIFETIME_SECS))
                    .await?;
                client
            }
        };
        request.authorization(self, client, redirect_uri, state)
    }

    /// Uses up a browser's `state`, and exchanges its code. It returns the caller who began that
    /// sign-in, or `None` if nobody did. The account that this is called on need not be theirs.
    pub(in crate::client) async fn receive(
        mut self,
        browser: &Browser<'_>,
    ) -> anyhow::Result<Option<(String, Arrival)>> {
        let Some(Dated { value: begun, .. }) = self.begun(browser.state).load().await? else {
            return Ok(None);
        };
        self.record.key = begun.tokens_key;
        let lock = self.lock().await?;
        // Another request may have brought the same state while this one waited for the lock.
        if self.begun(browser.state).load().await?.is_none() {
            return Ok(None);
        }
        self.begun(browser.state).remove().await?;
        drop(lock);

        let arrival = self.arrive(&begun.caller, &begun.authorization, browser);
        let arrival = arrival.await.unwrap_or_else(|error| {
            let cause = self.launch.secrets.hide(format!("{error:#}"));
            tracing::warn!(server = self.launch.server, "a sign-in is lost: {cause}");
            Arrival::Failed("it could not be stored".to_owned())
        });
        Ok(Some((begun.caller, arrival)))
    }

    async fn arrive(
        &self,
        caller: &str,
        authorization: &Authorization,
        browser: &Browser<'_>,
    ) -> anyhow::Result<Arrival> {
        let sign_in = id_of(browser.state);
        let exchanged = match browser.visitor.is_some_and(|it| it != caller) {
            true => None,
            false => Some(authorization.exchange(self, browser.query).await),
        };
        let mut lock = self.lock().await?;
        let (outcome, arrival) = match exchanged {
            None => {
                let reason = "somebody else has opened its link".to_owned();
                (Err(reason), Arrival::OtherCaller)
            }
            Some(Err(error)) => {
                let reason = self.launch.secrets.hide(format!("{error:#}"));
                let reason = String::from_iter(reason.chars().take(MAX_REASON));
                (Err(reason.clone()), Arrival::Failed(reason))
            }
            Some(Ok(mut credentials)) => {
                credentials.sign_in = Some(sign_in.clone());
                if browser.visitor.is_some() {
                    self.complete(&mut lock, credentials).await?;
                    return Ok(Arrival::SignedIn);
                }
                let code = new_code()?;
                let unconfirmed = Unconfirmed {
                    credentials,
                    code: code.clone(),
                    wrong_tries: 0,
                };
                (Ok(unconfirmed), Arrival::NeedsCode(code))
            }
        };
        let returned = Returned { sign_in, outcome };
        self.returned().save(&returned, deadline()).await?;
        Ok(arrival)
    }

    pub(in crate::client) async fn progress(&self, link: &Link) -> anyhow::Result<Progress> {
        let (id, returned) = (id_of(&link.state), self.returned().load().await?);
        Ok(
            match returned.map(|it| it.value).filter(|it| it.sign_in == id) {
                Some(returned) => returned
                    .outcome
                    .map_or_else(Progress::Failed, |_| Progress::NeedsCode),
                None if self.sign_in_id().await? == Some(id) => Progress::Done,
                None => Progress::Waiting,
            },
        )
    }

    /// Whether a browser has been shown a code that can still be entered.
    pub(in crate::client) async fn awaits_code(&self) -> anyhow::Result<bool> {
        let returned = self.returned().load().await?;
        Ok(returned.is_some_and(|it| it.value.outcome.is_ok()))
    }

    pub(in crate::client) async fn confirm(&self, entered: &str) -> anyhow::Result<Confirmation> {
        let mut lock = self.lock().await?;
        let Some(mut returned) = self.returned().load().await? else {
            return Ok(Confirmation::NothingToConfirm);
        };
        let Ok(unconfirmed) = &mut returned.value.outcome else {
            return Ok(Confirmation::NothingToConfirm);
        };
        if code_digest(entered) == code_digest(&unconfirmed.code) {
            let credentials = unconfirmed.credentials.clone();
            self.complete(&mut lock, credentials).await?;
            return Ok(Confirmation::SignedIn);
        }
        unconfirmed.wrong_tries += 1;
        if unconfirmed.wrong_tries >= MAX_TRIES {
            self.returned().remove().await?;
            return Ok(Confirmation::TooManyTries);
        }
        let Dated { value, expires_at } = returned;
        self.returned().save(&value, expires_at).await?;
        Ok(Confirmation::Wrong)
    }

    /// Drops the caller's link, and any tokens that wait for their code.
    pub(in crate::client) async fn abandon(&self) -> anyhow::Result<()> {
        self.remove_pending(&mut self.lock().await?).await
    }

    async fn complete(&self, lock: &mut RecordLock, tokens: Credentials) -> anyhow::Result<()> {
        in_time(self.record.save(lock, tokens)).await?;
        // The caller is signed in by now, and what is left over expires.
        drop(self.remove_pending(lock).await);
        Ok(())
    }

    async fn remove_pending(&self, _: &mut RecordLock) -> anyhow::Result<()> {
        self.returned().remove().await?;
        if let Some(link) = self.stored_link().load().await? {
            self.begun(&link.value.state).remove().await?;
        }
        self.stored_link().remove().await
    }

    async fn lock(&self) -> anyhow::Result<RecordLock> {
        self.record.lock().await.context(StoreFailed)
    }

    fn store(&self) -> &dyn TokenStore {
        &*self.launch.options.token_store
    }

    fn stored_link(&self) -> Expiring<'_, Link> {
        Expiring::new(self.store(), &json!(["link", self.record.key]))
    }

    fn returned(&self) -> Expiring<'_, Returned> {
        Expiring::new(self.store(), &json!(["returned", self.record.key]))
    }

    /// The key has the entry in it, so that a changed entry's client never ends an older sign-in.
    fn begun(&self, state: &str) -> Expiring<'_, Begun> {
        let mut entry = self.launch.config.written.clone();
        entry.sort_all_objects();
        Expiring::new(self.store(), &json!(["state", entry, state]))
    }

    /// All callers share one client.
    fn registration(
        &self,
        server: &AuthServer,
        redirect_uri: &str,
        scope: &str,
    ) -> Expiring<'_, Registration> {
        let identity = json!(["client", self.launch.server, server.id, redirect_uri, scope]);
        Expiring::new(self.store(), &identity)
    }
}

fn deadline() -> u64 {
    now() + SIGN_IN_TIMEOUT.as_secs()
}

fn id_of(state: &str) -> String {
    digest(&json!(["sign-in", state]))
}

fn new_code() -> anyhow::Result<String> {
    let bytes: [u8; 2 * CODE_LENGTH] = random_bytes()?;
    let numbers = bytes.chunks(2).map(|it| u16::from_le_bytes([it[0], it[1]]));
    let letter = |number| char::from(CODE_LETTERS[usize::from(number) % CODE_LETTERS.len()]);
    let mut code = String::from_iter(numbers.map(letter));
    code.insert(CODE_LENGTH / 2, '-');
    Ok(code)
}

/// People type a code in any case, and with or without its dash. Comparing digests takes a time that
/// tells nothing about the code.
fn code_digest(code: &str) -> String {
    let letters = code.chars().filter(char::is_ascii_alphanumeric);
    digest(&json!(String::from_iter(letters).to_ascii_uppercase()))
}
