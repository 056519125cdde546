//! The life of one connection: it starts, lists, follows changes, and ends.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::catalog::Catalog;
use super::connection::Connection;
use super::failure::{Failure, Phase};
use super::handshake;
use super::launch::Launch;
use super::supervisor::{Link, Supervisor};
use super::transport::FaultKind;

/// A server may announce a change each time that it is listed.
const REFRESH_PAUSE: Duration = Duration::from_millis(100);

/// It runs without lazy start too. While a timer is due before a call's timeout, setting that
/// timeout does not have to wake the runtime's driver, which saves a system call on every call.
const IDLE_CHECK: Duration = Duration::from_secs(5);

pub(super) struct Session {
    pub(super) connection: Connection,
    leases: TaskTracker,
    last_used: Mutex<Instant>,
    /// Keeps an older list from overtaking a newer one.
    listing: tokio::sync::Mutex<()>,
}

/// Keeps a session from being stopped for idleness, or closed after it is replaced.
pub(super) struct Lease {
    session: Arc<Session>,
    _token: TaskTrackerToken,
}

/// Connects at `start_at`, and returns once the connection has ended and its processes are gone.
pub(super) async fn run(supervisor: Arc<Supervisor>, start_at: Instant) {
    let (connection, deadline) = match supervisor
        .closed
        .run_until_cancelled(open(&supervisor, start_at))
        .await
    {
        Some(Ok(opened)) => opened,
        Some(Err(failure)) => {
            return supervisor
                .state
                .send_modify(|state| state.link = supervisor.down(failure));
        }
        None => return,
    };
    let session = Arc::new(Session {
        connection,
        leases: TaskTracker::new(),
        last_used: Mutex::new(Instant::now()),
        listing: tokio::sync::Mutex::default(),
    });
    let ending = supervisor
        .closed
        .run_until_cancelled(session.live(&supervisor, deadline));
    let failure = ending.await.flatten();
    drop(
        session
            .connection
            .ended
            .set(failure.unwrap_or(Failure::new(Phase::Running, "it was closed"))),
    );
    session.connection.close().await;
    session.leave(&supervisor, || Link::Idle);
    tracing::info!(server = supervisor.name(), "the connection is closed");
}

async fn open(
    supervisor: &Arc<Supervisor>,
    start_at: Instant,
) -> Result<(Connection, Instant), Failure> {
    if start_at > Instant::now() {
        sleep_until(start_at).await;
    }
    tracing::info!(server = supervisor.name(), "the server is starting");
    let launch = supervisor.launch().await?;
    let deadline = Instant::now() + launch.start_timeout;
    let last_child = Mutex::new(None);
    let adopt = |child: &Arc<_>| {
        supervisor.adopt(child);
        *last_child.lock() = Some(Arc::clone(child));
    };
    match timeout_at(deadline, handshake::open(&launch, adopt)).await {
        Ok(opened) => Ok((opened?, deadline)),
        Err(_) => Err(match last_child.into_inner() {
            Some(child) => Failure {
                exit: None,
                ..child.autopsy(too_slow(Phase::Handshake, &launch)).await
            },
            None => too_slow(Phase::Handshake, &launch),
        }),
    }
}

fn too_slow(phase: Phase, launch: &Launch) -> Failure {
    let limit = launch.start_timeout;
    Failure::new(
        phase,
        format!("the {phase} timed out after {limit:?}; `startupTimeout` sets that limit"),
    )
}

impl Session {
    pub(super) fn lease(self: &Arc<Self>) -> Lease {
        Lease {
            session: Arc::clone(self),
            _token: self.leases.token(),
        }
    }

    /// Gives the failure that ended the session, if one did.
    async fn live(
        self: &Arc<Self>,
        supervisor: &Arc<Supervisor>,
        deadline: Instant,
    ) -> Option<Failure> {
        let connection = &self.connection;
        if let Err(failure) = self.first_list(supervisor, deadline).await {
            supervisor
                .state
                .send_modify(|state| state.link = supervisor.down(failure.clone()));
            return Some(failure);
        }
        tracing::info!(server = supervisor.name(), "the server is connected");
        supervisor
            .state
            .send_modify(|state| state.link = Link::Up(Arc::clone(self)));
        tokio::select! {
            () = connection.lost() => {}
            () = self.replaced(supervisor) => return None,
            () = self.follow_changes(supervisor) => return None,
            () = connection.listen() => return None,
            () = self.stop_when_idle(supervisor) => return None,
        }
        let failure = connection.cause_of_loss(Phase::Running).await;
        self.leave(supervisor, || supervisor.down(failure.clone()));
        Some(failure)
    }

