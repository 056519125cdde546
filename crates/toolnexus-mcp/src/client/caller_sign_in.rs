//! Takes one caller through the sign-in to a server that has `oauth.perCaller`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::time::{Instant, sleep};
use toolnexus_core::{Answer, Context, Error, ErrorKind, Request, RequestKind, async_trait};

use super::failure::Failure;
use super::launch::Launch;
use super::oauth::{
    Account, Arrival, Confirmation, Link, MAX_TRIES, Progress, SIGN_IN_TIMEOUT, StoreFailed,
};
use super::owner::Owner;
use super::sign_ins::{Browser, Receiver, Visit};
use super::supervisor::Supervisor;

pub(super) const NO_PUBLIC_URL: &str = "callers cannot sign in, since their browsers have no \
    address to come back to; set `serve --public-url`, or `McpOptions::sign_ins`";

/// How long a call waits for the browser. Many clients give a call up after a minute.
const MAX_BROWSER_WAIT: Duration = Duration::from_secs(45);
/// The browser may come back to another replica, so only the store tells.
const BROWSER_POLL: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];

/// One caller's sign-in to one server.
pub(super) struct SignIn<'a> {
    supervisor: &'a Arc<Supervisor>,
    account: Account,
}

/// Where a sign-in stands when its call ends.
pub(super) enum Outcome {
    Done,
    /// The text has the link, and tells a model what to do with it.
    Unfinished(String),
}

/// Reads from the store whether the caller is signed in, and returns whether that has changed. If
/// so, the connection ends, since it may be of another account.
pub(super) async fn sync(supervisor: &Arc<Supervisor>) -> Result<bool, Error> {
    // An older answer of the store must not overtake a newer one.
    let _turn = supervisor.signing_in.lock().await;
    let stored = stored(supervisor).await;
    let mut known = supervisor.sign_in.lock();
    known.failure = stored.as_ref().err().cloned();
    let stored = stored?;
    let before = known.stored.replace(stored.clone());
    let has_changed = before.is_some_and(|before| before != stored);
    if has_changed {
        (known.is_refused, known.wider_challenge) = (false, None);
        drop(known);
        supervisor.restart();
    }
    Ok(has_changed)
}

/// Whether [`sync`] would learn something new.
pub(super) async fn is_outdated(supervisor: &Arc<Supervisor>) -> bool {
    let stored = stored(supervisor).await;
    let known = supervisor.sign_in.lock();
    match stored {
        Ok(stored) => known.failure.is_some() || known.stored != Some(stored),
        Err(_) => known.failure.is_none(),
    }
}

async fn stored(supervisor: &Arc<Supervisor>) -> Result<Option<String>, Error> {
    let sign_in = SignIn::of(supervisor).await?;
    sign_in.check(sign_in.account.sign_in_id().await)
}

/// Records whether the server refuses the stored tokens, and announces a change of that.
pub(super) fn set_refused(supervisor: &Supervisor, is_refused: bool) {
    if std::mem::replace(&mut supervisor.sign_in.lock().is_refused, is_refused) != is_refused {
        supervisor.changes.notify();
    }
}

/// Handles a request that the server has refused. It returns `Ok` if that can be sent again.
pub(super) async fn after_refusal(
    supervisor: &Arc<Supervisor>,
    failure: Failure,
    cx: &Context,
) -> Result<(), Error> {
    if sync(supervisor).await? && !supervisor.needs_sign_in() {
        return Ok(());
    }
    // A server that only wants more scopes keeps the connection, and the caller keeps its tools.
    if supervisor.lease().is_some() {
        supervisor.sign_in.lock().wider_challenge = failure.challenge;
        supervisor.changes.notify();
    } else {
        set_refused(supervisor, true);
    }
    match SignIn::of(supervisor).await?.run(false, cx).await? {
        Outcome::Done => Ok(()),
        Outcome::Unfinished(text) => Err(Error::new(ErrorKind::Unauthorized, text)),
    }
}

