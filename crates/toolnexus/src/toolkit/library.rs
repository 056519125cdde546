//! The prompts and resources of all sources, as one library.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use toolnexus_core::{
    Arguments, Context, Error, ErrorKind, Library, Prompt, PromptMessages, Resource,
    ResourceContents, ResourceTemplate, async_trait,
};

pub(super) struct Libraries {
    pub(super) all: Vec<Arc<dyn Library>>,
    /// The caller of the view that it belongs to. Each request is made as that caller.
    pub(super) caller: Context,
}

type List<T> = for<'a> fn(&'a dyn Library) -> BoxFuture<'a, Result<Vec<T>, Error>>;

impl Libraries {
    /// Returns the items of all libraries, each with its library. If two items have the same key,
    /// the first is kept. A library that fails is left out.
    async fn gather<T>(&self, list: List<T>, key: fn(&T) -> &str) -> Vec<(&dyn Library, T)> {
        let lists = join_all(self.all.iter().map(|library| list(&**library))).await;
        let (mut all, mut keys) = (Vec::new(), HashSet::new());
        for (library, items) in self.all.iter().zip(lists) {
            let items = items.inspect_err(|error| tracing::warn!("a list is left out: {error:#}"));
            let new = items
                .into_iter()
                .flatten()
                .filter(|item| keys.insert(key(item).to_owned()));
            all.extend(new.map(|item| (&**library, item)));
        }
        all
    }

    async fn all_prompts(&self) -> Vec<(&dyn Library, Prompt)> {
        self.gather(|library| library.prompts(), Prompt::name).await
    }

    async fn all_resources(&self) -> Vec<(&dyn Library, Resource)> {
        self.gather(|library| library.resources(), Resource::uri)
            .await
    }

    async fn all_templates(&self) -> Vec<(&dyn Library, ResourceTemplate)> {
        self.gather(
            |library| library.resource_templates(),
            ResourceTemplate::uri_template,
        )
        .await
    }

    /// The library that lists the URI, or else the one with the template that fits it best.
    async fn owner(&self, uri: &str) -> Option<&dyn Library> {
        if let [only] = &self.all[..] {
            return Some(&**only);
        }
        let (resources, templates) = tokio::join!(self.all_resources(), self.all_templates());
        let listed = resources.iter().find(|(_, resource)| resource.uri() == uri);
        let fit = |template: &ResourceTemplate| {
            let fixed = template.uri_template().split('{').next()?;
            uri.starts_with(fixed).then_some(fixed.len())
        };
        let fits = templates
            .iter()
            .rev()
            .filter_map(|(library, template)| Some((fit(template)?, *library)));
        let best = fits
            .max_by_key(|(length, _)| *length)
            .map(|(_, library)| library);
        listed.map(|(library, _)| *library).or(best)
    }
}

fn items<T>(owned: Vec<(&dyn Library, T)>) -> Result<Vec<T>, Error> {
    Ok(owned.into_iter().map(|(_, item)| item).collect())
}

#[async_trait]
impl Library for Libraries {
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        items(self.all_prompts().await)
    }

    async fn get_prompt(
        &self,
        name: &str,
        args: Arguments,
        cx: &Context,
    ) -> Result<PromptMessages, Error> {
        let cx = &cx.clone().with_identity(&self.caller);
        match self
            .all_prompts()
            .await
            .iter()
            .find(|(_, prompt)| prompt.name() == name)
        {
            Some((library, _)) => library.get_prompt(name, args, cx).await,
            None => Err(Error::new(
                ErrorKind::InvalidArguments,
                format!("unknown prompt `{name}`"),
            )),
        }
    }

    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        items(self.all_resources().await)
    }

    async fn resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        items(self.all_templates().await)
    }

    async fn read_resource(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        let cx = &cx.clone().with_identity(&self.caller);
        if let Some(library) = self.owner(uri).await {
            return library.read_resource(uri, cx).await;
        }
        // A tool's result may link to a resource that no library lists, so try each library in
        // turn.
        for library in &self.all {
            match library.read_resource(uri, cx).await {
                Err(error) if error.kind() != ErrorKind::Cancelled => {}
                outcome => return outcome,
            }
        }
        Err(Error::new(
            ErrorKind::InvalidArguments,
            format!("unknown resource `{uri}`"),
        ))
    }
}
