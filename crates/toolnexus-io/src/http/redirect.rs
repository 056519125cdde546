//! Which redirects are followed, and how.

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, LOCATION};
use reqwest::redirect::{Action, Attempt};
use reqwest::{Client, Method, Request, Response, StatusCode};
use url::Url;

pub(super) const MAX_REDIRECTS: usize = 10;

/// Where a response redirects to, if it does.
pub(super) fn target(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    let url = response.url().join(location).ok()?;
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    (is_redirect && matches!(url.scheme(), "http" | "https")).then_some(url)
}

/// Changes a request for its next hop, by the rules of the Fetch standard.
pub(super) fn follow(request: &mut Request, status: StatusCode, url: Url) {
    let becomes_get = match status.as_u16() {
        301 | 302 => request.method() == Method::POST,
        303 => request.method() != Method::HEAD,
        _ => false,
    };
    if becomes_get {
        *request.method_mut() = Method::GET;
        *request.body_mut() = None;
        request.headers_mut().remove(CONTENT_TYPE);
    }
    if url.origin() != request.url().origin() {
        request.headers_mut().remove(AUTHORIZATION);
        request.headers_mut().remove(COOKIE);
    }
    *request.url_mut() = url;
}

/// Follows only 307 and 308, which keep the body, and only within one origin, since another must
/// not see the headers.
pub(super) fn within_origin(attempt: Attempt<'_>) -> Action {
    let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
    let (origin, previous) = (attempt.url().origin(), attempt.previous());
    let is_within = previous.iter().all(|url| url.origin() == origin);
    match is_within && keeps_body && previous.len() <= MAX_REDIRECTS {
        true => attempt.follow(),
        false => attempt.stop(),
    }
}

/// Returns whether a user's client may follow redirects by itself. reqwest reveals its policy only
/// through `Debug`, and cannot turn redirects off for one request.
pub(super) fn are_followed_by(client: &Client) -> bool {
    !format!("{client:?}").contains(r#"redirect_policy: "Policy(None)""#)
}
