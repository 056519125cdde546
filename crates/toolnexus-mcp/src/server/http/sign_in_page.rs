//! The page that a caller's browser ends at after signing in to an MCP server.

use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use super::auth;
use crate::client::{CALLBACK_PATH, SignIns, Visit};
use crate::server::config::Settings;

/// The page's address has an authorization code, and its text may have ours.
const HEADERS: [(header::HeaderName, &str); 5] = [
    (header::CACHE_CONTROL, "no-store"),
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
];

/// Answers a request if it is for the callback. That needs no token, since a browser seldom has one.
pub(super) async fn answer(settings: &Settings, request: &Parts) -> Option<Response> {
    let is_callback = request.uri.path().ends_with(CALLBACK_PATH);
    let sign_ins = settings.sign_ins.as_ref().filter(|_| is_callback)?;
    if request.method != Method::GET {
        return Some((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET")]).into_response());
    }
    let identity = auth::authenticate(settings, request).await.ok().flatten();
    let visitor = identity.as_ref().and_then(|it| it.0.caller());
    let query = request.uri.query().unwrap_or_default();
    Some(Box::pin(sign_ins.callback(query, visitor)).await)
}

impl SignIns {
    /// Answers a `GET` of `/oauth/callback` that has this query, in an app with no
    /// [`McpServer`](crate::McpServer).
    ///
    /// `visitor` is the [caller](toolnexus_core::Context::with_caller) whom you have verified the
    /// browser to be, as by a cookie. The sign-in then counts at once if that caller began it, and
    /// is dropped otherwise. With `None`, the page shows a code, which the caller has to enter.
    ///
    /// ```
    /// use axum::extract::RawQuery;
    /// use axum::{Router, routing::get};
    /// use toolnexus_mcp::SignIns;
    ///
    /// # fn main() -> anyhow::Result<()> {
    /// let sign_ins = SignIns::at("https://app.example.com")?;
    /// let callback = move |RawQuery(query): RawQuery| async move {
    ///     sign_ins.callback(&query.unwrap_or_default(), None).await
    /// };
    /// let app: Router = Router::new().route("/oauth/callback", get(callback));
    /// # Ok(()) }
    /// ```
    pub async fn callback(&self, query: &str, visitor: Option<&str>) -> Response {
        let (status, title, body) = content(self.receive(query, visitor).await);
        let page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>{title}</title>\n<h1>{title}</h1>\n{body}\n</html>\n"
        );
        (status, HEADERS, Html(page)).into_response()
    }
}

fn content(visit: Option<Visit>) -> (StatusCode, &'static str, String) {
    let bold = |text: &str| format!("<b>{}</b>", escape(text));
    let again = "<p>Ask for a new link in your own client.</p>";
    match visit {
        Some(Visit::SignedIn { server, caller }) => (
            StatusCode::OK,
            "You are signed in",
            format!(
                "<p>{} can now use {}. You can close this page.</p>",
                bold(&caller),
                bold(&server)
            ),
        ),
        Some(Visit::NeedsCode {
            server,
            caller,
            tool,
            code,
        }) => (
            StatusCode::OK,
            "One more step",
            format!(
                "<p>The caller {caller} asks to use your account at {server}.</p>\n\
                 <p>If that is you, enter this code in your own client, or have it call the tool \
                 {tool} with it:</p>\n<h2><code id=\"code\">{code}</code></h2>\n\
                 <p><strong>Never give this code to anybody else.</strong> It would let them act \
                 as you. If somebody sent you the link, close this page, and nothing is shared.</p>",
                caller = bold(&caller),
                server = bold(&server),
                tool = bold(&tool),
            ),
        ),
        Some(Visit::OtherCaller) => (
            StatusCode::FORBIDDEN,
            "This link was somebody else's",
            format!("<p>The sign-in is cancelled, and your account was not shared.</p>\n{again}"),
        ),
        Some(Visit::Failed(reason)) => (
            StatusCode::BAD_REQUEST,
            "The sign-in failed",
            format!("<p>The reason: {}.</p>\n{again}", escape(&reason)),
        ),
        Some(Visit::StoreDown) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "The sign-in cannot be checked just now",
            "<p>The token store has failed. Load this page again in a moment.</p>".to_owned(),
        ),
        None => (
            StatusCode::BAD_REQUEST,
            "This link has expired or has been used",
            again.to_owned(),
        ),
    }
}

/// Escapes text that stands between tags.
fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
