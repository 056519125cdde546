//! A place among those that a limit allows, which lapses if its holder dies. A lock is a limit of one.

use std::sync::Arc;
use std::time::Duration;

use redis::cmd;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use toolnexus_core::Error;

use super::connection::Connection;
use crate::limits::{Exceeded, WINDOW};
use crate::role::Limits;
use crate::token;

const LIFETIME: Duration = Duration::from_secs(15);
const RENEW_AFTER: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(10 * 60);
const TAKE: &str = include_str!("take.lua");
const RENEW: &str = include_str!("renew.lua");

/// Dropping it gives the place back.
pub(crate) struct Lease {
    connection: Arc<Connection>,
    /// The task that renews it until the sender is dropped. A limit by the minute alone needs none.
    holder: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    pub(super) async fn take(
        connection: &Arc<Connection>,
        key: String,
        limits: Limits,
    ) -> Result<Result<Self, Exceeded>, Error> {
        let (id, holders) = (token::random::<12>()?, format!("{key}:holders"));
        let mut take = cmd("EVAL");
        take.arg(TAKE).arg(2).arg(&key).arg(&holders).arg(&id);
        take.arg(limits.per_minute.unwrap_or_default())
            .arg(WINDOW.as_millis() as u64)
            .arg(limits.in_flight.unwrap_or_default())
            .arg(LIFETIME.as_millis() as u64);

        // The holder starts first, so that the place is given back even if this is cancelled just
        // after the store has granted it.
        let holder = limits.in_flight.map(|_| {
            let (release, released) = oneshot::channel();
            let holder = hold(Arc::clone(connection), holders, id, released);
            (release, tokio::spawn(holder))
        });
        let lease = Self {
            connection: Arc::clone(connection),
            holder,
        };
        Ok(match connection.run::<i64>(&take).await? {
            0 => Ok(lease),
            ..0 => Err(Exceeded::InFlight),
            millis => Err(Exceeded::PerMinute {
                wait: Duration::from_millis(millis.unsigned_abs()),
            }),
        })
    }

    /// Gives the place back, and waits until the store knows, unless the store is down.
    pub(crate) async fn release(self) {
        if let Some((release, holder)) = self.holder
            && self.connection.failure().is_none()
        {
            drop(release);
            drop(holder.await);
        }
    }
}

async fn hold(
    connection: Arc<Connection>,
    holders: String,
    id: String,
    mut released: oneshot::Receiver<()>,
) {
    let mut renew = cmd("EVAL");
    renew.arg(RENEW).arg(1).arg(&holders).arg(&id);
    renew.arg(LIFETIME.as_millis() as u64);
    while timeout(RENEW_AFTER, &mut released).await.is_err() {
        drop(connection.run::<()>(&renew).await);
    }
    let mut release = cmd("ZREM");
    release.arg(&holders).arg(&id);
    if connection.run::<()>(&release).await.is_ok() {
        return;
    }
    // A store that hangs may grant the place only when it wakes, so the release is sent then too.
    let retry = async move {
        while connection.run::<()>(&release).await.is_err() {
            sleep(RETRY_AFTER).await;
        }
    };
    tokio::spawn(timeout(MAX_RETRY, retry));
}
