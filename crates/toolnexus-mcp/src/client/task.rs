//! Follows a call that its server runs as a task, until it has a result.
//!
//! Revision 2025-11-25 has tasks in the protocol, and later ones as an extension with other messages.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use toolnexus_core::{Context, Error, ErrorKind, Progress};

use super::exchange::Exchange;
use super::request;
use super::session::Lease;
use super::supervisor::Supervisor;

const DEFAULT_POLL: Duration = Duration::from_secs(1);
const MIN_POLL: Duration = Duration::from_millis(50);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// A task that has not ended. Dropping it cancels the task on the server.
struct Task<'a> {
    supervisor: &'a Arc<Supervisor>,
    cx: &'a Context,
    params: Value,
    pause: Duration,
    has_ended: bool,
}

/// Whether the reply to a call announces a task in place of a result.
pub(super) fn is_announced_by(reply: &Value) -> bool {
    reply["resultType"] == "task"
        || reply["task"]["taskId"].is_string() && reply.get("content").is_none()
}

/// Waits for the result of the task that `reply` announces.
pub(super) async fn result(
    reply: &Value,
    supervisor: &Arc<Supervisor>,
    lease: &Lease,
    cx: &Context,
) -> Result<Value, Error> {
    let status = reply.get("task").unwrap_or(reply);
    let asked = status["pollInterval"]
        .as_u64()
        .or(status["pollIntervalMs"].as_u64());
    // Each answer restarts the call's timeout, so they must come more often than that.
    let longest = (lease.connection.launch().call_timeout / 2).max(MIN_POLL);
    let mut task = Task {
        supervisor,
        cx,
        params: json!({"taskId": status["taskId"]}),
        pause: asked
            .map_or(DEFAULT_POLL, Duration::from_millis)
            .clamp(MIN_POLL, longest),
        has_ended: false,
    };
    let outcome = match reply.get("task") {
        Some(_) => task.await_result().await,
        None => task.poll_for_result(lease).await,
    };
    task.has_ended = outcome.is_ok();
    outcome
}

impl Task<'_> {
    fn exchange(&self) -> Exchange<'_> {
        Exchange::new(self.supervisor, self.cx, true)
    }

    /// Asks for the status after a pause, and reports it as progress.
    async fn status(&self, round: u32) -> Result<Value, Error> {
        sleep(self.pause).await;
        let status: Value = self
            .exchange()
            .run("tasks/get", self.params.clone())
            .await?;
        let message = status["statusMessage"].as_str().into_iter();
        self.cx
            .progress(message.fold(Progress::new(round.into()), Progress::with_message));
        Ok(status)
    }

    /// In revision 2025-11-25 the server holds `tasks/result` until the task ends, and asks its
    /// questions meanwhile.
    async fn await_result(&self) -> Result<Value, Error> {
        let report = async {
            let mut round = 1;
            while self.status(round).await.is_ok() {
                round += 1;
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.exchange().run("tasks/result", self.params.clone()) => outcome,
            never = report => never,
        }
    }

    /// In the extension, the status holds the questions and the result.
    async fn poll_for_result(&self, lease: &Lease) -> Result<Value, Error> {
        let (mut round, mut answered) = (0, Vec::new());
        loop {
            round += 1;
            let mut status = self.status(round).await?;
            match status["status"].as_str().unwrap_or_default() {
                "working" => {}
                "completed" => return Ok(status["result"].take()),
                "input_required" => self.answer(status, &mut answered, lease).await?,
                other => {
                    let words = status["error"]["message"]
                        .as_str()
                        .or(status["statusMessage"].as_str());
                    let what = format!(
                        "ended the task as `{other}`: {}",
                        words.unwrap_or("it gave no reason")
                    );
                    return Err(self
                        .exchange()
                        .error(ErrorKind::Other, &lease.connection, what));
                }
            }
        }
    }

    /// Answers the questions in `status`. One may still be listed after it has been answered.
    async fn answer(
        &self,
        mut status: Value,
        answered: &mut Vec<String>,
        lease: &Lease,
    ) -> Result<(), Error> {
        let mut open = status["inputRequests"]
            .as_object_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        open.retain(|key, _| !answered.contains(key));
        if open.is_empty() {
            return Ok(());
        }
        answered.extend(open.keys().cloned());
        let wanted = json!({"resultType": "input_required", "inputRequests": open});
        let wanted = serde_json::from_value(wanted).map_err(anyhow::Error::from)?;
        let (exchange, mut params) = (self.exchange(), self.params.clone());
        exchange
            .answer(wanted, &mut params, &lease.connection)
            .await?;
        exchange.run("tasks/update", params).await.map(drop)
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if !self.has_ended
            && let Some(lease) = self.supervisor.lease()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (params, cx) = (self.params.take(), Context::new().with_identity(self.cx));
            runtime.spawn(async move {
                let cancel = request::send(&lease.connection, "tasks/cancel", &params, Some(&cx));
                drop(timeout(CANCEL_TIMEOUT, cancel).await);
            });
        }
    }
}
