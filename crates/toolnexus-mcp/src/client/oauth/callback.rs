//! The loopback HTTP listener that the browser is redirected to after a sign-in.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use url::form_urlencoded;

/// This is large because a browser also sends the cookies of every other app that has run on this
/// host.
const MAX_REQUEST_HEAD: u64 = 256 << 10;
const MAX_HEADERS: usize = 100;
/// A browser may open a connection ahead of time and never use it, so each one has a time limit.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) url: String,
}

impl Callback {
    /// Listens on loopback. Port 0 is any free one.
    pub(super) async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let url = format!("http://{}/callback", listener.local_addr()?);
        Ok(Self { listener, url })
    }

    /// Waits for the browser that was sent to `link`, and returns the address at which it arrives.
    /// Any other visitor is turned away.
    pub(super) async fn visited(self, link: &str) -> Option<String> {
        let expected = state(link.split_once('?')?.1)?;
        // It runs as a task, because a call is not polled while it waits in a `Handler`.
        let query = AbortOnDropHandle::new(tokio::spawn(serve(self.listener, expected)));
        Some(format!("{}?{}", self.url, query.await.ok()?))
    }
}

/// Answers visitors until one brings the `expected` state, and returns that one's query.
async fn serve(listener: TcpListener, expected: String) -> String {
    let mut visits = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    visits.spawn(timeout(REQUEST_TIMEOUT, answer(stream, expected.clone())));
                }
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
            Some(visit) = visits.join_next() => {
                if let Ok(Ok(Some(query))) = visit {
                    return query;
                }
            }
        }
    }
}

async fn answer(mut stream: TcpStream, expected: String) -> Option<String> {
    let target = read_target(&mut stream).await?;
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let is_expected = path == "/callback" && state(query) == Some(expected);
    let (status, text) = match is_expected {
        true => ("200 OK", "You can close this page now."),
        false => (
            "400 Bad Request",
            "This is not the sign-in that is under way.",
        ),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain; charset=utf-8\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n{text}",
        text.len()
    );
    // The sign-in counts even if the browser is closed before it gets the page.
    drop(stream.write_all(response.as_bytes()).await);
    is_expected.then(|| query.to_owned())
}

/// The path and the query of the request on `stream`.
async fn read_target(stream: &mut TcpStream) -> Option<String> {
    let (mut limited, mut head) = (stream.take(MAX_REQUEST_HEAD), Vec::with_capacity(4096));
    while limited.read_buf(&mut head).await.ok()? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).ok()?.is_complete() {
            return request.path.map(str::to_owned);
        }
    }
    None
}

fn state(query: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(query.as_bytes());
    pairs
        .find(|(name, _)| name == "state")
        .map(|(_, state)| state.into_owned())
}
