use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde_json::Value;
use toolnexus_core::{
    Call, Changes, Context, Error, ErrorKind, Notice, NoticeKind, SourceId, Tool, ToolResult,
    ToolSource, ToolSpec,
};

use crate::AccessConfig;
use crate::callers::Grant;
use crate::follow::Shared;
use crate::limits::Quota;
use crate::role::{Limits, Pattern, Role};
use crate::token::TokenHash;

/// Longer than any header that a proxy passes on by default.
const MAX_TOKEN: usize = 32 << 10;

/// A source with its tools.
type Listed<'a> = (&'a dyn ToolSource, &'a [Arc<dyn Tool>]);

/// The callers, roles and limits of an access file, as that file is now.
///
/// It is cheap to clone, and follows the file until the last clone is dropped. A saved change takes
/// effect within a second, also for contexts that were given out before it. A file that is saved
/// broken changes nothing, and is in the [notices](Self::notices).
///
/// ```
/// use std::sync::Arc;
/// use toolnexus_access::Access;
/// use toolnexus_core::{Arguments, ErrorKind, FnTool, Guards};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("access.toml");
/// std::fs::write(&file, "version = 1\n[roles.guest]\ntools = ['roll']\ncalls_per_minute = 1")?;
/// let access = Access::open(&file).await?;
/// let ada = access.context("ada", ["guest"]);
///
/// let roll = FnTool::new("roll", "Rolls a die.", |_: Arguments| 4);
/// let roll = Guards::new().around(move |call| access.guard(call)).wrap(Arc::new(roll));
/// assert!(roll.call(Arguments::new(), &ada).await.is_ok());
/// let again = roll.call(Arguments::new(), &ada).await;
/// assert!(again.is_err_and(|error| error.kind() == ErrorKind::RateLimited));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Access(Arc<Shared>);

impl Access {
    /// Reads the access file, and starts to follow it. It does not wait for the identity provider.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig), with the line, if the file is missing or wrong.
    pub async fn open(config: impl Into<AccessConfig>) -> Result<Self, Error> {
        Shared::start(config.into()).await.map(Self)
    }

