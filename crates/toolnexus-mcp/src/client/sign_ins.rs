//! The address to which callers' browsers come back, and the servers that wait for them there.

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use serde_json::json;
use toolnexus_core::{Error, async_trait};
use toolnexus_io::http;
use url::form_urlencoded;

use super::digest::digest;

pub(crate) const CALLBACK_PATH: &str = "/oauth/callback";

/// Receives the browsers of callers who sign in to an MCP server that has `oauth.perCaller`.
///
/// Give one clone to [`McpOptions::sign_ins`](crate::McpOptions::sign_ins), and another to
/// `McpServerConfig::sign_ins`, which then serves `/oauth/callback`. An app with no MCP server
/// answers that path with `callback`. Both need the feature `server`.
///
/// A sign-in that is under way is kept in the [`TokenStore`](crate::TokenStore), so replicas that
/// share a store can finish each other's.
///
/// ```
/// use toolnexus_mcp::{McpOptions, SignIns};
///
/// # fn main() -> anyhow::Result<()> {
/// let sign_ins = SignIns::at("https://tools.example.com")?;
/// let options = McpOptions::new().sign_ins(sign_ins.clone());
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct SignIns(Arc<Inner>);

#[derive(Default)]
struct Inner {
    redirect_uri: OnceLock<String>,
    /// Each with the [`tag`] of its server.
    receivers: Mutex<Vec<(String, Weak<dyn Receiver>)>>,
}

/// One server that callers sign in to.
#[async_trait]
pub(super) trait Receiver: Send + Sync {
    /// Returns `None` if no sign-in of this server has that state.
    async fn receive(self: Arc<Self>, browser: &Browser<'_>) -> Option<Visit>;
}

/// A browser that has come back from an authorization server.
pub(super) struct Browser<'a> {
    pub(super) query: &'a str,
    pub(super) state: &'a str,
    /// The caller as whom its request is identified, if it is.
    pub(super) visitor: Option<&'a str>,
}

/// What has come of a browser's return.
#[cfg_attr(
    not(feature = "server"),
    expect(dead_code, reason = "only a server shows it")
)]
pub(crate) enum Visit {
    SignedIn {
        server: String,
        caller: String,
    },
    /// It counts once the caller has entered the code.
    NeedsCode {
        server: String,
        caller: String,
        tool: String,
        code: String,
    },
    OtherCaller,
    Failed(String),
    /// Nothing is used up, so loading the page again may work.
    StoreDown,
}

impl SignIns {
    /// Creates one whose address is that of the server which is given it. That works only for a
    /// server that listens on loopback.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates one for a gateway that browsers reach at `public_url`. They come back to that URL
    /// with `/oauth/callback` added, which is the redirect URI to register for a client of your own.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](toolnexus_core::ErrorKind::InvalidConfig) unless it is an HTTPS URL, or an
    /// HTTP one on loopback, with no user and no query.
    pub fn at(public_url: &str) -> Result<Self, Error> {
        let url = http::parse_url(public_url).filter(|url| {
            (url.scheme() == "https" || http::is_loopback(url)) && http::shown(url) == url.as_str()
        });
        let url = url.ok_or_else(|| {
            Error::invalid_config(
                "the public URL must be like https://tools.example.com, with no user and no \
                 query; http:// is only for loopback",
            )
        })?;
        let sign_ins = Self::new();
        sign_ins.set_default_url(url.as_str());
        Ok(sign_ins)
    }

    /// Sets the public URL, unless there is one.
    pub(crate) fn set_default_url(&self, url: &str) {
        let redirect_uri = || format!("{}{CALLBACK_PATH}", url.trim_end_matches('/'));
        self.0.redirect_uri.get_or_init(redirect_uri);
    }

    pub(super) fn redirect_uri(&self) -> Option<&str> {
        self.0.redirect_uri.get().map(String::as_str)
    }

    pub(super) fn register(&self, server: &str, receiver: Weak<dyn Receiver>) {
        let mut receivers = self.0.receivers.lock();
        receivers.retain(|(_, it)| it.strong_count() > 0);
        receivers.push((tag(server), receiver));
    }

    /// Hands a browser to the server whose sign-in it ends. It returns `None` if there is none.
    #[cfg_attr(
        not(feature = "server"),
        expect(dead_code, reason = "only a server gets browsers")
    )]
    pub(crate) async fn receive(&self, query: &str, visitor: Option<&str>) -> Option<Visit> {
        let (_, state) = form_urlencoded::parse(query.as_bytes()).find(|it| it.0 == "state")?;
        let browser = Browser {
            query,
            state: &state,
            visitor,
        };
        let mut receivers = self.0.receivers.lock().clone();
        receivers.retain(|(tag, _)| state.starts_with(tag));
        for receiver in receivers.iter().filter_map(|(_, it)| it.upgrade()) {
            if let Some(visit) = receiver.receive(&browser).await {
                return Some(visit);
            }
        }
        None
    }
}

/// What the `state` of each sign-in to this server starts with.
pub(super) fn tag(server: &str) -> String {
    format!("{:.8}", digest(&json!(server)))
}

impl fmt::Debug for SignIns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SignIns")
            .field(&self.redirect_uri())
            .finish()
    }
}
