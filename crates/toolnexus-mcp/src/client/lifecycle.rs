//! When to connect, and the life of each session: it starts, lists, follows changes, and ends.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::catalog::Catalog;
use super::connection::Connection;
use super::failure::{Failure, Phase};
use super::handshake;
use super::launch::Launch;
use super::session::{Lease, Session};
use super::supervisor::{ConnectionState, Supervisor, Unavailable};
use super::transport::FaultKind;

/// A call waits for the back-off to end if that takes at most this long, and otherwise fails at once.
const MAX_BACKOFF_WAIT: Duration = Duration::from_secs(2);

/// The pause between two listings. A server may announce a change each time that it is listed.
const REFRESH_PAUSE: Duration = Duration::from_millis(100);

/// How often a session checks whether it is idle.
///
/// This timer runs even where an idle session is not stopped. While one timer is due before a
/// call's timeout, setting that timeout does not have to wake the runtime's driver, which saves a
/// system call on every call.
const IDLE_CHECK: Duration = Duration::from_secs(5);

/// The connection to a server. It makes at most one attempt, which all who wait for it share.
pub(super) async fn connect(supervisor: &Arc<Supervisor>) -> Result<Lease, Unavailable> {
    if matches!(supervisor.config.entry, Ok(None)) {
        return Err(Unavailable::Disabled);
    }
    let closed = &supervisor.closed;
    let connected = closed.run_until_cancelled(attempt(supervisor)).await;
    connected
        .filter(|_| !closed.is_cancelled())
        .unwrap_or(Err(Unavailable::Closed))
}

async fn attempt(supervisor: &Arc<Supervisor>) -> Result<Lease, Unavailable> {
    let (mut states, mut has_waited) = (supervisor.state.subscribe(), false);
    loop {
        let start_at = match &states.borrow_and_update().connection {
            ConnectionState::Up(session) => return Ok(session.lease()),
            ConnectionState::Connecting => None,
            ConnectionState::Idle => Some(Instant::now()),
            ConnectionState::Down { retry_at, .. }
                if !has_waited && *retry_at <= Instant::now() + MAX_BACKOFF_WAIT =>
            {
                Some(*retry_at)
            }
            ConnectionState::Down { failure, .. } => {
                return Err(Unavailable::Down(failure.clone()));
            }
        };
        if let Some(start_at) = start_at {
            start(supervisor, start_at);
        }
        has_waited = true;
        states.changed().await.map_err(|_| Unavailable::Closed)?;
    }
}

/// The session is a task of its own, so a caller who gives up does not undo a slow start.
fn start(supervisor: &Arc<Supervisor>, at: Instant) {
    let is_first = supervisor.state.send_if_modified(|state| {
        let is_first = matches!(
            state.connection,
            ConnectionState::Idle | ConnectionState::Down { .. }
        );
        if is_first {
            state.connection = ConnectionState::Connecting;
        }
        is_first
    });
    if is_first {
        supervisor.sessions.spawn(run(Arc::clone(supervisor), at));
    }
}

/// Connects at `start_at`, and returns once the connection has ended and its processes are gone.
async fn run(supervisor: Arc<Supervisor>, start_at: Instant) {
    let closed = &supervisor.closed;
    let (session, deadline) = match closed
        .run_until_cancelled(open(&supervisor, start_at))
        .await
    {
        Some(Ok((connection, deadline))) => (Session::new(connection), deadline),
        Some(Err(failure)) => {
            return supervisor
                .state
                .send_modify(|state| state.connection = supervisor.down(failure));
        }
        None => return,
    };
    let ending = closed.run_until_cancelled(serve(&supervisor, &session, deadline));
    let failure = ending.await.flatten();
    let failure = failure.unwrap_or(Failure::new(Phase::Running, "it was closed"));
    drop(session.connection.ended.set(failure));
    session.connection.close().await;
    supervisor.retire(&session, || ConnectionState::Idle);
    tracing::info!(server = supervisor.name(), "the connection is closed");
}

/// The connection, and the time by which the server must also have listed its tools.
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
    let track_child = |child: &Arc<_>| {
        supervisor.track_child(child);
        *last_child.lock() = Some(Arc::clone(child));
    };
    let Ok(opened) = timeout_at(deadline, handshake::open(&launch, track_child)).await else {
        let failure = too_slow(Phase::Handshake, &launch);
        return Err(match last_child.into_inner() {
            Some(child) => Failure {
                exit: None,
                ..child.kill_and_explain(failure).await
            },
            None => failure,
        });
    };
    Ok((opened?, deadline))
}

