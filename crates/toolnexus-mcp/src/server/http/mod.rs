//! Streamable HTTP, on a port of our own or in the user's app.

mod auth;
mod direct;
mod json_only;
mod large_reply;
mod listener;
mod monitoring;
mod service;
mod sessions;
mod sign_in_page;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use tokio::net::TcpListener;
use url::Url;

pub(super) use self::json_only::JsonOnly;
pub(super) use self::large_reply::LargeReply;
use self::listener::Listener;
use self::monitoring::{METRICS_PATH, READY_PATH, STATUS_PATH};
pub use self::service::McpService;
pub(super) use self::sessions::Opened;
use super::gateway::CANCEL_WAIT;
use crate::client::CALLBACK_PATH;

/// Time for a connection that was accepted just before a shutdown to send its request.
const ACCEPT_GRACE: Duration = Duration::from_millis(250);

pub(super) async fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address).await?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

/// Serves until a shutdown has finished. During one, each request is either served or fails to
/// connect. Load balancers retry a failed connection elsewhere by default, since the request cannot
/// have run.
pub(super) async fn serve(listener: TcpListener, service: McpService) -> io::Result<()> {
    let gateway = service.gateway();
    let app = Router::new()
        .route_service("/mcp", service.clone())
        .route_service("/mcp/", service.clone());
    let metadata_below = format!("{}/{{*path}}", auth::METADATA_PATH);
    let app = app
        .route_service("/healthz", service.clone())
        .route_service(auth::METADATA_PATH, service.clone())
        .route_service(&metadata_below, service.clone());
    let monitoring = [READY_PATH, METRICS_PATH, STATUS_PATH].into_iter();
    let app = monitoring
        .filter(|_| gateway.metrics.is_some())
        .fold(app, |app, path| app.route_service(path, service.clone()));
    let callbacks = ["", "/mcp"].map(|base| format!("{base}{CALLBACK_PATH}"));
    let app = callbacks
        .iter()
        .filter(|_| gateway.settings.sign_ins.is_some())
        .fold(app, |app, path| app.route_service(path, service.clone()));
    let server = axum::serve(Listener::new(listener, gateway.draining.clone()), app);
    let server = server.with_graceful_shutdown(gateway.stopped.clone().cancelled_owned());
    let shutdown = async {
        gateway.draining.cancelled().await;
        tokio::time::sleep(ACCEPT_GRACE).await;
        service.drained().await?;
        tokio::time::sleep(CANCEL_WAIT).await;
        Ok(())
    };
    tokio::select! {
        outcome = server => outcome,
        outcome = shutdown => outcome,
    }
}

/// Returns the origin with an explicit port, because rmcp lets an origin without one match any
/// port.
pub(super) fn with_port(origin: &str) -> Option<String> {
    let url = Url::parse(origin).ok()?;
    let port = url
        .port_or_known_default()
        .map_or("*".to_owned(), |port| port.to_string());
    Some(format!("{}://{}:{port}", url.scheme(), url.host_str()?))
}
