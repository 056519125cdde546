//! A server's prompts and resources.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus_core::{
    Arguments, Context, Error, ErrorKind, Library, Prompt, PromptMessages, Resource,
    ResourceContents, ResourceTemplate, async_trait,
};

use super::catalog::{Catalog, Pages};
use super::exchange::Exchange;
use super::launch::Launch;
use super::reply::Reply;
use super::supervisor::Supervisor;

pub(super) struct McpLibrary {
    pub(super) supervisor: Arc<Supervisor>,
    pub(super) launch: Arc<Launch>,
    pub(super) catalog: Arc<Catalog>,
}

impl McpLibrary {
    async fn request<T: Reply>(
        &self,
        method: &str,
        params: Value,
        cx: &Context,
    ) -> Result<T, Error> {
        let request = |cx| async move {
            Exchange::new(&self.supervisor, &cx, true)
                .run(method, params)
                .await
        };
        cx.timed(method, self.launch.call_timeout, request).await
    }

    /// Fetches all pages of a list. A malformed item is left out.
    async fn list<T: DeserializeOwned>(
        &self,
        is_offered: bool,
        method: &str,
        key: &'static str,
    ) -> Result<Vec<T>, Error> {
        let mut pages = Pages::new(key);
        while let Some(params) = pages.next_params().filter(|_| is_offered) {
            let page = match self.request(method, params, &Context::new()).await {
                // Many servers offer resources, and know nothing of templates.
                Err(error) if error.kind() == ErrorKind::Unsupported => break,
                page => page?,
            };
            let failed = |cause| {
                format!(
                    "the MCP server `{}` failed `{method}`: {cause}",
                    self.supervisor.name()
                )
            };
            pages
                .add(page)
                .map_err(|cause| Error::new(ErrorKind::Other, failed(cause)))?;
        }
        Ok(pages
            .items
            .into_iter()
            .filter_map(|item| serde_json::from_value(item).ok())
            .collect())
    }
}

#[async_trait]
impl Library for McpLibrary {
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        let prompts: Vec<Prompt> = self
            .list(self.catalog.has_prompts, "prompts/list", "prompts")
            .await?;
        let prefixed = |prompt: Prompt| {
            let name = self.launch.presentation.prefixed(prompt.name());
            prompt.with_name(name)
        };
        Ok(prompts.into_iter().map(prefixed).collect())
    }

    async fn get_prompt(
        &self,
        name: &str,
        args: Arguments,
        cx: &Context,
    ) -> Result<PromptMessages, Error> {
        let prefix = self.launch.presentation.prefixed("");
        let unknown = || {
            Error::new(
                ErrorKind::InvalidArguments,
                format!("unknown prompt `{name}`"),
            )
        };
        let name = name.strip_prefix(&prefix).ok_or_else(unknown)?;
        self.request("prompts/get", json!({"name": name, "arguments": args}), cx)
            .await
    }

    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        self.list(self.catalog.has_resources, "resources/list", "resources")
            .await
    }

    async fn resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        self.list(
            self.catalog.has_resources,
            "resources/templates/list",
            "resourceTemplates",
        )
        .await
    }

    async fn read_resource(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        #[derive(Deserialize)]
        struct Read {
            contents: Vec<ResourceContents>,
        }
        impl Reply for Read {}
        let Read { contents } = self
            .request("resources/read", json!({"uri": uri}), cx)
            .await?;
        Ok(contents)
    }
}
