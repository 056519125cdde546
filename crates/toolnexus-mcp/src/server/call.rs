//! Runs one client's call, and relays its progress, its questions and its result.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use rmcp::model::{
    CallToolResponse, CallToolResult, ClientResult, ElicitRequest, ElicitRequestParams,
    ProgressNotificationParam, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{Peer, RoleServer};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolnexus_core::{
    Arguments, Context, Error, Handler, InnerCall, InnerCalls, Progress, ToolResult, ToolSpec,
};
use tracing::{Instrument, Span};

use super::audit::{Audit, AuditFormatter, FinishedCall};
use super::caller::{self, Client};
use super::envelope::Envelope;
use super::gateway::{CANCEL_WAIT, Gateway};
use super::http::{JsonOnly, LargeReply};
use super::metrics::Metrics;
use super::outbox::{Outbox, Outgoing};
use super::question::Question;
use super::{apps, convert, span};
use crate::client::PassesThrough;

/// A call in flight. It runs only while it is polled, and dropping it cancels the call.
pub(super) struct ClientCall {
    pub(super) name: String,
    /// The verified name of its caller, if the host identifies callers.
    pub(super) caller: Option<String>,
    result: BoxFuture<'static, ToolResult>,
    /// Whether `result` only waits for a task that runs the call.
    is_in_task: bool,
    outbox: Arc<Outbox>,
    pub(super) cancellation: CancellationToken,
    cancel_if_dropped: DropGuard,
}

impl ClientCall {
    pub(super) fn new(
        gateway: &Arc<Gateway>,
        client: Client,
        (name, arguments): (String, Arguments),
        request: &Envelope<'_>,
    ) -> Self {
        let (cancellation, outbox) = (gateway.cancelled.child_token(), Arc::<Outbox>::default());
        let cx = client.context.clone().with_extension(PassesThrough);
        let mut cx = cx.with_cancellation(cancellation.clone());
        let capabilities = request.capabilities.as_ref();
        let can_ask = capabilities.is_some_and(|it| it.elicitation.is_some())
            && (request.asks_by_result() || request.attached::<JsonOnly>().is_none());
        // Without a session, a client's capabilities may not be known.
        let has_pages = apps::are_shown_by(capabilities)
            || gateway.settings.is_stateless && !request.asks_by_result();
        // A client that comes back with an answer may want progress only from then on.
        if request.meta.get_progress_token().is_some() || can_ask && request.asks_by_result() {
            let outbox = Arc::downgrade(&outbox);
            cx = cx.with_progress(move |it| Outbox::add(&outbox, Outgoing::Progress(it)));
        }
        if can_ask {
            let outbox = Arc::downgrade(&outbox);
            cx = cx.with_wait_for(move |request| {
                let (question, answer) = Question::new(request);
                Outbox::add(&outbox, Outgoing::Question(question));
                answer
            });
        }
        let caller = client.verified.clone();
        let run = run(
            Arc::clone(gateway),
            (client, has_pages),
            name.clone(),
            arguments,
            cx,
            span::of("tools/call", request),
        );
        Self {
            name,
            caller,
            result: run.boxed(),
            is_in_task: false,
            outbox,
            cancel_if_dropped: cancellation.clone().drop_guard(),
            cancellation,
        }
    }

    /// Runs the call to its result, unless it has progress or a question to send before that.
    pub(super) async fn result_if_silent(&mut self) -> Option<ToolResult> {
        let result = tokio::select! {
            biased;
            result = &mut self.result => result,
            () = self.outbox.until_not_empty() => return None,
        };
        if self.outbox.is_empty() {
            return Some(result);
        }
        self.keep(result);
        None
    }

    /// Gives a call that has ended its result back, for [`drive`](Self::drive) to send.
    pub(super) fn keep(&mut self, result: ToolResult) {
        self.result = std::future::ready(result).boxed();
    }

    /// Runs the call to its result, with nobody to take its progress or to answer its questions.
    pub(super) async fn into_result(self) -> ToolResult {
        let _cancel_if_dropped = self.cancel_if_dropped;
        drop(self.outbox);
        self.result.await
    }

    /// Lets the call go on while no request polls it.
    fn in_task(mut self) -> Self {
        if !std::mem::replace(&mut self.is_in_task, true) {
            let task = tokio::spawn(self.result);
            self.result = (task.map(|it| it.unwrap_or_else(|_| Error::cancelled().into()))).boxed();
        }
        self
    }

    /// Runs the call to its result, or to a question that the client must come back to answer.
    pub(super) async fn drive(
        mut self,
        gateway: &Arc<Gateway>,
        request: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let envelope = Envelope::of(request);
        let mut asking = Fuse::<BoxFuture<'_, ()>>::terminated();
        let mut is_asking = false;
        let revoked = caller::until_revoked(envelope.identity);
        let mut given_up = pin!(request.ct.run_until_cancelled(revoked));
        let result = loop {
            let outgoing = tokio::select! {
                biased;
                _ = &mut given_up, if !self.cancellation.is_cancelled() => {
                    self.cancellation.cancel();
                    continue;
                }
                result = &mut self.result => break result,
                outgoing = self.outbox.next(!is_asking) => outgoing,
                () = &mut asking => {
                    is_asking = false;
                    continue;
                }
            };
            let question = match outgoing {
                Outgoing::Progress(progress) => {
                    report(progress, request).await;
                    continue;
                }
                Outgoing::Question(question) => question,
            };
            let shows = (envelope.capabilities.as_ref()).and_then(|it| it.elicitation.as_ref());
            match shows.and_then(|client| question.params(client)) {
                Some(params) if envelope.asks_by_result() => {
                    return (gateway.suspended).suspend(gateway, self.in_task(), question, params);
                }
                Some(params) => {
                    asking = ask(question, params, &request.peer).boxed().fuse();
                    is_asking = true;
                }
                None => {}
            }
        };
        while let Some(progress) = self.outbox.take_progress() {
            report(progress, request).await;
        }
        if is_asking {
            // The call has ended, so its question is withdrawn. Polling `asking` sends the
            // cancellation to the client.
            let _ = tokio::time::timeout(CANCEL_WAIT, asking).await;
        }
        for_rmcp(result, gateway, &envelope).into()
    }
}

