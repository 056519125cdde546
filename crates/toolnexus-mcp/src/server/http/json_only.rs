//! Serves a client that takes only JSON, although MCP says that each must take an event stream too.
//!
//! Such a client gets the reply alone. It sees no progress, and no question is sent to it.

use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(super) const EVENT_STREAM: &str = "text/event-stream";
/// The `Accept` header that MCP prescribes.
pub(super) const BOTH: &str = "application/json, text/event-stream";

/// Marks such a client's request, in its extensions.
#[derive(Clone)]
pub(in crate::server) struct JsonOnly;

impl JsonOnly {
    /// Marks the request if it is one, and makes it acceptable to rmcp.
    pub(super) fn detect(request: &mut Parts) -> Option<Self> {
        let headers = request.headers.get_all(ACCEPT);
        if headers.iter().eq([BOTH]) {
            return None;
        }
        let headers = headers.iter();
        let ranges = headers.flat_map(|it| it.to_str().unwrap_or_default().split(','));
        let is_refused = |range: &&str| {
            let mut weights = range.split(';').filter_map(|it| it.trim().split_once('='));
            weights.any(|(name, it)| name.eq_ignore_ascii_case("q") && it.parse() == Ok(0.0))
        };
        let (refused, accepted): (String, String) = ranges.partition(is_refused);
        let (accepted, has_no_wish) = (
            accepted.to_ascii_lowercase(),
            accepted.is_empty() && refused.is_empty(),
        );
        let takes_json = ["application/json", "application/*", "*/*"]
            .iter()
            .any(|it| accepted.contains(it));
        if request.method != Method::POST || !takes_json && !has_no_wish {
            return None;
        }
        let both = HeaderValue::from_static(BOTH);
        request.headers.insert(ACCEPT, both);
        let this = (!accepted.contains(EVENT_STREAM)).then_some(Self)?;
        request.extensions.insert(Self);
        Some(this)
    }

    /// Waits for the reply in an event stream, and returns it as the whole body.
    pub(super) async fn reply(self, response: Response) -> Response {
        #[derive(Deserialize)]
        struct Message {
            method: Option<IgnoredAny>,
        }
        if response
            .headers()
            .get(CONTENT_TYPE)
            .is_none_or(|it| it != EVENT_STREAM)
        {
            return response;
        }
        let (mut parts, mut body) = response.into_parts();
        // rmcp sends each event as one frame, with its JSON on one line.
        while let Some(Ok(frame)) = body.frame().await {
            let event = frame.into_data().unwrap_or_default();
            let mut lines = event.split(|&byte| byte == b'\n');
            let data = lines
                .find_map(|line| line.strip_prefix(b"data:"))
                .unwrap_or_default();
            if let Ok(Message { method: None }) = serde_json::from_slice(data) {
                parts
                    .headers
                    .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                return Response::from_parts(parts, event.slice_ref(data.trim_ascii()).into());
            }
        }
        Self::no_reply()
    }

    /// The response to a request that was cancelled, where another client gets an empty stream.
    pub(super) fn no_reply() -> Response {
        let cause = "the request ended without a reply\n";
        (StatusCode::SERVICE_UNAVAILABLE, cause).into_response()
    }
}
