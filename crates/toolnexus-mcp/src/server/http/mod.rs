//! Streamable HTTP, on a port of our own or in the user's app.

mod auth;
mod direct;
mod json_only;
mod large_reply;
mod listener;
mod monitoring;
mod protocol;
mod service;
mod sessions;
mod sign_in_page;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::Request;
use tokio::net::TcpListener;
use url::Url;

pub(super) use self::json_only::JsonOnly;
pub(super) use self::large_reply::LargeReply;
use self::listener::Listener;
pub use self::service::McpService;
pub(super) use self::sessions::Opened;
use super::gateway::CANCEL_WAIT;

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
    let (gateway, app) = (service.gateway(), service.clone().on_own_port());
    let app = axum::ServiceExt::<Request>::into_make_service(app);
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