    /// Tells who sends an HTTP request, from its `Authorization: Bearer` header.
    ///
    /// # Errors
    ///
    /// Those of [`identify_token`](Self::identify_token), and
    /// [`Unauthorized`](ErrorKind::Unauthorized) if there is not exactly one such header.
    pub async fn identify(&self, headers: &HeaderMap) -> Result<Context, Error> {
        let mut values = headers.get_all(AUTHORIZATION).iter();
        let only = values.next().filter(|_| values.next().is_none());
        let only = only.and_then(|value| str::from_utf8(value.as_bytes()).ok());
        match only.and_then(|value| value.trim_ascii().split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                self.identify_token(token.trim_ascii()).await
            }
            _ => Err(Error::new(
                ErrorKind::Unauthorized,
                "a bearer token is needed",
            )),
        }
    }

    /// Tells whose a token is: a named caller's, or else `jwt:<sub>` for a valid JWT.
    ///
    /// The context has the caller's name, roles and variables, and does not have the token. It is
    /// cancelled when that token is revoked, or when the caller's variables change.
    ///
    /// # Errors
    ///
    /// [`Unauthorized`](ErrorKind::Unauthorized) if the token is not valid, and
    /// [`Unreachable`](ErrorKind::Unreachable) if that cannot be told without the identity provider,
    /// which is down.
    pub async fn identify_token(&self, token: &str) -> Result<Context, Error> {
        if !(1..=MAX_TOKEN).contains(&token.len()) {
            let message = format!("a token has 1 to {MAX_TOKEN} bytes");
            return Err(Error::new(ErrorKind::Unauthorized, message));
        }
        let (callers, hash) = (self.0.callers(), TokenHash::of(token));
        let known = callers.known(hash);
        match known.or_else(|| self.0.unrestricted.get(&hash).cloned()) {
            Some(context) => Ok(context),
            None => Box::pin(callers.verify(token)).await,
        }
    }

    /// Returns the context of a caller whom you have identified yourself, with roles of the file.
    ///
    /// If the file has an entry of this name, the caller gets its variables, and its `roles` in
    /// place of these.
    pub fn context(&self, caller: &str, roles: impl IntoIterator<Item: Into<String>>) -> Context {
        let roles = roles.into_iter().map(Into::into).collect();
        self.0.callers().context(caller, roles)
    }

    /// Returns the protected resource metadata of RFC 9728, which tells a client where to sign in.
    /// There is none unless the file has `[jwt]`.
    pub fn resource_metadata(&self) -> Option<Value> {
        self.0.callers().jwt.as_ref()?.verifier.resource_metadata()
    }

    /// Returns whether one of the caller's roles allows the tool. A context that did not come from
    /// this type has no roles.
    pub fn allows(&self, cx: &Context, tool: &ToolSpec) -> bool {
        self.has_role(cx, |role| role.allows(tool))
    }

    /// Returns whether the caller may have the prompts and resources of a source with these tools.
    ///
    /// A role must name the source or its kind, or have `*`, and must not exclude all of its tools.
    pub fn allows_source(&self, cx: &Context, source: &SourceId, tools: &[Arc<dyn Tool>]) -> bool {
        self.has_role(cx, |role| role.allows_source(source, tools))
    }

    /// Runs a call if the caller's roles allow it and its limits have room. Use it as an
    /// [`around`](toolnexus_core::Guards::around) hook.
    ///
    /// The call counts under the most generous of the roles that allow its tool. It fails with
    /// [`Denied`](ErrorKind::Denied) if there is none, and past a limit with
    /// [`RateLimited`](ErrorKind::RateLimited) and the time after which to try again. A running
    /// call is dropped, and fails with `Denied`, once no role allows its tool any more.
    pub fn guard(&self, mut call: Call) -> impl Future<Output = Result<ToolResult, Error>> + use<> {
        let (access, changes) = (self.clone(), self.changes());
        async move {
            let quota = access.quota(call.context(), call.spec())?;
            // A call is cheap to clone, but for its arguments.
            let arguments = std::mem::take(call.arguments_mut());
            let watched = call.clone();
            *call.arguments_mut() = arguments;
            // The futures are large. Pinning them here keeps `select!` from copying them.
            let revoked = pin!(access.until_revoked(changes, watched.context(), watched.spec()));
            let run = pin!(access.run_within(quota, call));
            tokio::select! {
                biased;
                outcome = run => outcome,
                refusal = revoked => Err(refusal),
            }
        }
    }

    /// Subscribes to each good change of the file.
    pub fn changes(&self) -> Changes {
        self.0.changes.subscribe()
    }

    /// Returns what is wrong now with the file, the identity provider or the store. It is for the
    /// operator, and may name any caller or tool.
    pub fn notices(&self) -> Vec<Notice> {
        let (mut notices, callers) = (self.0.notices.lock().clone(), self.0.callers());
        let failures = callers.jwt.iter();
        let failures =
            failures.filter_map(|jwt| Some(jwt.verifier.provider.failure()?.to_string()));
        let failures = failures.chain(callers.jwt.iter().filter_map(|it| it.verifier.warning()));
        #[cfg(feature = "redis")]
        let failures = failures.chain(self.0.config.store.iter().filter_map(|store| {
            let failure = store.failure()?;
            Some(format!("{failure}; limits go by this replica's own count"))
        }));
        notices.extend(failures.map(|failure| Notice::new(NoticeKind::Warning, failure)));
        notices
    }

    /// Whether the caller may have a tool of a source whose list is not known yet.
    #[doc(hidden)]
    pub fn may_reach(&self, cx: &Context, source: &dyn ToolSource) -> bool {
        self.has_role(cx, |role| role.may_reach(source))
    }

    /// Whether the caller has every tool and source that there could be.
    #[doc(hidden)]
    pub fn hides_nothing(&self, cx: &Context) -> bool {
        self.has_role(cx, Role::hides_nothing)
    }

    /// A warning for each item of a role's `tools` that matches nothing in these sources.
    #[doc(hidden)]
    pub fn unmatched(&self, sources: &[Listed<'_>]) -> Vec<Notice> {
        let is_matched = |pattern: &Pattern| {
            sources.iter().any(|&(source, tools)| {
                pattern.matches_source(source.id())
                    || tools.iter().any(|tool| pattern.matches_tool(tool.spec()))
                    // A server that is down, or lists for each caller, may have such a tool.
                    || tools.is_empty() && source.load_policy().is_server() && pattern.may_name(source)
            })
        };
        let callers = self.0.callers();
        let patterns = callers.roles.values().flat_map(|role| &role.patterns);
        let mut unmatched = Vec::from_iter(patterns.filter(|it| it.text != "*" && !is_matched(it)));
        unmatched.sort_by_key(|pattern| (pattern.line, &pattern.text));
        let warn = |Pattern { text, line, .. }: &Pattern| {
            let mut ids = sources.iter().map(|(source, _)| source.id());
            let meant = ids.find(|id| id.name().eq_ignore_ascii_case(text));
            let advice = meant.map_or(String::new(), |id| format!(". Did you mean `{id}`?"));
            let message = format!("`{text}` matches no tool, source or kind here{advice}");
            Notice::new(NoticeKind::Warning, message).at(&self.0.config.file, Some(*line))
        };
        unmatched.into_iter().map(warn).collect()
    }

    async fn run_within(&self, quota: Option<Quota>, call: Call) -> Result<ToolResult, Error> {
        let Some(quota) = quota else {
            return call.proceed().await;
        };
        let refusal = |exceeded| quota.refusal(call.spec().name(), exceeded);
        #[cfg(feature = "redis")]
        let lease = match &self.0.config.store {
            Some(store) => Box::pin(store.admit(&quota)).await.map_err(refusal)?,
            None => None,
        };
        // This count goes on beside a store's, so that it is right when the store goes down.
        let _permit = self.0.counts.admit(&quota).map_err(refusal)?;
        let outcome = call.proceed().await;
        // The caller's next call may reach another replica as soon as this one has answered.
        #[cfg(feature = "redis")]
        if let Some(lease) = lease {
            Box::pin(lease.release()).await;
        }
        outcome
    }

    async fn until_revoked(&self, mut changes: Changes, cx: &Context, tool: &ToolSpec) -> Error {
        while changes.changed().await && self.allows(cx, tool) {}
        let name = tool.name();
        let message = format!("`{name}` was cancelled, since your access to it has been revoked");
        Error::new(ErrorKind::Denied, message)
    }

    fn has_role(&self, cx: &Context, test: impl Fn(&Role) -> bool) -> bool {
        // `test` may run a source's code, so the lock is not held for it.
        self.0.callers().roles_of(cx).any(test)
    }

    /// It is `None` if the call has no limits.
    fn quota(&self, cx: &Context, tool: &ToolSpec) -> Result<Option<Quota>, Error> {
        let callers = self.0.callers();
        let allowing = callers.roles_of(cx).filter(|role| role.allows(tool));
        let role = allowing.max_by_key(|role| (role.limits.generosity(), &role.name));
        match role.zip(cx.extension::<Grant>()) {
            Some((role, _)) if role.limits == Limits::default() => Ok(None),
            Some((role, grant)) if role.limits.generosity() != [0, 0] => {
                Ok(Some(Quota::new(&grant.caller, &role.name, role.limits)))
            }
            _ => {
                let message = format!(
                    "`{}` did not run: no role of yours may call it",
                    tool.name()
                );
                Err(Error::new(ErrorKind::Denied, message))
            }
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Access").field(&self.0.config.file).finish()
    }
}
