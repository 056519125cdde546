//! A server's prompts and resources.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus_core::{
    Arguments, Completion, CompletionRequest, Context, Error, ErrorKind, Library, Prompt,
    PromptMessages, Resource, ResourceContents, ResourceTemplate, async_trait,
};

use super::catalog::{Catalog, Kind, Pages};
use super::exchange::Exchange;
use super::items;
use super::launch::Launch;
use super::session::Lease;
use super::supervisor::Supervisor;

pub(super) struct McpLibrary {
    pub(super) supervisor: Arc<Supervisor>,
    pub(super) launch: Arc<Launch>,
    pub(super) catalog: Arc<Catalog>,
}

impl McpLibrary {
    async fn request(&self, method: &str, params: Value, cx: &Context) -> Result<Value, Error> {
        let request = |cx| async move {
            Exchange::new(&self.supervisor, &cx, true)
                .run(method, params)
                .await
        };
        cx.timed(method, self.launch.call_timeout, request).await
    }

    fn failed(&self, method: &str, cause: impl Display) -> Error {
        let server = self.supervisor.name();
        let message = format!("the MCP server `{server}` failed `{method}`: {cause}");
        Error::new(ErrorKind::Other, self.launch.secrets.hide(message))
    }

    /// Sends a request, and reads the part of its result at the JSON pointer `part`.
    async fn get<T: DeserializeOwned>(
        &self,
        (method, part): (&str, &str),
        params: Value,
        cx: &Context,
    ) -> Result<T, Error> {
        let mut result = self.request(method, params, cx).await?;
        let part = result
            .pointer_mut(part)
            .map(Value::take)
            .unwrap_or_default();
        serde_json::from_value(part)
            .map_err(|error| self.failed(method, format_args!("its result is malformed: {error}")))
    }

    /// Returns a list. A server that is not running is not started for one that is known.
    async fn list<T: DeserializeOwned>(&self, kind: Kind) -> Result<Vec<T>, Error> {
        let known = self.supervisor.state.borrow().lists.get(&kind).cloned();
        let items = match known.filter(|_| self.supervisor.lease().is_none()) {
            _ if !self.catalog.offers(kind) => return Ok(Vec::new()),
            Some(known) => known,
            None => self.fetch(kind).await?,
        };
        let (items, notices) = items::read(kind, &items, &self.launch.secrets);
        self.supervisor.item_notices.lock().insert(kind, notices);
        Ok(items)
    }

    async fn fetch(&self, kind: Kind) -> Result<Arc<[Value]>, Error> {
        let (method, key) = kind.method_and_key();
        let mut pages = Pages::new(key);
        while let Some(params) = pages.next_params() {
            let page = match self.request(method, params, &Context::new()).await {
                // Many servers offer resources, and know nothing of templates.
                Err(error) if error.kind() == ErrorKind::Unsupported => break,
                page => page?,
            };
            pages
                .add(page)
                .map_err(|cause| self.failed(method, cause))?;
        }
        let items = pages.items.into();
        // Until the session has fetched the list itself, it must still see that the cached one,
        // which a client may have, is out of date.
        let is_first = |it: &Lease| it.must_fill_cache.load(Ordering::Relaxed);
        if let Some(lease) = self.supervisor.lease().filter(|it| !is_first(it))
            && self.supervisor.remember(kind, &items)
        {
            self.supervisor.save(lease.connection.launch()).await;
        }
        Ok(items)
    }

    /// The server's own name for a prompt.
    fn own_name<'a>(&self, name: &'a str) -> Result<&'a str, Error> {
        let unknown = || {
            Error::new(
                ErrorKind::InvalidArguments,
                format!("unknown prompt `{name}`"),
            )
        };
        let prefix = self.launch.presentation.prefixed("");
        name.strip_prefix(&prefix).ok_or_else(unknown)
    }
}

#[async_trait]
impl Library for McpLibrary {
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        let prefixed = |prompt: Prompt| {
            let name = self.launch.presentation.prefixed(prompt.name());
            prompt.with_name(name)
        };
        let prompts = self.list(Kind::Prompts).await?;
        Ok(prompts.into_iter().map(prefixed).collect())
    }

    async fn get_prompt(
        &self,
        name: &str,
        args: Arguments,
        cx: &Context,
    ) -> Result<PromptMessages, Error> {
        let params = json!({"name": self.own_name(name)?, "arguments": args});
        self.get(("prompts/get", ""), params, cx).await
    }

    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        self.list(Kind::Resources).await
    }

    async fn resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        self.list(Kind::Templates).await
    }

    async fn read_resource(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        if !self.catalog.has_resources {
            let message = format!("unknown resource `{uri}`");
            return Err(Error::new(ErrorKind::InvalidArguments, message));
        }
        self.get(("resources/read", "/contents"), json!({"uri": uri}), cx)
            .await
    }

    async fn complete_argument(
        &self,
        mut request: CompletionRequest,
        cx: &Context,
    ) -> Result<Completion, Error> {
        if let Some(name) = request.prompt() {
            let name = self.own_name(name)?.to_owned();
            request = request.with_target(name);
        }
        // Revision 2024-11-05 has no capability for this, so a running server is asked regardless.
        if !self.catalog.has_completions && self.supervisor.lease().is_none() {
            return Ok(Completion::default());
        }
        match self
            .get(("completion/complete", "/completion"), json!(request), cx)
            .await
        {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Completion::default()),
            outcome => outcome,
        }
    }
}
