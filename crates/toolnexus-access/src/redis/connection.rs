//! One connection to the store, which is made again when it breaks.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisResult};
use tokio::time::{sleep, timeout};
use toolnexus_core::{Error, ErrorKind};
use url::Url;

/// The longest that a command takes, with any connecting that it needs.
const TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Connection {
    /// The host and port, for messages.
    pub(super) address: String,
    client: Client,
    /// The open connection, and how many have been opened.
    open: tokio::sync::Mutex<(Option<MultiplexedConnection>, u64)>,
    /// Why the store is down. While this is set, a task looks for its return.
    failure: Mutex<Option<Error>>,
}

impl Connection {
    pub(super) fn new(url: &str) -> Result<Self, Error> {
        // The URL is not quoted, since it may have a password.
        let invalid = || Error::invalid_config("the store must be a URL such as redis://host:6379");
        let url = Url::parse(url.trim()).map_err(|_| invalid())?;
        if let Some(password) = url.password() {
            toolnexus_io::secrets::remember("store_password", password);
        }
        if url.scheme().ends_with("ss") || url.scheme() == "valkeys" {
            // rustls panics if it has to choose, and the host's build has turned on both backends.
            drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
        }
        let client = Client::open(url).map_err(|_| invalid())?;
        Ok(Self {
            address: client.get_connection_info().addr().to_string(),
            client,
            open: tokio::sync::Mutex::default(),
            failure: Mutex::default(),
        })
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    pub(super) async fn run<T: FromRedisValue>(
        self: &Arc<Self>,
        command: &Cmd,
    ) -> Result<T, Error> {
        // Nobody waits for a store that is known to be down. The probe finds out when it is back.
        self.failure().map_or(Ok(()), Err)?;
        let error = match self.try_run(command).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if self.failure.lock().replace(error.clone()).is_none() {
            tracing::warn!("{error}");
            tokio::spawn(probe(Arc::downgrade(self)));
        }
        Err(error)
    }

    async fn try_run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        let send = async {
            match self.send(command).await {
                // The server may have closed an idle connection, or have been restarted.
                Err(error) if error.is_connection_dropped() => self.send(command).await,
                outcome => outcome,
            }
        };
        let cause = match timeout(TIMEOUT, send).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.to_string(),
            Err(_) => {
                // A connection to a machine that is gone may never be closed.
                if let Ok(mut open) = self.open.try_lock() {
                    open.0 = None;
                }
                format!("it did not answer within {TIMEOUT:?}")
            }
        };
        let message = format!("the store at {} is down: {cause}", self.address);
        Err(Error::new(ErrorKind::Unreachable, message))
    }

    async fn send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let (mut connection, number) = match &mut *self.open.lock().await {
            (Some(connection), number) => (connection.clone(), *number),
            (slot, number) => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(None)
                    .set_response_timeout(None);
                let connect = self
                    .client
                    .get_multiplexed_async_connection_with_config(&config);
                let connection = slot.insert(connect.await?).clone();
                *number += 1;
                (connection, *number)
            }
        };
        let outcome = command.query_async(&mut connection).await;
        // After a failover, the same address may lead to another server, so any error starts afresh.
        if outcome.is_err() {
            let (slot, latest) = &mut *self.open.lock().await;
            slot.take_if(|_| *latest == number);
        }
        outcome
    }
}

/// Ends the failure once the store takes writes again.
async fn probe(connection: Weak<Connection>) {
    let mut write = redis::cmd("SET");
    write.arg(super::key("probe", "")).arg("").arg("PX").arg(1);
    loop {
        sleep(PROBE_INTERVAL).await;
        let Some(connection) = connection.upgrade() else {
            return;
        };
        if connection.try_run::<()>(&write).await.is_ok() {
            tracing::info!("the store at {} is back", connection.address);
            connection.failure.lock().take();
            return;
        }
    }
}
