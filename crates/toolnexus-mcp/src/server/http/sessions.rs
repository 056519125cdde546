//! The open HTTP sessions: rmcp's part of each, its handler, and the caller who opened it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use axum::http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, CustomNotification};
use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use tokio::time::Instant;

use crate::server::caller::Identity;
use crate::server::handler::Handler;
use crate::server::held::RESUME_WINDOW;

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// A call that takes longer than this gets an event stream, which keeps proxies from timing out and
/// lets a client resume.
const MAX_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    open: Mutex<HashMap<HeaderValue, Arc<Session>>>,
    /// rmcp does not see direct calls, and would take their session for idle. So it is told of them,
    /// at most this often.
    reminder_pause: Duration,
}

pub(super) struct Session {
    id: Arc<str>,
    /// rmcp drops the handler when the session ends.
    pub(super) handler: Weak<Handler>,
    /// The verified name of the caller who opened it.
    owner: Option<String>,
    last_reminder: Mutex<Instant>,
}

/// Learns the handler of the session that a request opens. It travels in that request's extensions.
#[derive(Clone, Default)]
pub(in crate::server) struct Opened(Arc<OnceLock<Weak<Handler>>>);

impl Opened {
    pub(in crate::server) fn set(&self, handler: &Weak<Handler>) {
        self.0.get_or_init(|| Weak::clone(handler));
    }
}

impl Sessions {
    pub(super) fn new(idle_timeout: Duration) -> Self {
        let (mut manager, reminder_pause) = (LocalSessionManager::default(), idle_timeout / 100);
        // rmcp can be two pauses behind: a call may begin one pause after the last reminder, and it is
        // handed over at most one pause later.
        manager.session_config.keep_alive = Some(idle_timeout.saturating_add(2 * reminder_pause));
        manager.session_config.completed_cache_ttl = RESUME_WINDOW;
        Self {
            manager: Arc::new(manager),
            open: Mutex::default(),
            reminder_pause,
        }
    }

    pub(super) fn insert(&self, id: &HeaderValue, opened: &Opened, owner: Option<&Identity>) {
        let Some(handler) = opened.0.get().cloned() else {
            return;
        };
        let session = Session {
            id: id.to_str().unwrap_or_default().into(),
            handler,
            owner: owner.and_then(|it| it.0.caller()).map(str::to_owned),
            last_reminder: Mutex::new(Instant::now()),
        };
        let mut open = self.open.lock();
        // Sweeping only when the map would otherwise grow keeps each insertion cheap.
        if open.len() == open.capacity() {
            open.retain(|_, session| session.handler.strong_count() > 0);
        }
        open.insert(id.clone(), Arc::new(session));
    }

    /// Returns the session, unless another caller has opened it.
    pub(super) fn get(&self, id: &HeaderValue, caller: Option<&Identity>) -> Option<Arc<Session>> {
        let session = self.open.lock().get(id).cloned();
        session.filter(|it| it.owner.as_deref() == caller.and_then(|it| it.0.caller()))
    }

    /// Notes a direct call, and returns how long it may stay one. It returns `None` if the session
    /// has ended.
    pub(super) async fn note_call(&self, session: &Session) -> Option<Duration> {
        let is_open = self.manager.has_session(&session.id).await.ok()?;
        let now = Instant::now();
        if now - *session.last_reminder.lock() > self.reminder_pause {
            *session.last_reminder.lock() = now;
            let reminder = CustomNotification::new("toolnexus/in-use", None);
            let reminder = ClientNotification::CustomNotification(reminder);
            let reminder = ClientJsonRpcMessage::notification(reminder);
            (Box::pin(self.manager.accept_message(&session.id, reminder)).await).ok()?;
        }
        is_open.then_some(self.reminder_pause.min(MAX_PATIENCE))
    }
}
