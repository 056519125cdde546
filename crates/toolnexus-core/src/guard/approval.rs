use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::{Answer, Arguments, Context, Error, ErrorKind, Request, RequestKind, ToolSpec};

type Policy = dyn Fn(&ToolSpec, &Arguments, &Context) -> BoxFuture<'static, Decision> + Send + Sync;

/// Decides whether a call may run. It comes after validation, so it sees what the tool would get.
///
/// The ready-made policies go by a tool's [`Hints`](crate::Hints). Those are only what its source
/// claims, so trust them as far as you trust the source.
///
/// ```
/// use toolnexus_core::{Approval, Decision};
///
/// let careful = Approval::new(|tool, args, _cx| match tool.name() {
///     "bash" if args.get("command").is_some_and(|it| it == "git status") => Decision::Allow,
///     "webfetch" => Decision::Deny("this agent works offline".into()),
///     _ if tool.hints().is_read_only() => Decision::Allow,
///     _ => Decision::Ask,
/// });
/// ```
#[derive(Clone)]
pub struct Approval(Arc<Policy>);

/// The decision of an [`Approval`] policy on one call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// The call runs.
    Allow,
    /// The call is refused, and the model is told this reason.
    Deny(String),
    /// A person decides. If there is nobody to ask, the call is refused.
    Ask,
}

impl Approval {
    /// Creates a policy from a function. The function must not block: use
    /// [`new_async`](Self::new_async) if it has to wait.
    pub fn new(
        policy: impl Fn(&ToolSpec, &Arguments, &Context) -> Decision + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |tool, args, cx| {
            Box::pin(std::future::ready(policy(tool, args, cx)))
        }))
    }

    /// Creates a policy that waits for something, such as a database or a policy service.
    ///
    /// The call's timeout starts only after the decision, so give the policy a limit of its own.
    /// If the call is cancelled meanwhile, the policy's future is dropped.
    ///
    /// ```
    /// use toolnexus_core::{Approval, Decision};
    ///
    /// # async fn may_use(_: Option<&str>, _: &str) -> bool { true }
    /// let by_role = Approval::new_async(|tool, _args, cx| async move {
    ///     match may_use(cx.caller(), tool.name()).await {
    ///         true => Decision::Allow,
    ///         false => Decision::Deny("your role does not allow it".into()),
    ///     }
    /// });
    /// ```
    pub fn new_async<F>(
        policy: impl Fn(ToolSpec, Arguments, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        Self(Arc::new(move |tool, args, cx| {
            Box::pin(policy(tool.clone(), args.clone(), cx.clone()))
        }))
    }

    /// Creates a policy that allows every call. This is the default.
    pub fn allow_all() -> Self {
        Self::unless_read_only(Decision::Allow)
    }

    /// Creates a policy that allows read-only tools, and asks a person about every other call.
    pub fn ask_unless_read_only() -> Self {
        Self::unless_read_only(Decision::Ask)
    }

    /// Creates a policy that allows read-only tools, and refuses every other call.
    pub fn read_only() -> Self {
        Self::unless_read_only(Decision::Deny("only read-only tools may run".to_owned()))
    }

    fn unless_read_only(decision: Decision) -> Self {
        Self::new(move |tool, _, _| {
            if tool.hints().is_read_only() {
                Decision::Allow
            } else {
                decision.clone()
            }
        })
    }
}

/// Applies the policy to one call. With `must_ask`, a call that it allows needs a person's yes too.
pub(super) async fn check(
    policy: Option<&Approval>,
    must_ask: bool,
    tool: &ToolSpec,
    args: &Arguments,
    cx: &Context,
) -> Result<(), Error> {
    let decision = match policy {
        Some(policy) => tokio::select! {
            biased;
            decision = policy.0(tool, args, cx) => decision,
            () = cx.cancelled() => return Err(Error::cancelled()),
        },
        None => Decision::Allow,
    };
    let reason = match decision {
        Decision::Allow if !must_ask => return Ok(()),
        Decision::Deny(reason) => reason,
        Decision::Allow | Decision::Ask => match ask(tool, args, cx).await? {
            None => "it needs a person's approval, and nobody is there".to_owned(),
            Some(answer) if answer.is_accepted() => return Ok(()),
            Some(answer) if answer.is_declined() => match answer.data().and_then(Value::as_str) {
                Some(words) => format!("the user declined it, and said: {words}"),
                None => "the user declined it".to_owned(),
            },
            Some(answer) => format!(
                "the user did not approve it: {}",
                answer.reason().unwrap_or("no answer")
            ),
        },
    };
    Err(Error::new(
        ErrorKind::Denied,
        format!("the call to `{}` was denied: {reason}", tool.name()),
    ))
}

/// Returns `None` if there is nobody to ask.
async fn ask(tool: &ToolSpec, args: &Arguments, cx: &Context) -> Result<Option<Answer>, Error> {
    if !cx.can_ask() && !cx.has_earlier_approval() {
        return Ok(None);
    }
    match cx.ask_approval(request(tool, args, cx).await).await {
        Err(error) if error.kind() == ErrorKind::CannotAsk => Ok(None),
        answer => answer.map(Some),
    }
}

/// The prompt shows all the arguments uncut, since the dangerous part could be anywhere in them.
async fn request(tool: &ToolSpec, args: &Arguments, cx: &Context) -> Request {
    let mut data = json!({"tool": tool.name(), "source": tool.origin().map(|origin| origin.source()), "arguments": args});
    if let Some(preview) = tool.preview(args, cx).await {
        data["preview"] = preview.into();
    }
    let prompt = format!("Allow `{}` with {:#}?", tool.name(), data["arguments"]);
    Request::new(RequestKind::Approval, prompt).with_data(data)
}

impl fmt::Debug for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approval").finish_non_exhaustive()
    }
}