    async fn first_list(
        &self,
        supervisor: &Arc<Supervisor>,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let (connection, launch) = (&self.connection, self.connection.launch());
        let listed = tokio::select! {
            biased;
            listed = timeout_at(deadline, Catalog::fetch(connection)) => listed,
            () = connection.lost() => return Err(connection.cause_of_loss(Phase::Listing).await),
        };
        let failure = match (listed, &connection.child) {
            (Ok(Ok(catalog)), _) => {
                supervisor.publish(launch, catalog).await;
                return Ok(());
            }
            (Ok(Err(fault)), Some(child))
                if matches!(fault.kind, FaultKind::Broken | FaultKind::Undelivered) =>
            {
                return Err(child.death(Phase::Listing).await);
            }
            (Ok(Err(fault)), _) => fault.failure(Phase::Listing, launch),
            (Err(_), _) => too_slow(Phase::Listing, launch),
        };
        let stderr = connection
            .child
            .as_ref()
            .map(|child| child.stderr())
            .unwrap_or_default();
        Err(Failure { stderr, ..failure })
    }

    /// Lists the tools again. If that fails, the last list stands.
    pub(super) async fn refresh(&self, supervisor: &Arc<Supervisor>) {
        let (_in_turn, launch) = (self.listing.lock().await, self.connection.launch());
        let failure = match timeout(launch.start_timeout, Catalog::fetch(&self.connection)).await {
            Ok(Ok(catalog)) => return supervisor.publish(launch, catalog).await,
            Ok(Err(fault)) => fault.failure(Phase::Listing, launch),
            Err(_) => too_slow(Phase::Listing, launch),
        };
        tracing::warn!(
            server = supervisor.name(),
            "the tool list may be out of date: {failure}"
        );
    }

    async fn follow_changes(&self, supervisor: &Arc<Supervisor>) {
        loop {
            tokio::select! {
                () = self.connection.host.tools_changed.notified() => self.refresh(supervisor).await,
                () = self.connection.host.library_changed.notified() => supervisor.changes.notify(),
            }
            sleep(REFRESH_PAUSE).await;
        }
    }

    /// Waits until new calls no longer come here, and those in flight have finished.
    async fn replaced(&self, supervisor: &Supervisor) {
        drop(
            supervisor
                .state
                .subscribe()
                .wait_for(|state| !self.is(&state.link))
                .await,
        );
        self.leases.close();
        self.leases.wait().await;
    }

    async fn stop_when_idle(&self, supervisor: &Supervisor) {
        let limit = supervisor.options.idle_timeout;
        loop {
            let left = limit.saturating_sub(self.last_used.lock().elapsed());
            if left.is_zero() && self.leases.is_empty() && supervisor.options.cache_dir.is_some() {
                tracing::info!(server = supervisor.name(), "the server is idle, and stops");
                self.leave(supervisor, || Link::Idle);
                break;
            }
            sleep(if left.is_zero() {
                IDLE_CHECK
            } else {
                left.clamp(REFRESH_PAUSE, IDLE_CHECK)
            })
            .await;
        }
        std::future::pending().await
    }

    /// Sends new calls elsewhere, unless they go elsewhere already.
    pub(super) fn leave(&self, supervisor: &Supervisor, next: impl FnOnce() -> Link) {
        supervisor.state.send_if_modified(|state| {
            let is_current = self.is(&state.link);
            if is_current {
                state.link = next();
            }
            is_current
        });
    }

    fn is(&self, link: &Link) -> bool {
        matches!(link, Link::Up(current) if std::ptr::eq(&**current, self))
    }
}

impl Deref for Lease {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        *self.session.last_used.lock() = Instant::now();
    }
}
