//! The tools with which a caller signs in to a server, and out.

use std::sync::{Arc, Weak};

use serde_json::{Value, json};
use toolnexus_core::{
    Arguments, Context, Error, ErrorKind, Hints, Origin, Tool, ToolResult, ToolSpec, async_trait,
};

use super::caller_sign_in::{self, Outcome, SignIn};
use super::lifecycle;
use super::supervisor::{Supervisor, Unavailable};

struct SignInTool {
    spec: ToolSpec,
    action: Action,
    supervisor: Weak<Supervisor>,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    SignIn,
    SignOut,
    /// It answers to a name of the server's, which a caller who is not signed in cannot list.
    Placeholder,
}

/// The tools that the caller has a use for now.
pub(super) fn listed(supervisor: &Arc<Supervisor>) -> Vec<Arc<dyn Tool>> {
    let Some(names) = supervisor.sign_in_tools() else {
        return Vec::new();
    };
    let needs_sign_in = supervisor.needs_sign_in();
    let needs_more_scopes = supervisor.sign_in.lock().wider_challenge.is_some();
    let sign_in = (needs_sign_in || needs_more_scopes).then_some(&names.sign_in);
    let sign_out = (!needs_sign_in).then_some(&names.sign_out);
    let names = sign_in.into_iter().chain(sign_out);
    names.map(|name| named(supervisor, name)).collect()
}

/// The tool that signs out, if `name` is its name. Any other signs in.
pub(super) fn named(supervisor: &Arc<Supervisor>, name: &str) -> Arc<dyn Tool> {
    let action = match supervisor.sign_in_tools() {
        Some(names) if names.sign_in == name => Action::SignIn,
        Some(names) if names.sign_out == name => Action::SignOut,
        _ => Action::Placeholder,
    };
    let server = supervisor.name();
    let (own_name, description) = match action {
        Action::SignOut => (
            "sign_out",
            format!(
                "Signs the user out of {server}, so that they can sign in with another account."
            ),
        ),
        _ => (
            "sign_in",
            format!(
                "Signs the user in to {server}, whose tools are listed afterwards. Call it with no \
                 arguments to get a link for the user."
            ),
        ),
    };
    let schema = match action {
        Action::SignIn => json!({"properties": {
            "code": {
                "type": "string",
                "description": "The code that the user's own browser has shown. Take it only from the user.",
            },
            "start_over": {"type": "boolean", "description": "Set it if the last link does not work."},
        }}),
        _ => json!({"properties": {}}),
    };
    // Signing in changes nothing at the server, and a caller who may only read needs it too.
    let hints = Hints::new().read_only(action != Action::SignOut);
    let spec = ToolSpec::new(name, description)
        .with_input_schema(schema)
        .with_hints(hints.destructive(false))
        .with_origin(Origin::new(supervisor.id.clone(), own_name))
        .with_sign_in(true);
    Arc::new(SignInTool {
        spec,
        action,
        supervisor: Arc::downgrade(supervisor),
    })
}

/// Connects if the caller is signed in, and records whether the server takes the tokens.
pub(super) async fn connect(supervisor: &Arc<Supervisor>) -> Result<(), Error> {
    if supervisor.sign_in.lock().stored == Some(None) {
        return Ok(());
    }
    let is_refused = match lifecycle::connect(supervisor).await {
        Ok(_) => false,
        Err(Unavailable::Down(failure)) if failure.challenge.is_some() => true,
        Err(unavailable) => return Err(supervisor.error(unavailable)),
    };
    caller_sign_in::set_refused(supervisor, is_refused);
    Ok(())
}

impl SignInTool {
    async fn run(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let supervisor = self.supervisor.upgrade();
        let supervisor = supervisor.filter(|it| !it.closed.is_cancelled());
        let supervisor = &supervisor.ok_or_else(|| {
            let message = format!("the MCP server of `{}` is closed", self.spec.name());
            Error::new(ErrorKind::Closed, message)
        })?;
        supervisor.check_owner(cx)?;
        caller_sign_in::sync(supervisor).await?;
        let (sign_in, server) = (SignIn::of(supervisor).await?, supervisor.name());
        if self.action == Action::SignOut {
            return Ok(ToolResult::text(match sign_in.sign_out().await? {
                true => format!("The user is signed out of `{server}`."),
                false => format!("The user was not signed in to `{server}`."),
            }));
        }
        let argument = |name| args.get(name).filter(|_| self.action == Action::SignIn);
        let starts_over = argument("start_over") == Some(&Value::Bool(true));
        let code = argument("code").and_then(Value::as_str);
        let outcome = match code.filter(|it| !it.trim().is_empty()) {
            Some(code) if sign_in.confirm(code).await? => Outcome::Done,
            Some(_) => {
                return Ok(ToolResult::error(
                    "That is not the code. Ask the user again.",
                ));
            }
            None if !starts_over && is_signed_in(supervisor).await? => Outcome::Done,
            None => sign_in.run(starts_over, cx).await?,
        };
        let signed_in = format!("The user is signed in to `{server}`");
        match (outcome, self.action) {
            (Outcome::Done, Action::Placeholder) => Ok(ToolResult::error(format!(
                "{signed_in} now. `{}` has not run, so call it again.",
                self.spec.name()
            ))),
            (Outcome::Done, _) => Ok(ToolResult::text(format!(
                "{signed_in}, and its tools can be called."
            ))),
            (Outcome::Unfinished(text), Action::Placeholder) => {
                Err(Error::new(ErrorKind::Unauthorized, text))
            }
            (Outcome::Unfinished(text), _) => Ok(ToolResult::text(text)),
        }
    }
}

async fn is_signed_in(supervisor: &Arc<Supervisor>) -> Result<bool, Error> {
    connect(supervisor).await?;
    Ok(!supervisor.needs_sign_in() && supervisor.sign_in.lock().wider_challenge.is_none())
}

#[async_trait]
impl Tool for SignInTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        // Each step of a sign-in has a time limit of its own.
        tokio::select! {
            biased;
            () = cx.cancelled() => Err(Error::cancelled()),
            outcome = cx.untimed(self.run(args, cx)) => outcome,
        }
    }
}
