//! When to connect, and the life of each session: it starts, lists, follows changes, and ends.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use toolnexus_core::ErrorKind;
use toolnexus_io::backoff;

use super::catalog::Catalog;
use super::connection::Connection;
use super::failure::{Failure, Phase};
use super::pool::{Pool, Slot};
use super::session::{Lease, Session};
use super::supervisor::{ConnectionState, Supervisor, Unavailable};
use super::transport::FaultKind;
use super::{handshake, refresh};

/// A call waits for the back-off to end if that takes at most this long, and otherwise fails at once.
const MAX_BACKOFF_WAIT: Duration = Duration::from_secs(2);

/// How long a warm start waits before it starts its server. Starting servers takes every core, and
/// a client's first requests, which the cache can answer, come within this time.
const WARM_START_DELAY: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// How long closing waits for the prompts and resources that the cache still lacks.
const MAX_FILL_WAIT: Duration = Duration::from_millis(500);
const MIN_IDLE_CHECK: Duration = Duration::from_millis(100);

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

/// Connects in the background, and tries again until that has worked once.
pub(super) fn connect_soon(supervisor: &Arc<Supervisor>) {
    let this = Arc::clone(supervisor);
    let keep_trying = async move {
        sleep(WARM_START_DELAY).await;
        let mut failures = 0;
        while let Err(Unavailable::Down(failure)) = connect(&this).await
            && failure.phase != Phase::Config
        {
            failures += 1;
            sleep(backoff::pause(FIRST_RETRY, failures)).await;
        }
    };
    tokio::spawn(
        supervisor
            .closed
            .clone()
            .run_until_cancelled_owned(keep_trying),
    );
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
    let mut generation = 0;
    let is_first = supervisor.state.send_if_modified(|state| {
        let is_first = matches!(
            state.connection,
            ConnectionState::Idle | ConnectionState::Down { .. }
        );
        if is_first {
            (state.connection, generation) = (ConnectionState::Connecting, state.generation);
        }
        is_first
    });
    if is_first {
        supervisor
            .sessions
            .spawn(run(Arc::clone(supervisor), at, generation));
    }
}