fn too_slow(phase: Phase, launch: &Launch) -> Failure {
    let limit = launch.start_timeout;
    Failure::new(
        phase,
        format!("the {phase} timed out after {limit:?}; `startupTimeout` sets that limit"),
    )
}

/// Lets the session take calls until it ends. Returns the failure that ended it, if one did.
async fn serve(
    supervisor: &Supervisor,
    session: &Arc<Session>,
    deadline: Instant,
) -> Option<Failure> {
    let connection = &session.connection;
    if let Err(failure) = first_list(supervisor, connection, deadline).await {
        supervisor
            .state
            .send_modify(|state| state.connection = supervisor.down(failure.clone()));
        return Some(failure);
    }
    tracing::info!(server = supervisor.name(), "the server is connected");
    supervisor
        .state
        .send_modify(|state| state.connection = ConnectionState::Up(Arc::clone(session)));
    tokio::select! {
        () = connection.lost() => {}
        () = drained(supervisor, session) => return None,
        () = follow_changes(supervisor, session) => return None,
        () = connection.listen() => return None,
        () = stop_when_idle(supervisor, session) => return None,
    }
    let failure = connection.cause_of_loss(Phase::Running).await;
    supervisor.retire(session, || supervisor.down(failure.clone()));
    Some(failure)
}

async fn first_list(
    supervisor: &Supervisor,
    connection: &Connection,
    deadline: Instant,
) -> Result<(), Failure> {
    let launch = connection.launch();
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
            return Err(child.exit_failure(Phase::Listing).await);
        }
        (Ok(Err(fault)), _) => fault.failure(Phase::Listing, launch),
        (Err(_), _) => too_slow(Phase::Listing, launch),
    };
    let stderr = connection.child.as_ref().map(|child| child.stderr());
    let stderr = stderr.unwrap_or_default();
    Err(Failure { stderr, ..failure })
}

/// Lists the tools again, unless a list has been taken since the server's last announcement.
/// If that fails, the last list stays.
pub(super) async fn refresh(supervisor: &Supervisor, session: &Session) {
    let (connection, launch) = (&session.connection, session.connection.launch());
    let wanted = connection.handler.tool_changes();
    let mut listed = session.listed.lock().await;
    if *listed >= wanted {
        return;
    }
    let announced = connection.handler.tool_changes();
    let fetched = timeout(launch.start_timeout, Catalog::fetch(connection)).await;
    *listed = announced;
    let failure = match fetched {
        Ok(Ok(catalog)) => return supervisor.publish(launch, catalog).await,
        Ok(Err(fault)) => fault.failure(Phase::Listing, launch),
        Err(_) => too_slow(Phase::Listing, launch),
    };
    tracing::warn!(
        server = supervisor.name(),
        "the tool list may be out of date: {failure}"
    );
}

async fn follow_changes(supervisor: &Supervisor, session: &Session) {
    let handler = &session.connection.handler;
    loop {
        tokio::select! {
            () = handler.tools_changed.notified() => refresh(supervisor, session).await,
            () = handler.library_changed.notified() => supervisor.changes.notify(),
        }
        sleep(REFRESH_PAUSE).await;
    }
}

/// Waits until the session gets no new calls, and those in flight have finished.
async fn drained(supervisor: &Supervisor, session: &Session) {
    let mut states = supervisor.state.subscribe();
    let retired = states.wait_for(|state| !state.connection.is_up_with(session));
    drop(retired.await);
    session.leases.close();
    session.leases.wait().await;
}

/// It never returns: a session that it retires ends through [`drained`].
async fn stop_when_idle(supervisor: &Supervisor, session: &Session) {
    let limit = supervisor.options.idle_timeout;
    loop {
        let left = limit.saturating_sub(session.idle_time());
        if left.is_zero() && session.leases.is_empty() && supervisor.stops_when_idle() {
            tracing::info!(server = supervisor.name(), "the server is idle, and stops");
            supervisor.retire(session, || ConnectionState::Idle);
            break;
        }
        sleep(match left.is_zero() {
            true => IDLE_CHECK,
            false => left.clamp(REFRESH_PAUSE, IDLE_CHECK),
        })
        .await;
    }
    std::future::pending().await
}
