//! The cookies of one connection to one server. A load balancer uses them to keep a session on the
//! replica that has it.

use std::time::SystemTime;

use parking_lot::Mutex;
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};

/// The least that RFC 6265 asks a client to keep for one domain.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_SIZE: usize = 4096;

/// Every request of a connection goes to one origin, so `Domain` and `Path` have nothing to decide.
#[derive(Default)]
pub(super) struct Cookies(Mutex<Vec<(String, String)>>);

impl Cookies {
    pub(super) fn store(&self, response: &HeaderMap) {
        let headers = response.get_all(SET_COOKIE).iter();
        for header in headers.filter_map(|it| it.to_str().ok()) {
            let mut pairs = header.split(';').map(|part| {
                let (name, value) = part.split_once('=').unwrap_or((part, ""));
                (name.trim(), value.trim())
            });
            let Some((name, value)) = pairs.next().filter(|(name, _)| !name.is_empty()) else {
                continue;
            };
            let mut cookies = self.0.lock();
            cookies.retain(|(known, _)| known != name);
            let fits = cookies.len() < MAX_COOKIES && name.len() + value.len() <= MAX_COOKIE_SIZE;
            if fits && !pairs.any(deletes) {
                cookies.push((name.to_owned(), value.to_owned()));
            }
        }
    }

    /// Adds the cookies to those that the request has already. One of the user's own wins.
    pub(super) fn add_to(&self, request: &mut HeaderMap) {
        let cookies = self.0.lock();
        if cookies.is_empty() {
            return;
        }
        let own = request.get(COOKIE).and_then(|it| it.to_str().ok());
        let is_own = |name: &str| {
            let mut pairs = own.into_iter().flat_map(|it| it.split(';'));
            pairs.any(|pair| pair.split('=').next().map(str::trim) == Some(name))
        };
        let stored = cookies.iter().filter(|(name, _)| !is_own(name));
        let stored = stored.map(|(name, value)| format!("{name}={value}"));
        let all = Vec::from_iter(own.map(str::to_owned).into_iter().chain(stored));
        if let Ok(mut header) = HeaderValue::try_from(all.join("; ")) {
            header.set_sensitive(true);
            request.insert(COOKIE, header);
        }
    }
}

/// Whether an attribute says that its cookie has expired, which is how a server deletes one.
fn deletes((name, value): (&str, &str)) -> bool {
    let is_past = || {
        let date = httpdate::parse_http_date(&value.replace('-', " "));
        date.is_ok_and(|date| date < SystemTime::now())
    };
    name.eq_ignore_ascii_case("max-age") && value.parse().is_ok_and(|age: i64| age <= 0)
        || name.eq_ignore_ascii_case("expires") && is_past()
}
