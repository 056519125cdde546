//! Keeps a running server's lists, and the cache of them, up to date.

use std::future::pending;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::catalog::{Catalog, Kind, Pages};
use super::failure::{Failure, Phase};
use super::session::Session;
use super::supervisor::Supervisor;
use super::transport::FaultKind;

/// The pause between two listings. A server may announce a change each time that it is listed.
const PAUSE: Duration = Duration::from_millis(100);
const MIN_LIFETIME: Duration = Duration::from_secs(1);
/// The lifetime of a list with `ttlMs: 0`, which SDKs send when the server's author has set none.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(60);

/// Lists the tools again, unless a list has been taken since the server's last announcement.
/// If that fails, the last list stays.
pub(super) async fn tools(supervisor: &Supervisor, session: &Session) {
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
        Ok(Ok(catalog)) => {
            *session.list_lifetime.lock() = catalog.lifetime;
            supervisor.publish(launch, catalog).await;
            return supervisor.save(launch).await;
        }
        Ok(Err(fault)) => fault.failure(Phase::Listing, launch),
        Err(_) => Failure::too_slow(Phase::Listing, launch.start_timeout),
    };
    tracing::warn!(
        server = supervisor.name(),
        "the tool list may be out of date: {failure}"
    );
}

/// Lists the tools again whenever the server announces a change, or their list expires.
pub(super) async fn follow_tools(supervisor: &Supervisor, session: &Session) {
    let handler = &session.connection.handler;
    loop {
        let lifetime = *session.list_lifetime.lock();
        let expiry = async {
            match lifetime {
                Some(Duration::ZERO) => sleep(DEFAULT_LIFETIME).await,
                Some(lifetime) => sleep(lifetime.max(MIN_LIFETIME)).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = handler.tools_changed.notified() => {}
            () = expiry => handler.note_tool_change(),
        }
        tools(supervisor, session).await;
        sleep(PAUSE).await;
    }
}

/// Passes on each change of the prompts and resources, and keeps them in the cache.
pub(super) async fn follow_library(supervisor: &Supervisor, session: &Session) {
    let changed = &session.connection.handler.library_changed;
    loop {
        tokio::select! {
            () = changed.notified() => {}
            () = async { fill_cache(supervisor, session).await; pending().await } => {}
        }
        supervisor.changes.notify();
        let is_cached = supervisor.options.cache_dir.is_some();
        session.must_fill_cache.store(is_cached, Ordering::Relaxed);
        sleep(PAUSE).await;
    }
}

/// Fetches the prompts and resources for the cache, if that is still to be done. A list that differs
/// from the cached one is announced.
pub(super) async fn fill_cache(supervisor: &Supervisor, session: &Session) {
    let (connection, launch) = (&session.connection, session.connection.launch());
    let listing = supervisor.listing();
    let Some(listing) = listing.filter(|_| session.must_fill_cache.load(Ordering::Relaxed)) else {
        return;
    };
    let fetch = async |kind: Kind| {
        let (method, key) = kind.method_and_key();
        let mut pages = Pages::new(key);
        match timeout(launch.call_timeout, pages.fetch(method, connection)).await {
            Ok(Ok(())) => {}
            // Without an empty list in the cache, a lazy server would start just to refuse again.
            Ok(Err(fault)) if fault.kind == FaultKind::Refused => {
                if supervisor.state.borrow().lists.contains_key(&kind) {
                    return supervisor.save(launch).await;
                }
            }
            _ => return,
        }
        let was_known = supervisor.state.borrow().lists.contains_key(&kind);
        if supervisor.remember(kind, &pages.items.into()) && was_known {
            supervisor.changes.notify();
        }
        supervisor.save(launch).await;
    };
    let offered = Kind::ALL
        .into_iter()
        .filter(|kind| listing.catalog.offers(*kind));
    join_all(offered.map(fetch)).await;
    session.must_fill_cache.store(false, Ordering::Relaxed);
}
