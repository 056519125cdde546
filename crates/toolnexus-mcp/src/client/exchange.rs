//! One request, from the caller's side: it connects, signs in, answers questions, and decides
//! whether the request may be sent again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rmcp::model::{
    ElicitRequestParams, ElicitationAction, ErrorCode, ErrorData, InputRequest,
    InputRequiredResult, ServerResult,
};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};
use toolnexus_core::{Context, Error, ErrorKind};

use super::connection::Connection;
use super::failure::{Failure, Phase};
use super::handler::TASKS;
use super::request::{self, RequestError};
use super::session::Lease;
use super::supervisor::{Supervisor, Unavailable};
use super::transport::{Fault, FaultKind};
use super::{caller_sign_in, elicitation, lifecycle, refresh, reply, sign_in};

/// How many times one request may be sent, since a server can keep asking for more input.
const MAX_ROUNDS: usize = 32;
/// A first sign-in, and one more for a wider scope.
const MAX_SIGN_INS: usize = 2;
/// How long the supervisor may take to learn why a process hung up.
const EXIT_WAIT: Duration = Duration::from_secs(1);
const MISSING_CAPABILITY: ErrorCode = ErrorCode(-32021);
const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32042);

type Check<'a> = &'a (dyn Fn() -> Result<(), Error> + Sync);

