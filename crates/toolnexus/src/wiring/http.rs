//! The user's client and credentials, for every source that speaks HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;

use toolnexus_core::{Credentials, Notice, NoticeKind, SourceId};
use toolnexus_io::http::{HttpOptions, reqwest};

use super::Wired;
use crate::ToolkitBuilder;

/// The kinds of source that speak HTTP.
const KINDS: [&str; 3] = ["mcp", "a2a", "http"];

#[derive(Default)]
pub(super) struct Settings {
    pub(super) client: Option<reqwest::Client>,
    pub(super) credentials: BTreeMap<SourceId, Arc<dyn Credentials>>,
}

impl ToolkitBuilder {
    /// Asks `credentials` for the headers of each request to one source. By default a source has
    /// only the headers of its config.
    ///
    /// `source` is the id of a remote MCP server, an agent or an OpenAPI document, such as
    /// `mcp:github`, `a2a:planner` or `http:billing`. If there is none with that id, the report says
    /// so. A source that you add with [`source`](Self::source) takes them in its own config.
    ///
    /// ```
    /// use toolnexus::{CallerToken, Toolkit};
    ///
    /// struct User { github_token: String }
    ///
    /// let token = CallerToken::new(|cx| Some(cx.extension::<User>()?.github_token.clone()));
    /// let builder = Toolkit::builder().mcp_config("mcp.json").credentials("mcp:github", token);
    /// ```
    pub fn credentials(
        mut self,
        source: impl Into<SourceId>,
        credentials: impl Credentials + 'static,
    ) -> Self {
        let all = &mut self.wiring.http.credentials;
        all.insert(source.into(), Arc::new(credentials));
        self
    }

    /// Reaches MCP servers, agents and OpenAPI services with a client of your own, such as one with
    /// a private CA or a client certificate. A source whose own config has a client keeps that.
    ///
    /// Build it with `redirect(Policy::none())`. A client that follows redirects itself is refused
    /// wherever that could take a header or a key to another origin.
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.wiring.http.client = Some(client);
        self
    }
}

impl Settings {
    pub(super) fn of(&self, source: &SourceId) -> HttpOptions {
        let mut options = HttpOptions::default();
        options.client.clone_from(&self.client);
        options.credentials = self.credentials.get(source).cloned();
        options
    }

    /// Adds a notice for the credentials that no source takes.
    pub(super) fn check(&self, mut wired: Wired) -> Wired {
        for id in self.credentials.keys() {
            let is_wired = wired.sources.iter().any(|it| it.source.id() == id);
            if !is_wired || !KINDS.contains(&id.kind()) {
                let message = format!(
                    "there are credentials for `{id}`, which is no MCP server, agent or OpenAPI document here"
                );
                wired
                    .notices
                    .push(Notice::new(NoticeKind::Warning, message));
            }
        }
        wired
    }
}