/// Converts a result, and arranges for a large one to be sent without holding up other clients.
fn for_rmcp(mut result: ToolResult, gateway: &Gateway, request: &Envelope<'_>) -> CallToolResult {
    let http = request.attached::<LargeReply>();
    if let Some(json) = result.take_unparsed_content() {
        let is_in_session = !gateway.settings.is_stateless && !request.asks_by_result();
        let response = http.map(LargeReply::is_on_its_way);
        let is_on_its_way = move || response.as_ref().is_some_and(|is| is());
        let placeholder = (gateway.held).hold(json, http.is_some() && is_in_session, is_on_its_way);
        result = result.with_structured_content(placeholder);
    }
    http.inspect(|reply| reply.check_result(&result));
    convert::result(result, request.version.as_ref())
}

async fn run(
    gateway: Arc<Gateway>,
    (client, has_pages): (Client, bool),
    name: String,
    args: Arguments,
    mut cx: Context,
    span: Span,
) -> ToolResult {
    // The permit is held until the audit line is written, so that a shutdown waits for that too.
    let permit = gateway.admit();
    let mut measurement = gateway.metrics.as_deref().map(Metrics::begin_call);
    let mut prepare = async |cx| {
        permit.as_ref().map_err(Error::clone)?;
        let handler = gateway.handler(&name, has_pages, cx).await?;
        if let Some(tool) = handler.spec() {
            span::set_tool(&span, tool);
            measurement.iter_mut().for_each(|it| it.set_tool(tool));
        }
        Ok(handler)
    };
    let metrics = gateway.metrics.clone();
    let outcome = match &gateway.audit {
        Some(audit) => {
            let formatter = audit.formatter(&client, gateway.source.id().as_str());
            let call = audited((audit, formatter), metrics, &name, args, cx, prepare);
            Box::pin(call).instrument(span.clone()).await
        }
        None => {
            if let Some(metrics) = metrics {
                cx = cx.with_inner_call_observer(move |call| metrics.count_inner(call));
            }
            let call = async { prepare(cx).await?.run(args).await };
            call.instrument(span.clone()).await
        }
    };
    span::end_call(&span, &outcome);
    if let Some(measurement) = measurement {
        measurement.end(&outcome);
    }
    outcome.unwrap_or_else(Into::into)
}

/// Runs a call, and writes the lines of its inner calls as they end, and then its own.
async fn audited(
    (audit, formatter): (&Arc<Audit>, AuditFormatter),
    metrics: Option<Arc<Metrics>>,
    name: &str,
    args: Arguments,
    cx: Context,
    prepare: impl AsyncFnOnce(Context) -> Result<Handler, Error>,
) -> Result<ToolResult, Error> {
    // A call has a target if it has called exactly one tool.
    let (began, targets) = (Instant::now(), Arc::new([OnceLock::new(), OnceLock::new()]));
    let observer = {
        let (audit, formatter) = (Arc::clone(audit), formatter.clone());
        let (targets, outer) = (Arc::clone(&targets), name.to_owned());
        move |call: &InnerCall<'_>| {
            metrics.iter().for_each(|it| it.count_inner(call));
            let line = formatter.of_inner(call);
            audit.file.enqueue(&line);
            if call.outer_tool() == outer {
                drop(targets[0].set(line).or_else(|line| targets[1].set(line)));
            }
        }
    };
    let arguments = formatter.has_arguments().then(|| args.clone()).into();
    let (spec, outcome) = match prepare(cx.with_inner_call_observer(observer)).await {
        Ok(handler) => (handler.spec().cloned(), handler.run(args).await),
        Err(error) => (None, Err(error)),
    };
    let only_calls = spec.as_ref().map(ToolSpec::inner_calls) == Some(InnerCalls::Only);
    let target = targets[0]
        .get()
        .filter(|_| only_calls && targets[1].get().is_none());
    let line = formatter.of(&FinishedCall {
        name,
        spec: spec.as_ref(),
        arguments: &arguments,
        duration: began.elapsed(),
        outcome: &outcome,
        outer: None,
        target: target.and_then(|line| line["tool"].as_str()),
    });
    audit.file.write(&line).await;
    outcome
}

async fn report(progress: Progress, request: &RequestContext<RoleServer>) {
    if let Some(token) = request.meta.get_progress_token() {
        let mut report = ProgressNotificationParam::new(token, progress.done());
        (report.total, report.message) = (progress.total(), progress.message().map(str::to_owned));
        drop(request.peer.notify_progress(report).await);
    }
}

/// Sends a question to the client, and passes the answer on. This must run in the request's own
/// task, or rmcp would not know which HTTP stream to use.
async fn ask(mut question: Question, params: ElicitRequestParams, client: &Peer<RoleServer>) {
    let request = ServerRequest::ElicitRequest(ElicitRequest::new(params));
    let Ok(mut sent) = client
        .send_request_with_option(request, PeerRequestOptions::no_options())
        .await
    else {
        return;
    };
    tokio::select! {
        reply = &mut sent.rx => {
            if let Ok(Ok(ClientResult::ElicitResult(result))) = reply {
                question.answer(result);
            }
        }
        () = question.withdrawn() => drop(sent.cancel(None).await),
    }
}