impl<'a> SignIn<'a> {
    pub(super) async fn of(supervisor: &'a Arc<Supervisor>) -> Result<Self, Error> {
        let known = supervisor.state.borrow().launch.clone();
        let launch = match known {
            Some(launch) => Ok(launch),
            None => supervisor.launch().await,
        };
        let launch = launch.map_err(|failure| failure.error(supervisor.name()))?;
        let account = Account::of(&launch);
        let account = account.ok_or_else(|| Error::invalid_config("it has no sign-in"))?;
        Ok(Self {
            supervisor,
            account,
        })
    }

    /// Goes as far as `cx` can ask.
    pub(super) async fn run(&self, starts_over: bool, cx: &Context) -> Result<Outcome, Error> {
        let redirect_uri = self.supervisor.redirect_uri(self.account.redirect_uri());
        let redirect_uri = redirect_uri.ok_or_else(|| Error::invalid_config(NO_PUBLIC_URL))?;
        if cx.can_ask()
            && !starts_over
            && self.check(self.account.awaits_code().await)?
            && self.ask_for_code(cx).await?
        {
            return Ok(Outcome::Done);
        }
        let challenge = self.supervisor.sign_in.lock().wider_challenge.clone();
        let link = self
            .account
            .link(&redirect_uri, challenge.as_deref(), starts_over);
        let link = self.check(link.await)?;
        let server = self.supervisor.name();
        let request = Request::new(
            RequestKind::Authorization,
            format!("Sign in to `{server}`."),
        )
        .with_url(&link.url)
        .with_data(json!({"server": server}));
        if self.ask(request, cx).await?.is_some() && self.follow(&link, cx).await? {
            return Ok(Outcome::Done);
        }
        Ok(Outcome::Unfinished(format!(
            "The user has to sign in to `{server}`. Show them this link, which is for them alone \
             and is good for a few minutes:\n\n{}\n\nIf the last page shows them a code, call `{}` \
             with it as `code`.",
            link.url,
            tool_name(self.supervisor)
        )))
    }

    /// Waits for the browser, and returns whether the caller has signed in.
    async fn follow(&self, link: &Link, cx: &Context) -> Result<bool, Error> {
        let (end, [mut pause, longest]) = (Instant::now() + MAX_BROWSER_WAIT, BROWSER_POLL);
        loop {
            match self.check(self.account.progress(link).await)? {
                Progress::Done => return sync(self.supervisor).await.map(|_| true),
                Progress::NeedsCode => return self.ask_for_code(cx).await,
                Progress::Failed(reason) => return Err(self.failed(&reason)),
                Progress::Waiting if Instant::now() >= end => return Ok(false),
                Progress::Waiting => sleep(pause).await,
            }
            pause = longest.min(pause * 2);
        }
    }

    /// Returns whether the caller has signed in.
    async fn ask_for_code(&self, cx: &Context) -> Result<bool, Error> {
        let server = self.supervisor.name();
        let schema = json!({
            "type": "object",
            "properties": {"code": {"type": "string", "title": "Code"}},
            "required": ["code"],
        });
        let mut prompt = format!("Enter the code that your browser shows for `{server}`.");
        for _ in 0..MAX_TRIES {
            let request = Request::new(RequestKind::Input, &prompt)
                .with_data(json!({"server": server, "schema": schema}));
            let answer = self.ask(request, cx).await?;
            let Some(code) = answer.as_ref().and_then(|it| it.data()?["code"].as_str()) else {
                break;
            };
            if self.confirm(code).await? {
                return Ok(true);
            }
            prompt = format!("That is not the code. Enter the one that is shown for `{server}`.");
        }
        Ok(false)
    }

