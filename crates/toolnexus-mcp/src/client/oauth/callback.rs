//! The page on this machine to which the browser comes back.

use std::io;
use std::net::Ipv4Addr;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use url::form_urlencoded;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) url: String,
}

impl Callback {
    /// Port 0 is any free one.
    pub(super) async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let url = format!("http://{}/callback", listener.local_addr()?);
        Ok(Self { listener, url })
    }

    /// The address at which the browser arrives from `link`. Any other visitor is turned away.
    pub(super) async fn visited(self, link: &str) -> Option<String> {
        let expected = state(link.split_once('?')?.1)?;
        let (arrive, mut arrived) = mpsc::channel(1);
        let page = move |uri: Uri| async move {
            let query = uri.query().unwrap_or_default();
            if state(query) != Some(expected) {
                return (
                    StatusCode::BAD_REQUEST,
                    "This is not the sign-in that is under way.",
                );
            }
            drop(arrive.try_send(query.to_owned()));
            (StatusCode::OK, "You can close this page now.")
        };
        let done = CancellationToken::new();
        let _stop_serving = done.clone().drop_guard();
        let server = axum::serve(self.listener, Router::new().route("/callback", get(page)));
        // A task, because a call that waits in a handler is not polled.
        tokio::spawn(
            server
                .with_graceful_shutdown(done.cancelled_owned())
                .into_future(),
        );
        Some(format!("{}?{}", self.url, arrived.recv().await?))
    }
}

fn state(query: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(query.as_bytes());
    pairs
        .find(|(name, _)| name == "state")
        .map(|(_, state)| state.into_owned())
}