/// Connects at `start_at`, and returns once the connection has ended and its processes are gone.
async fn run(supervisor: Arc<Supervisor>, start_at: Instant, generation: u64) {
    let (closed, mut slot) = (&supervisor.closed, None);
    let opened = tokio::select! {
        biased;
        () = closed.cancelled() => return,
        () = supervisor.restarted(generation) => return,
        opened = open(&supervisor, start_at, &mut slot) => opened,
    };
    let (session, deadline) = match opened {
        Ok((connection, deadline)) => (Session::new(connection), deadline),
        Err(failure) => {
            let down = |failure: Failure| match failure.kind {
                // The server has not failed, so the next call need not wait.
                Some(ErrorKind::LimitExceeded) => ConnectionState::Down {
                    failure,
                    retry_at: Instant::now(),
                },
                _ => supervisor.down(failure),
            };
            supervisor.update(generation, |state| state.connection = down(failure));
            return;
        }
    };
    let ending = serve(
        &supervisor,
        &session,
        (deadline, generation),
        slot.as_deref(),
    );
    let ending = closed.run_until_cancelled(ending);
    let ending = ending.await;
    if ending.is_none() {
        // A short command closes its servers as soon as it has their tools.
        let _ = timeout(MAX_FILL_WAIT, refresh::fill_cache(&supervisor, &session)).await;
    }
    let failure = ending.flatten();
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
    slot: &mut Option<Arc<Slot>>,
) -> Result<(Connection, Instant), Failure> {
    if start_at > Instant::now() {
        sleep_until(start_at).await;
    }
    tracing::info!(server = supervisor.name(), "the server is starting");
    let launch = supervisor.launch().await?;
    if let Some(pool) = &supervisor.pool {
        let acquired = timeout(launch.start_timeout, pool.acquire()).await;
        *slot = Some(acquired.ok().flatten().ok_or_else(|| all_busy(pool))?);
    }
    let deadline = Instant::now() + launch.start_timeout;
    let last_child = Mutex::new(None);
    let track_child = |child: &Arc<_>| {
        supervisor.track_child(child);
        *last_child.lock() = Some(Arc::clone(child));
    };
    let Ok(opened) = timeout_at(deadline, handshake::open(&launch, track_child)).await else {
        let failure = Failure::too_slow(Phase::Handshake, launch.start_timeout);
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

fn all_busy(pool: &Pool) -> Failure {
    let cause = format!(
        "other callers are using all {} of its connections, which is the limit \
         (`maxCallerConnections`). Try again later.",
        pool.limit
    );
    Failure {
        kind: Some(ErrorKind::LimitExceeded),
        ..Failure::new(Phase::Spawn, cause)
    }
}

/// Lets the session take calls until it ends. Returns the failure that ended it, if one did.
async fn serve(
    supervisor: &Supervisor,
    session: &Arc<Session>,
    (deadline, generation): (Instant, u64),
    slot: Option<&Slot>,
) -> Option<Failure> {
    let connection = &session.connection;
    let listed = tokio::select! {
        biased;
        () = supervisor.restarted(generation) => return None,
        listed = first_list(supervisor, session, deadline) => listed,
    };
    if let Err(failure) = listed {
        supervisor.update(generation, |it| {
            it.connection = supervisor.down(failure.clone())
        });
        return Some(failure);
    }
    tracing::info!(server = supervisor.name(), "the server is connected");
    let up = ConnectionState::Up(Arc::clone(session));
    if !supervisor.update(generation, |state| state.connection = up) {
        return None;
    }
    let stall = tokio::select! {
        () = connection.lost() => None,
        failure = connection.stalled() => Some(failure),
        () = drained(supervisor, session) => return None,
        () = refresh::follow_tools(supervisor, session) => return None,
        () = refresh::follow_library(supervisor, session) => return None,
        () = connection.listen() => return None,
        () = stop_when_idle(supervisor, session) => return None,
        () = give_way(supervisor, session, slot) => return None,
    };
    let failure = match connection.child.as_ref().zip(stall) {
        // Nothing is awaited before the session is retired, so no new call goes to the dead server.
        Some((child, failure)) => {
            child.kill();
            let stderr = child.stderr();
            Failure { stderr, ..failure }
        }
        None => connection.cause_of_loss(Phase::Running).await,
    };
    supervisor.retire(session, || supervisor.down(failure.clone()));
    Some(failure)
}

async fn first_list(
    supervisor: &Supervisor,
    session: &Session,
    deadline: Instant,
) -> Result<(), Failure> {
    let (connection, launch) = (&session.connection, session.connection.launch());
    let listed = tokio::select! {
        biased;
        listed = timeout_at(deadline, Catalog::fetch(connection)) => listed,
        () = connection.lost() => return Err(connection.cause_of_loss(Phase::Listing).await),
    };
    let failure = match (listed, &connection.child) {
        (Ok(Ok(catalog)), _) => {
            *session.list_lifetime.lock() = catalog.lifetime;
            supervisor.publish(launch, catalog).await;
            supervisor.mark_unsaved();
            supervisor.save(launch).await;
            let is_cached = supervisor.options.cache_dir.is_some();
            session.must_fill_cache.store(is_cached, Ordering::Relaxed);
            return Ok(());
        }
        (Ok(Err(fault)), Some(child))
            if matches!(fault.kind, FaultKind::Broken | FaultKind::Undelivered) =>
        {
            return Err(child.exit_failure(Phase::Listing).await);
        }
        (Ok(Err(fault)), _) => fault.failure(Phase::Listing, launch),
        (Err(_), _) => Failure::too_slow(Phase::Listing, launch.start_timeout),
    };
    let stderr = connection.child.as_ref().map(|child| child.stderr());
    let stderr = stderr.unwrap_or_default();
    Err(Failure { stderr, ..failure })
}

/// Waits until the session gets no new calls, and those in flight have finished.
async fn drained(supervisor: &Supervisor, session: &Session) {
    let mut states = supervisor.state.subscribe();
    let retired = states.wait_for(|state| !state.connection.is_up_with(session));
    drop(retired.await);
    session.leases.close();
    session.leases.wait().await;
}

/// Retires the session when another caller needs its slot. It never returns.
async fn give_way(supervisor: &Supervisor, session: &Arc<Session>, slot: Option<&Slot>) {
    if let Some(slot) = slot {
        slot.session.get_or_init(|| Arc::downgrade(session));
        slot.wanted.cancelled().await;
        tracing::info!(server = supervisor.name(), "an idle connection makes room");
        supervisor.retire(session, || ConnectionState::Idle);
    }
    std::future::pending().await
}

/// It never returns: a session that it retires ends through [`drained`].
async fn stop_when_idle(supervisor: &Supervisor, session: &Session) {
    let limit = supervisor.idle_timeout();
    loop {
        let left = limit.saturating_sub(session.idle_time());
        if left.is_zero() && session.leases.is_empty() && supervisor.stops_when_idle() {
            tracing::info!(server = supervisor.name(), "the server is idle, and stops");
            supervisor.retire(session, || ConnectionState::Idle);
            break;
        }
        sleep(match left.is_zero() {
            true => IDLE_CHECK,
            false => left.clamp(MIN_IDLE_CHECK, IDLE_CHECK),
        })
        .await;
    }
    std::future::pending().await
}