    /// Returns `None` if the person gave no answer, or cannot be asked.
    async fn ask(&self, request: Request, cx: &Context) -> Result<Option<Answer>, Error> {
        let request = request.with_expiry(SystemTime::now() + SIGN_IN_TIMEOUT);
        match cx.ask(request).await {
            Ok(answer) if answer.is_declined() => {
                self.check(self.account.abandon().await)?;
                let message = format!("the sign-in to `{}` was declined", self.supervisor.name());
                Err(Error::new(ErrorKind::Denied, message))
            }
            Ok(answer) => Ok(Some(answer).filter(Answer::is_accepted)),
            Err(error) if error.kind() == ErrorKind::CannotAsk => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns whether the code is right. It fails if no other one can be tried.
    pub(super) async fn confirm(&self, code: &str) -> Result<bool, Error> {
        match self.check(self.account.confirm(code).await)? {
            Confirmation::SignedIn => sync(self.supervisor).await.map(|_| true),
            Confirmation::Wrong => Ok(false),
            Confirmation::TooManyTries => {
                Err(self.failed(&format!("the code was wrong {MAX_TRIES} times")))
            }
            Confirmation::NothingToConfirm => Err(self.failed(
                "no sign-in of this caller waits for a code. It has expired or been used, or its \
                 link was somebody else's",
            )),
        }
    }

    /// Returns whether the caller was signed in.
    pub(super) async fn sign_out(&self) -> Result<bool, Error> {
        self.check(self.account.abandon().await)?;
        let had_tokens = self.check(self.account.forget().await)?;
        sync(self.supervisor).await?;
        Ok(had_tokens)
    }

    fn failed(&self, reason: &str) -> Error {
        let (server, tool) = (self.supervisor.name(), tool_name(self.supervisor));
        let message =
            format!("the sign-in to `{server}` failed: {reason}. `{tool}` gives a new link.");
        Error::new(ErrorKind::Unauthorized, message)
    }

    /// Such an error says nothing about whether the caller is signed in.
    fn check<T>(&self, outcome: anyhow::Result<T>) -> Result<T, Error> {
        outcome.map_err(|error| {
            let server = self.supervisor.name();
            let message = match error.is::<StoreFailed>() {
                true => format!("the sign-in to `{server}` cannot be checked just now: {error:#}"),
                false => format!("the sign-in to `{server}` failed: {error:#}"),
            };
            Error::new(ErrorKind::Unreachable, self.account.secrets().hide(message))
        })
    }
}

fn tool_name(supervisor: &Supervisor) -> &str {
    supervisor.sign_in_tools().map_or("", |it| &it.sign_in)
}

/// The supervisor that all callers share receives their browsers, since the caller's own may be on
/// another replica.
#[async_trait]
impl Receiver for Supervisor {
    async fn receive(self: Arc<Self>, browser: &Browser<'_>) -> Option<Visit> {
        let this = Arc::clone(&self);
        let launch = tokio::task::spawn_blocking(move || launch_for_browser(&this));
        let account = Account::of(&Arc::new(launch.await.ok()??))?;
        let (server, secrets) = (self.name().to_owned(), account.secrets());
        let (caller, arrival) = match account.receive(browser).await {
            Ok(received) => received?,
            Err(error) => {
                let cause = secrets.hide(format!("{error:#}"));
                tracing::warn!(server, "a browser is turned away: {cause}");
                return Some(Visit::StoreDown);
            }
        };
        Some(match arrival {
            Arrival::SignedIn => {
                if let Some(own) = self.of_caller(&caller) {
                    own.changes.notify();
                }
                Visit::SignedIn { server, caller }
            }
            Arrival::NeedsCode(code) => Visit::NeedsCode {
                server,
                caller,
                tool: tool_name(&self).to_owned(),
                code,
            },
            Arrival::OtherCaller => {
                tracing::warn!(
                    server,
                    caller,
                    visitor = browser.visitor,
                    "a link to sign in was opened by another caller"
                );
                Visit::OtherCaller
            }
            Arrival::Failed(reason) => Visit::Failed(reason),
        })
    }
}

/// Nothing is sent to the MCP server with this, so any value will do for a caller's variable. It
/// blocks on files.
fn launch_for_browser(supervisor: &Supervisor) -> Option<Launch> {
    let entry = supervisor.entry()?;
    let variables = entry.per_caller.variables.iter();
    let nobody = variables.fold(Context::new(), |cx, it| cx.with_variable(&it.name, "_"));
    let owner = Some(Owner::new(&nobody));
    let launch = Launch::new(&supervisor.config, entry, &supervisor.options, owner);
    let server = supervisor.name();
    let warn = |problem: &String| tracing::warn!(server, "a browser is turned away: {problem}");
    launch.inspect_err(warn).ok()
}
