//! Runs one client's call, and relays its progress, its questions and its result.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientResult, ElicitRequest, ElicitRequestParams,
    ProgressNotificationParam, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{Peer, RoleServer};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use toolnexus_core::{
    Arguments, Context, Error, Handler, InnerCall, InnerCalls, Progress, ToolResult, ToolSpec,
};
use tracing::{Instrument, Span};

use super::audit::{Audit, AuditFormatter, FinishedCall};
use super::caller::{self, Client};
use super::gateway::{CANCEL_WAIT, Gateway};
use super::http::{JsonOnly, LargeReply};
use super::metrics::Metrics;
use super::question::Question;
use super::{apps, convert, span};

/// Past this many reports that a client has not taken, new ones are dropped.
const MAX_UNSENT_PROGRESS: usize = 256;
/// Past this many questions of one call that wait for their turn, new ones get no answer.
const MAX_QUESTIONS: usize = 1024;

/// A call in flight. Dropping it cancels the call.
pub(super) struct ClientCall {
    pub(super) name: String,
    /// The verified name of its caller, if the host identifies callers.
    pub(super) caller: Option<String>,
    result: BoxFuture<'static, ToolResult>,
    progress: mpsc::Receiver<Progress>,
    questions: mpsc::Receiver<Question>,
    cancellation: CancellationToken,
    _cancel_if_dropped: DropGuard,
}

/// Returns whether questions must be sent as results. From revision 2026-07-28, a server cannot
/// send requests to a client.
fn asks_by_result(request: &RequestContext<RoleServer>) -> bool {
    request
        .protocol_version()
        .is_some_and(|version| !version.has_initialize())
}

impl ClientCall {
    pub(super) fn start(
        gateway: &Arc<Gateway>,
        client: Client,
        params: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> Self {
        let cancellation = gateway.cancelled.child_token();
        let ((report, progress), (ask, questions)) = (
            mpsc::channel(MAX_UNSENT_PROGRESS),
            mpsc::channel(MAX_QUESTIONS),
        );
        let mut cx = client
            .context
            .clone()
            .with_cancellation(cancellation.clone())
            .with_progress(move |progress| drop(report.try_send(progress)));
        let capabilities = request.client_capabilities();
        let can_ask = capabilities
            .as_ref()
            .is_some_and(|it| it.elicitation.is_some())
            && (asks_by_result(request) || !JsonOnly::marks(&request.extensions));
        // Without a session, a client's capabilities may not be known.
        let has_pages = apps::are_shown_by(capabilities)
            || gateway.settings.is_stateless && !asks_by_result(request);
        if can_ask {
            cx = cx.with_wait_for(move |request| {
                let (question, answer) = Question::new(request);
                drop(ask.try_send(question));
                answer
            });
        }
        let (name, caller) = (params.name.into_owned(), client.verified.clone());
        let run = run(
            Arc::clone(gateway),
            (client, has_pages),
            name.clone(),
            params.arguments.unwrap_or_default(),
            cx,
            span::of("tools/call", request),
        );
        let result = match can_ask && asks_by_result(request) {
            // The call may be suspended on a question and outlast this request, so it runs in a
            // task of its own.
            true => tokio::spawn(run)
                .map(|ended| ended.unwrap_or_else(|_| Error::cancelled().into()))
                .boxed(),
            false => run.boxed(),
        };
        Self {
            name,
            caller,
            result,
            progress,
            questions,
            _cancel_if_dropped: cancellation.clone().drop_guard(),
            cancellation,
        }
    }

    /// Runs the call to its result, or to a question that the client must come back to answer.
    pub(super) async fn drive(
        mut self,
        gateway: &Arc<Gateway>,
        request: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let mut asking = Fuse::<BoxFuture<'_, ()>>::terminated();
        let mut is_asking = false;
        let mut given_up = pin!(caller::until_cancelled_or_revoked(request));
        let result = loop {
            tokio::select! {
                biased;
                () = &mut given_up, if !self.cancellation.is_cancelled() => self.cancellation.cancel(),
                result = &mut self.result => break result,
                Some(progress) = self.progress.recv() => report(progress, request).await,
                () = &mut asking => is_asking = false,
                Some(question) = self.questions.recv(), if !is_asking => {
                    let shows = request.client_capabilities().and_then(|client| client.elicitation);
                    match shows.and_then(|client| question.params(&client)) {
                        Some(params) if asks_by_result(request) => return gateway.suspended.suspend(gateway, self, question, params),
                        Some(params) => (asking, is_asking) = (ask(question, params, &request.peer).boxed().fuse(), true),
                        None => {}
                    }
                }
            }
        };
        while let Ok(progress) = self.progress.try_recv() {
            report(progress, request).await;
        }
        if is_asking {
            // The call has ended, so its question is withdrawn. Polling `asking` sends the
            // cancellation to the client.
            let _ = tokio::time::timeout(CANCEL_WAIT, asking).await;
        }
        let result = convert::result(result, request.protocol_version().as_ref());
        LargeReply::check_result(&request.extensions, &result);
        result.into()
    }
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
