//! An HTTP server for what a real one cannot be made to do, or to tell.

use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

pub(crate) struct Mock {
    pub(crate) url: String,
    pub(crate) seen: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Mock {
    /// A server with the tool `echo`. `intercept` may answer a message in its place.
    pub(crate) async fn start(
        intercept: impl Fn(&Value) -> Option<Response> + Clone + Send + Sync + 'static,
    ) -> Self {
        let seen: Arc<Mutex<Vec<_>>> = Arc::default();
        let log = seen.clone();
        let handle = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let message = serde_json::from_slice(&body).unwrap_or(Value::Null);
            log.lock().unwrap().push((head.headers, message.clone()));
            intercept(&message).unwrap_or_else(|| answer(&message))
        };
        let url = serve(Router::new().fallback(handle)).await + "/mcp";
        Self { url, seen }
    }

    pub(crate) fn count(&self, method: &str) -> usize {
        let seen = self.seen.lock().unwrap();
        seen.iter()
            .filter(|(_, message)| message["method"] == method)
            .count()
    }
}

pub(crate) async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

fn answer(message: &Value) -> Response {
    let result = match message["method"].as_str() {
        None => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        Some("server/discover") => return StatusCode::BAD_REQUEST.into_response(),
        Some("initialize") => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mock", "version": "1"},
        }),
        Some("tools/list") => json!({"tools": crate::tools(&["echo"])}),
        Some("tools/call") => {
            json!({"content": [{"type": "text", "text": message["params"]["arguments"].to_string()}]})
        }
        Some(_) => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
}