pub(super) struct Exchange<'a> {
    supervisor: &'a Arc<Supervisor>,
    cx: &'a Context,
    /// Whether the request is idempotent, and so can be sent again even if the server may have got
    /// it.
    is_repeatable: bool,
    /// The failure that caused a retry. Only one retry is allowed.
    retried_after: Option<Failure>,
    sign_ins: usize,
    /// Runs before each attempt, once the server's list of tools is up to date.
    pub(super) check: Option<Check<'a>>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(
        supervisor: &'a Arc<Supervisor>,
        cx: &'a Context,
        is_repeatable: bool,
    ) -> Self {
        Self {
            supervisor,
            cx,
            is_repeatable,
            retried_after: None,
            sign_ins: 0,
            check: None,
        }
    }

    /// Sends the request until it has a result. The futures of the rare paths are boxed, because
    /// they would otherwise make the future of every call larger.
    pub(super) async fn run(mut self, method: &str, mut params: Value) -> Result<Value, Error> {
        for _ in 0..MAX_ROUNDS {
            let lease = self.connect().await?;
            if let Some(check) = self.check {
                Box::pin(refresh::tools(self.supervisor, &lease)).await;
                check()?;
            }
            let connection = &lease.connection;
            match request::send(connection, method, &params, Some(self.cx)).await {
                Ok(ServerResult::InputRequiredResult(wanted)) => {
                    Box::pin(self.answer(wanted, &mut params, connection)).await?
                }
                Ok(result) => {
                    self.supervisor.note_success();
                    let malformed = |error| format!("sent a malformed result: {error}");
                    return reply::into_json(result).map_err(|error| {
                        self.error(ErrorKind::Other, connection, malformed(error))
                    });
                }
                Err(RequestError::Rejected(refusal)) if offer_tasks(&refusal, connection) => {}
                Err(RequestError::Rejected(refusal)) => {
                    Box::pin(self.visit_links(refusal, connection)).await?
                }
                Err(RequestError::Fault(fault)) => Box::pin(self.recover(fault, lease)).await?,
            }
        }
        let message = format!(
            "the MCP server `{}` still wants input after {MAX_ROUNDS} rounds",
            self.supervisor.name()
        );
        Err(Error::new(ErrorKind::LimitExceeded, message))
    }

    pub(super) async fn connect(&mut self) -> Result<Lease, Error> {
        self.supervisor.check_owner(self.cx)?;
        if let Some(lease) = self.supervisor.lease() {
            return Ok(lease);
        }
        Box::pin(self.reconnect()).await
    }

    async fn reconnect(&mut self) -> Result<Lease, Error> {
        loop {
            // Starting a server has a timeout of its own, so the call's timeout is paused.
            match self.cx.untimed(lifecycle::connect(self.supervisor)).await {
                Ok(lease) => return Ok(lease),
                Err(Unavailable::Down(failure)) if failure.challenge.is_some() => {
                    self.sign_in(failure).await?
                }
                Err(Unavailable::Down(failure)) => {
                    // The failure during the call says more than the failure to reconnect after it.
                    // A failure to get a token is the exception, since it says why.
                    let earlier = self
                        .retried_after
                        .take()
                        .filter(|_| !failure.is_token_failure);
                    let failure = earlier.unwrap_or(failure);
                    return Err(failure.error(self.supervisor.name()));
                }
                Err(unavailable) => return Err(self.supervisor.error(unavailable)),
            }
        }
    }

    /// Handles a transport error. It returns `Ok` if the request may be sent again.
    async fn recover(&mut self, fault: Fault, lease: Lease) -> Result<(), Error> {
        let (supervisor, connection) = (self.supervisor, &lease.connection);
        let mut failure = fault.failure(Phase::Running, connection.launch());
        let go_down =
            |failure: &Failure| supervisor.retire(&lease, || supervisor.down(failure.clone()));
        match fault.kind {
            FaultKind::Undelivered | FaultKind::Broken => {}
            FaultKind::TooLarge => {
                return Err(self.error(
                    ErrorKind::LimitExceeded,
                    connection,
                    format!("was refused: {failure}"),
                ));
            }
            FaultKind::Unauthorized(_) | FaultKind::Forbidden(_) => {
                if matches!(fault.kind, FaultKind::Unauthorized(_))
                    && connection.launch().has_oauth()
                {
                    go_down(&failure);
                    // Reconnect once before giving up or asking for a sign-in. Another process may
                    // have stored newer tokens, or the file of a service's secret may have changed.
                    if self.retried_after.replace(failure.clone()).is_none() {
                        return Ok(());
                    }
                }
                if failure.challenge.is_none() {
                    return Err(self.error(
                        ErrorKind::Unauthorized,
                        connection,
                        format!("refused the credentials: {failure}"),
                    ));
                }
                drop(lease);
                return self.sign_in(failure).await;
            }
            FaultKind::NotSent(kind) => {
                return Err(self.error(kind, connection, format!("was not asked: {failure}")));
            }
            FaultKind::Refused => {
                return Err(self.error(
                    ErrorKind::Unreachable,
                    connection,
                    format!("did not take the request: {failure}"),
                ));
            }
        }
        if connection.child.is_some()
            && let Ok(cause) = timeout(EXIT_WAIT, connection.ended.wait()).await
        {
            failure = cause.clone();
        }
        if supervisor.closed.is_cancelled() {
            return Err(supervisor.error(Unavailable::Closed));
        }
        go_down(&failure);
        let is_safe = self.is_repeatable || fault.kind == FaultKind::Undelivered;
        match self.retried_after.replace(failure.clone()) {
            None if is_safe => Ok(()),
            _ => Err(failure.error(supervisor.name())),
        }
    }

    async fn sign_in(&mut self, failure: Failure) -> Result<(), Error> {
        self.sign_ins += 1;
        if self.supervisor.sign_in_tools().is_some() && self.sign_ins <= MAX_SIGN_INS {
            let sign_in = caller_sign_in::after_refusal(self.supervisor, failure, self.cx);
            return self.cx.untimed(Box::pin(sign_in)).await;
        }
        // At a gateway for many people, whoever signed in here would lend their account to all.
        let options = &self.supervisor.options;
        let is_for_team = options.expects_callers && options.sign_ins.is_some();
        if is_for_team || !self.cx.can_ask() || self.sign_ins > MAX_SIGN_INS {
            return Err(failure.error(self.supervisor.name()));
        }
        let sign_in = sign_in::sign_in(self.supervisor, failure.challenge.as_deref(), self.cx);
        self.cx.untimed(sign_in).await
    }

    /// Asks the questions in a result, and adds the answers to `params` for the next attempt.
    /// Servers ask in this way from revision 2026-07-28.
    pub(super) async fn answer(
        &self,
        wanted: InputRequiredResult,
        params: &mut Value,
        connection: &Connection,
    ) -> Result<(), Error> {
        let mut answers = Map::new();
        for (key, request) in wanted.input_requests.into_iter().flatten() {
            let answer = match request {
                InputRequest::Elicitation(question) => {
                    json!(elicitation::ask(question.params, self.supervisor.name(), self.cx).await?)
                }
                InputRequest::ListRoots(_) => json!(connection.handler.roots()),
                _ => {
                    return Err(self.error(
                        ErrorKind::CannotAsk,
                        connection,
                        "asks for sampling, which is not offered".into(),
                    ));
                }
            };
            answers.insert(key, answer);
        }
        if answers.is_empty() {
            // The server has no question and only wants to be called again, so pause to avoid a
            // busy loop.
            sleep(Duration::from_millis(250)).await;
        }
        if let Value::Object(params) = params {
            params.retain(|key, _| key != "inputResponses" && key != "requestState");
            params.extend((!answers.is_empty()).then(|| ("inputResponses".into(), answers.into())));
            params.extend(
                wanted
                    .request_state
                    .map(|state| ("requestState".into(), state.into())),
            );
        }
        Ok(())
    }

    /// Handles an error from the server. In revision 2025-11-25, an error may list pages for a
    /// person to visit, and this returns `Ok` once they have all been accepted.
    async fn visit_links(&self, refusal: ErrorData, connection: &Connection) -> Result<(), Error> {
        self.supervisor.note_success();
        let links = refusal
            .data
            .as_ref()
            .filter(|_| refusal.code == URL_ELICITATION_REQUIRED);
        let links =
            links.and_then(|data| serde_json::from_value(data["elicitations"].clone()).ok());
        let links: Vec<ElicitRequestParams> = links.unwrap_or_default();
        let data = refusal
            .data
            .as_ref()
            .map(|data| format!(" {data}"))
            .unwrap_or_default();
        let refused = |kind| {
            self.error(
                kind,
                connection,
                format!(
                    "answered with error {}: {}{data}",
                    refusal.code.0, refusal.message
                ),
            )
        };
        if links.is_empty() {
            return Err(refused(match refusal.code {
                ErrorCode::INVALID_PARAMS | ErrorCode::RESOURCE_NOT_FOUND => {
                    ErrorKind::InvalidArguments
                }
                ErrorCode::METHOD_NOT_FOUND => ErrorKind::Unsupported,
                _ => ErrorKind::Other,
            }));
        }
        for link in links {
            if elicitation::ask(link, self.supervisor.name(), self.cx)
                .await?
                .action
                != ElicitationAction::Accept
            {
                return Err(refused(ErrorKind::Denied));
            }
        }
        Ok(())
    }

    pub(super) fn error(&self, kind: ErrorKind, connection: &Connection, what: String) -> Error {
        let message = format!("the MCP server `{}` {what}", self.supervisor.name());
        Error::new(kind, connection.launch().secrets.hide(message))
    }
}

/// Starts to offer the tasks extension if the server has refused a request for the lack of it, and
/// returns whether that is new.
fn offer_tasks(refusal: &ErrorData, connection: &Connection) -> bool {
    let names_tasks = |data: &Value| data.to_string().contains(TASKS);
    refusal.code == MISSING_CAPABILITY
        && refusal.data.as_ref().is_some_and(names_tasks)
        && !connection
            .handler
            .offers_tasks
            .swap(true, Ordering::Relaxed)
}
