//! Credentials that are written in a config, and so are the same for each request.

use percent_encoding::percent_decode_str;
use reqwest::Request;
use reqwest::header::{COOKIE, HeaderMap};
use url::{Origin, Url};

use super::{basic, header};

/// Headers and query pairs that only some origins may see.
#[derive(Clone, Default)]
pub struct Credentials {
    /// The origins that may receive these credentials.
    pub origins: Vec<Origin>,
    /// The headers to send. Each replaces the request's header of that name, except that cookies
    /// are combined.
    pub headers: HeaderMap,
    /// The names and values to add to the query.
    pub query: Vec<(String, String)>,
}

impl Credentials {
    /// Creates credentials that go only to the origin of `url`. A user and a password in the URL
    /// become an `Authorization` header, unless `headers` has one.
    pub fn new(url: &Url, mut headers: HeaderMap) -> Self {
        if !url.username().is_empty() || url.password().is_some() {
            let plain = |text| percent_decode_str(text).decode_utf8_lossy();
            let value = basic(
                &plain(url.username()),
                &plain(url.password().unwrap_or_default()),
            );
            let given = header("authorization", &value).ok();
            headers.extend(given.filter(|(name, _)| !headers.contains_key(name)));
        }
        Self {
            origins: vec![url.origin()],
            headers,
            query: Vec::new(),
        }
    }

    /// Returns whether a request to `url` gets these credentials.
    pub fn reach(&self, url: &Url) -> bool {
        self.origins.contains(&url.origin())
    }

    pub(super) fn add_to(&self, request: &mut Request) {
        if !self.reach(request.url()) {
            return;
        }
        let cookies = request.headers_mut().remove(COOKIE);
        request.headers_mut().extend(self.headers.clone());
        if let Some(cookies) = cookies {
            let ours = self.headers.get_all(COOKIE).iter();
            let all: Vec<&[u8]> = ours
                .chain([&cookies])
                .map(|value| value.as_bytes())
                .collect();
            let joined = all.join(&b"; "[..]).try_into().unwrap_or(cookies);
            request.headers_mut().insert(COOKIE, joined);
        }
        for (name, value) in &self.query {
            // The target of a redirect may have the pair already.
            if !request
                .url()
                .query_pairs()
                .any(|pair| pair == (name.into(), value.into()))
            {
                request.url_mut().query_pairs_mut().append_pair(name, value);
            }
        }
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.headers.keys())
            .finish_non_exhaustive()
    }
}
