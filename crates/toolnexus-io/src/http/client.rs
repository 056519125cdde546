use std::io;

use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderMap, LOCATION};
use reqwest::{Client, ClientBuilder, Method, Request, Response, StatusCode, redirect};
use tokio::sync::OnceCell;
use url::{Origin, Url};

use super::{basic, failure, header, is_loopback};

const MAX_REDIRECTS: usize = 10;

/// A client that is built at its first use.
#[derive(Debug, Default)]
pub struct Http {
    loopback: OnceCell<Client>,
    remote: OnceCell<Client>,
}

/// What only some origins may see.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Those origins.
    pub origins: Vec<Origin>,
    /// Headers, each of which replaces one of its name. A cookie joins the others.
    pub headers: HeaderMap,
    /// Pairs for the query.
    pub query: Vec<(String, String)>,
}

/// The start of a client for `url`. No proxy stands before loopback.
pub fn builder(url: &Url) -> ClientBuilder {
    let builder = Client::builder().user_agent(concat!("toolnexus/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) {
        builder.no_proxy()
    } else {
        builder
    }
}

impl Http {
    /// Sends a request, and follows its redirects. Each hop gets the credentials only if its
    /// origin may see them.
    ///
    /// After [`NotConnected`](io::ErrorKind::NotConnected), no server has acted on the request.
    pub async fn send(
        &self,
        mut request: Request,
        credentials: &Credentials,
    ) -> io::Result<Response> {
        for hop in 0..=MAX_REDIRECTS {
            let mut sent = request
                .try_clone()
                .ok_or_else(|| io::Error::other("the body is a stream"))?;
            credentials.add_to(&mut sent);
            let response = self.client(sent.url()).await?.execute(sent).await;
            let response = response.map_err(failure).map_err(|error| match hop {
                0 => error,
                _ => io::Error::other(format!("after a redirect: {error}")),
            })?;
            match target(&response) {
                Some(url) => redirect(&mut request, response.status(), url),
                None => return Ok(response),
            }
        }
        Err(io::Error::other(format!(
            "it redirects more than {MAX_REDIRECTS} times"
        )))
    }

    async fn client(&self, url: &Url) -> io::Result<&Client> {
        let cell = if is_loopback(url) {
            &self.loopback
        } else {
            &self.remote
        };
        cell.get_or_try_init(|| async {
            let builder = builder(url).redirect(redirect::Policy::none());
            // It reads the system's certificates.
            tokio::task::spawn_blocking(|| builder.build())
                .await?
                .map_err(failure)
        })
        .await
    }
}

/// The user's own client. If that follows redirects itself, its own rules hold for them.
impl From<Client> for Http {
    fn from(client: Client) -> Self {
        Self {
            loopback: client.clone().into(),
            remote: client.into(),
        }
    }
}

impl Credentials {
    /// Headers for the origin of `url` alone. A user and a password in it become one of them.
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

    /// Whether a request to `url` gets them.
    pub fn reach(&self, url: &Url) -> bool {
        self.origins.contains(&url.origin())
    }

    fn add_to(&self, request: &mut Request) {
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
            // A redirect may have kept it.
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

fn target(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    let url = response.url().join(location).ok()?;
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    (is_redirect && matches!(url.scheme(), "http" | "https")).then_some(url)
}

/// As the Fetch standard has it.
fn redirect(request: &mut Request, status: StatusCode, url: Url) {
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
