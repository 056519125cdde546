//! Our side of a connection: what a server may ask of us, and tell us.
#![expect(
    deprecated,
    reason = "roots and logging are deprecated, and servers use them"
)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::future::join_all;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
    ErrorData, Implementation, ListRootsResult, LoggingLevel, LoggingMessageNotificationParam,
    ProtocolVersion, RequestMetaObject, Root, ServerNotification,
};
use rmcp::service::{InboundStreamOrigin, RequestContext};
use rmcp::{ClientHandler, RoleClient};
use serde_json::json;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use toolnexus_core::{Context, Progress};

use super::elicitation;
use super::in_flight::InFlight;
use super::launch::Launch;
use super::unanswered::Unanswered;
use crate::backlog::Backlog;

/// How many of our replies may wait for a server to take them.
const MAX_UNSENT_REPLIES: usize = 256;
/// How many questions of one server may be open. More are declined.
const MAX_QUESTIONS: usize = 1024;
const CLIENT_CREDENTIALS: &str = "io.modelcontextprotocol/oauth-client-credentials";
pub(super) const TASKS: &str = "io.modelcontextprotocol/tasks";

pub(super) struct ConnectionHandler {
    pub(super) launch: Arc<Launch>,
    pub(super) in_flight: Arc<InFlight>,
    pub(super) unanswered: Unanswered,
    tool_changes: AtomicU64,
    pub(super) tools_changed: Notify,
    pub(super) library_changed: Notify,
    pub(super) hung_up: CancellationToken,
    pub(super) replies: Backlog,
    /// How many reports of progress have come for calls in flight.
    pub(super) progress_reports: AtomicU64,
    /// Whether we offer the tasks extension, which we do once the server has demanded it.
    pub(super) offers_tasks: AtomicBool,
    questions: Semaphore,
}

impl ConnectionHandler {
    pub(super) fn new(launch: &Arc<Launch>) -> Arc<Self> {
        Arc::new(Self {
            launch: Arc::clone(launch),
            in_flight: Arc::default(),
            unanswered: Unanswered::default(),
            tool_changes: AtomicU64::new(0),
            tools_changed: Notify::new(),
            library_changed: Notify::new(),
            hung_up: CancellationToken::new(),
            replies: Backlog::new(MAX_UNSENT_REPLIES),
            progress_reports: AtomicU64::new(0),
            offers_tasks: AtomicBool::new(false),
            questions: Semaphore::new(MAX_QUESTIONS),
        })
    }

    /// Returns the client's capabilities and log level, which each request carries from revision
    /// 2026-07-28.
    pub(super) fn request_meta(&self, cx: &Context) -> RequestMetaObject {
        let mut meta = RequestMetaObject::default();
        meta.set_client_capabilities(self.capabilities(cx.can_ask()));
        meta.set_log_level(LoggingLevel::Info);
        meta
    }

    fn capabilities(&self, can_ask: bool) -> ClientCapabilities {
        let mut offered = json!({
            "elicitation": can_ask.then(|| json!({"form": {}, "url": {}})),
            "roots": (!self.launch.roots.is_empty()).then(|| json!({})),
        });
        if self.launch.options.apps {
            offered["extensions"][crate::APPS] = json!({"mimeTypes": [crate::APP_MEDIA_TYPE]});
        }
        if self.launch.is_service() {
            offered["extensions"][CLIENT_CREDENTIALS] = json!({});
        }
        if self.offers_tasks.load(Ordering::Relaxed) {
            offered["extensions"][TASKS] = json!({});
        }
        serde_json::from_value(offered).unwrap_or_default()
    }

    pub(super) fn roots(&self) -> ListRootsResult {
        ListRootsResult::new(
            self.launch
                .roots
                .iter()
                .map(|root| Root::new(root.as_str()))
                .collect(),
        )
    }

    /// Returns how many times the tool list has been marked as out of date.
    pub(super) fn tool_changes(&self) -> u64 {
        self.tool_changes.load(Ordering::Acquire)
    }

    pub(super) fn note_tool_change(&self) {
        self.tool_changes.fetch_add(1, Ordering::Release);
        self.tools_changed.notify_one();
    }

    /// Acts on a notification, and returns whether rmcp has no need to see it.
    pub(super) fn on_notification(&self, notification: &ServerNotification) -> bool {
        match notification {
            ServerNotification::ToolListChangedNotification(_) => self.note_tool_change(),
            ServerNotification::PromptListChangedNotification(_)
            | ServerNotification::ResourceListChangedNotification(_) => {
                self.library_changed.notify_one();
            }
            ServerNotification::LoggingMessageNotification(log) => self.log(&log.params),
            ServerNotification::ProgressNotification(notification) => {
                let report = &notification.params;
                let mut progress = Progress::new(report.progress);
                if let Some(total) = report.total {
                    progress = progress.with_total(total);
                }
                if let Some(message) = &report.message {
                    progress = progress.with_message(message);
                }
                if let Some(call) = self.in_flight.by_progress_token(&report.progress_token) {
                    self.progress_reports.fetch_add(1, Ordering::Relaxed);
                    call.cx.progress(progress);
                }
            }
            _ => return false,
        }
        true
    }

    fn log(&self, log: &LoggingMessageNotificationParam) {
        const TARGET: &str = "toolnexus_mcp::log";
        let (server, logger) = (&self.launch.server, &log.logger);
        let text = || {
            let text = log.data.as_str().map(str::to_owned);
            self.launch
                .secrets
                .hide(text.unwrap_or_else(|| log.data.to_string()))
        };
        match log.level {
            LoggingLevel::Debug => tracing::debug!(target: TARGET, server, logger, "{}", text()),
            LoggingLevel::Info | LoggingLevel::Notice => {
                tracing::info!(target: TARGET, server, logger, "{}", text())
            }
            LoggingLevel::Warning => tracing::warn!(target: TARGET, server, logger, "{}", text()),
            _ => tracing::error!(target: TARGET, server, logger, "{}", text()),
        }
    }
}

impl ClientHandler for ConnectionHandler {
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("toolnexus", env!("CARGO_PKG_VERSION"));
        let pinned = self.launch.protocol.clone();
        ClientConfig::new(self.capabilities(self.launch.options.elicitation), us)
            .with_protocol_version(pinned.unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE))
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        Ok(self.roots())
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        request: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        // Only streamable HTTP says which call a question belongs to.
        let id = match request.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id),
            _ => None,
        };
        let calls = self.in_flight.candidates_for_question(id);
        let asker = calls.iter().find(|call| call.cx.can_ask());
        let (Some(asker), Ok(_open)) = (asker, self.questions.try_acquire()) else {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        };
        // The question may belong to any of these calls, so the timeouts of all of them are paused.
        let all_over = join_all(
            calls
                .iter()
                .map(|call| call.cx.untimed(call.finished.cancelled())),
        );
        let withdrawn = || ElicitResult::new(ElicitationAction::Cancel);
        Ok(tokio::select! {
            answer = elicitation::ask(question, &self.launch.server, &asker.cx) => {
                answer.unwrap_or_else(|_| withdrawn())
            }
            _ = all_over => withdrawn(),
            () = request.ct.cancelled() => withdrawn(),
        })
    }
}
