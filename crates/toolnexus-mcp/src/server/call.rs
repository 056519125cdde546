//! One call of a client's: its progress, its questions and its end.

use std::sync::Arc;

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
use toolnexus_core::{Arguments, Context, Error, Handler, Progress, ToolResult};

use super::gateway::{Gateway, LAST_WORDS};
use super::question::Question;
use super::wire;

/// Past this many reports that a client has not taken, new ones are dropped.
const MAX_UNSENT_PROGRESS: usize = 256;

/// A call in flight. Dropping it cancels the call.
pub(super) struct Call {
    pub(super) name: String,
    result: BoxFuture<'static, ToolResult>,
    progress: mpsc::Receiver<Progress>,
    questions: mpsc::UnboundedReceiver<Question>,
    cancellation: CancellationToken,
    _cancel_if_dropped: DropGuard,
}

/// Who makes a call.
pub(super) struct Client {
    pub(super) name: String,
    /// Tells it from any other client of that name.
    pub(super) number: u64,
}

impl Client {
    pub(super) fn context(&self) -> Context {
        Context::new().with_caller(format!("{}#{}", self.name, self.number))
    }
}

/// From revision 2026-07-28, a server cannot send requests.
fn asks_by_result(request: &RequestContext<RoleServer>) -> bool {
    request
        .protocol_version()
        .is_some_and(|version| !version.has_initialize())
}

impl Call {
    pub(super) fn start(
        gateway: &Arc<Gateway>,
        client: Client,
        params: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> Self {
        let cancellation = gateway.cancelled.child_token();
        let ((report, progress), (ask, questions)) = (
            mpsc::channel(MAX_UNSENT_PROGRESS),
            mpsc::unbounded_channel(),
        );
        let mut cx = client
            .context()
            .with_cancellation(cancellation.clone())
            .with_progress(move |progress| drop(report.try_send(progress)));
        let can_ask = request
            .client_capabilities()
            .is_some_and(|client| client.elicitation.is_some());
        if can_ask {
            cx = cx.with_wait_for(move |request| {
                let (question, answer) = Question::new(request);
                drop(ask.send(question));
                answer
            });
        }
        let name = params.name.into_owned();
        let run = run(
            Arc::clone(gateway),
            client.name,
            name.clone(),
            params.arguments.unwrap_or_default(),
            cx,
        );
        let result = match can_ask && asks_by_result(request) {
            // It may outlast this request.
            true => tokio::spawn(run)
                .map(|ended| ended.unwrap_or_else(|_| Error::cancelled().into()))
                .boxed(),
            false => run.boxed(),
        };
        Self {
            name,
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
        let result = loop {
            tokio::select! {
                biased;
                () = request.ct.cancelled(), if !self.cancellation.is_cancelled() => self.cancellation.cancel(),
                result = &mut self.result => break result,
                Some(progress) = self.progress.recv() => report(progress, request).await,
                () = &mut asking => is_asking = false,
                Some(question) = self.questions.recv(), if !is_asking => {
                    let shows = request.client_capabilities().and_then(|client| client.elicitation);
                    match shows.and_then(|client| question.params(&client)) {
                        Some(params) if asks_by_result(request) => return gateway.parked.park(gateway, self, question, params),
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
            // The question is withdrawn by now, and this tells the client.
            let _ = tokio::time::timeout(LAST_WORDS, asking).await;
        }
        wire::result(result).into()
    }
}

async fn run(
    gateway: Arc<Gateway>,
    client: String,
    name: String,
    args: Arguments,
    cx: Context,
) -> ToolResult {
    let audit = gateway
        .audit
        .as_ref()
        .map(|audit| (audit, audit.begin(&client, &name, &args)));
    let (admission, mut resolved) = (gateway.admit(), None);
    let outcome = async {
        admission.as_ref().map_err(Error::clone)?;
        let tool = tokio::select! {
            biased;
            tool = gateway.resolve(&name) => resolved.insert(tool?),
            () = cx.cancelled() => return Err(Error::cancelled()),
        };
        Handler::new(Arc::clone(tool), cx).run(args).await
    };
    let outcome = outcome.await;
    if let Some((audit, record)) = audit {
        audit
            .end(
                record,
                resolved.as_deref(),
                gateway.source.id().as_str(),
                &outcome,
            )
            .await;
    }
    outcome.unwrap_or_else(Into::into)
}

async fn report(progress: Progress, request: &RequestContext<RoleServer>) {
    if let Some(token) = request.meta.get_progress_token() {
        let mut report = ProgressNotificationParam::new(token, progress.done());
        (report.total, report.message) = (progress.total(), progress.message().map(str::to_owned));
        drop(request.peer.notify_progress(report).await);
    }
}

/// It must run in the task of the request, or rmcp would not know on which HTTP stream to send it.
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
