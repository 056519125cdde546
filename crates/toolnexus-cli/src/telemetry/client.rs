//! How the exporter reaches the collector: with our own HTTP client, on the exporter's thread.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use tokio::runtime::{Builder, Runtime};
use toolnexus_io::http::{self, Http};

use crate::{log_queue, output};

#[derive(Debug)]
pub(super) struct Client {
    http: Http,
    /// The SDK's thread has no runtime, and the main one is for calls alone.
    runtime: Runtime,
    timeout: Duration,
    is_failing: AtomicBool,
}

impl Client {
    pub(super) fn new(timeout: Duration) -> io::Result<Self> {
        Ok(Self {
            // Between batches nothing polls a connection, so one that has been idle is not trusted.
            http: Http::default().for_sessions(),
            runtime: Builder::new_current_thread().enable_all().build()?,
            timeout,
            is_failing: AtomicBool::new(false),
        })
    }

    /// Returns the response without its body, which the exporter would only log.
    async fn send(&self, request: reqwest::Request) -> io::Result<Response<Bytes>> {
        let answer = tokio::time::timeout(self.timeout, self.http.execute(request)).await??;
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        Ok(response)
    }
}

#[toolnexus::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let request = reqwest::Request::try_from(request)?;
        let collector = http::shown(request.url());
        let outcome = self.runtime.block_on(self.send(request));
        let failure = match &outcome {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("it answered {}", response.status())),
            Err(error) => Some(error.to_string()),
        };
        // One warning is enough for as long as the collector stays down.
        let was_failing = self.is_failing.swap(failure.is_some(), Ordering::Relaxed);
        if let Some(cause) = failure.filter(|_| !was_failing) {
            let warning = format!("warning: spans cannot be sent to {collector}: {cause}\n");
            log_queue::to_stderr(&output::printable(&warning));
        }
        Ok(outcome?)
    }
}
