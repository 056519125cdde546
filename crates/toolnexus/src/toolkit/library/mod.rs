//! The prompts and resources of all sources, as one library in which each request goes to its owner.
//!
//! A URI belongs to the first of these: the source whose tool shows it as a page, the one that has
//! returned it in a result, the first that lists it, and the one whose template fits it best. Any other
//! source that has the same URI gets a marked one in its place. Once a client has seen an item in a
//! list, the item stays with its source for as long as that lists it.

mod links;
mod lists;
mod source;
mod uri;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use toolnexus_core::{
    Arguments, Completion, CompletionRequest, Content, Context, Error, ErrorKind, Library, Prompt,
    PromptMessages, Resource, ResourceContents, ResourceTemplate, SourceId, async_trait,
};

pub(super) use self::links::Links;
pub(super) use self::lists::Lists;
use self::source::{Fetch, Item, SourceLibrary};
pub(super) use self::uri::marked;
use super::Toolkit;

/// How long a server's client waits for one source's list, before it gets the last known one.
const MAX_LIST_WAIT: Option<Duration> = Some(Duration::from_secs(1));
/// How long a request waits for a list that could give its URI to an earlier source.
const MAX_OWNER_WAIT: Option<Duration> = Some(Duration::from_millis(100));

pub(super) struct Libraries {
    all: Vec<SourceLibrary>,
    /// The caller of the view that it belongs to. Each request is made as that caller.
    caller: Context,
    pages: Arc<HashMap<String, SourceId>>,
    links: Arc<Links>,
    list_patience: Option<Duration>,
}

impl Toolkit {
    /// It leaves out a source that is switched off or ruled out as a whole. Of one that the caller
    /// has only some tools of, it has just the pages that those show.
    pub(super) fn libraries(&self) -> Option<Libraries> {
        let (rules, sources) = (self.shared.rules.get(), self.sources());
        let on = sources
            .iter()
            .filter(|it| !rules.decide("", it.id(), false).is_ruled_out());
        let notifier = &self.shared.set.version.changes;
        let all = Vec::from_iter(on.filter_map(|source| {
            let library = SourceLibrary::of(source, notifier)?;
            if self.has_whole(source) {
                return Some(library);
            }
            let tools = source.tools().0;
            let specs = tools.iter().map(|tool| tool.spec());
            let allowed = specs.filter(|spec| self.passes_caller_filter(spec));
            library.only_pages(
                allowed
                    .filter_map(|it| Some(it.app_uri()?.to_owned()))
                    .collect(),
            )
        }));
        (!all.is_empty()).then(|| Libraries {
            // Only a server's client can be told that a list which was left out has come.
            list_patience: MAX_LIST_WAIT.filter(|_| self.view.is_fixed && all.len() > 1),
            all,
            caller: self.view.caller.clone().unwrap_or_default(),
            pages: Arc::clone(&self.with_sources(|set| set.preview()).pages),
            links: Arc::clone(&self.shared.links),
        })
    }
}

/// Whether a part of a result names a resource, which a client may go on to read.
pub(super) fn has_uri(part: &Content) -> bool {
    matches!(
        part,
        Content::ResourceLink { .. } | Content::Resource { .. }
    )
}

fn unknown(what: &str, name: &str) -> Error {
    Error::new(
        ErrorKind::InvalidArguments,
        format!("unknown {what} `{name}`"),
    )
}

impl Libraries {
    fn get(&self, id: &SourceId) -> Option<&SourceLibrary> {
        self.all.iter().find(|it| it.id == *id)
    }

    /// Returns the items of all sources in order of precedence, each with its source and with
    /// whether that source owns it. `claimant` gives the owner of a key that has one apart from lists.
    async fn gather<'a, T: Item>(
        &'a self,
        claimant: impl Fn(&str) -> Option<&'a SourceLibrary>,
    ) -> Vec<(&'a SourceLibrary, T, bool)> {
        let updates = self
            .all
            .iter()
            .map(|it| it.update::<T>(Fetch::Always, self.list_patience));
        join_all(updates).await;
        let lists = Vec::from_iter(
            self.all
                .iter()
                .map(|it| (it, T::list(&it.lists).hand_out())),
        );

        let mut owners = HashMap::new();
        for only_owned in [true, false] {
            for (source, items) in &lists {
                let owned = T::list(&source.lists).owned.lock();
                let keys = items.iter().map(Item::key);
                for key in keys.filter(|key| !only_owned || owned.contains(&**key)) {
                    owners
                        .entry(key)
                        .or_insert_with_key(|key| &claimant(key).unwrap_or(source).id);
                }
            }
        }
        let mut all = Vec::new();
        for (source, items) in &lists {
            let mut owned = HashSet::new();
            for item in &**items {
                let is_owner = owners.get(&item.key()) == Some(&&source.id);
                owned.extend(is_owner.then(|| item.key().into_owned()));
                all.push((*source, item.clone(), is_owner));
            }
            *T::list(&source.lists).owned.lock() = owned;
        }
        all
    }

    /// The source that owns a listed item.
    fn lister<T: Item>(&self, key: &str) -> Option<&SourceLibrary> {
        let claims = self
            .all
            .iter()
            .filter_map(|it| Some((it.claim::<T>(key)?, it)));
        Some(claims.min_by_key(|(was_owner, _)| !was_owner)?.1)
    }

    /// Looks in the known lists, and then in each fresh one as it comes.
    async fn find<'a, T, F: Future>(
        &'a self,
        update: impl Fn(&'a SourceLibrary, Fetch, Option<Duration>) -> F,
        patience: Option<Duration>,
        look: impl Fn() -> Option<T>,
    ) -> Option<T> {
        join_all(
            self.all
                .iter()
                .map(|it| update(it, Fetch::IfChanged, MAX_OWNER_WAIT)),
        )
        .await;
        let mut updates = FuturesUnordered::from_iter(
            self.all
                .iter()
                .map(|it| update(it, Fetch::Always, patience)),
        );
        loop {
            if let Some(found) = look() {
                return Some(found);
            }
            updates.next().await?;
        }
    }

    async fn owner_of_prompt(&self, name: &str) -> Result<&SourceLibrary, Error> {
        let found = self.find(SourceLibrary::update::<Prompt>, None, || {
            self.lister::<Prompt>(name)
        });
        found.await.ok_or_else(|| unknown("prompt", name))
    }

    /// The source that has given a URI out without a list.
    fn claimant(&self, uri: &str) -> Option<&SourceLibrary> {
        let of_page = self.pages.get(uri).and_then(|id| self.get(id));
        of_page.or_else(|| self.get(&self.links.owner(uri)?))
    }

    fn known_owner(&self, uri: &str) -> Option<&SourceLibrary> {
        let by_template = || {
            let lists = Vec::from_iter(
                self.all
                    .iter()
                    .map(SourceLibrary::items::<ResourceTemplate>),
            );
            let templates = lists.iter().flat_map(|it| it.iter());
            let fits = templates.filter_map(|it| Some((uri::fit(it.uri_template(), uri)?, it)));
            let (_, best) = fits.min_by_key(|(fit, _)| Reverse(*fit))?;
            self.lister::<ResourceTemplate>(&best.key())
        };
        self.claimant(uri)
            .or_else(|| self.lister::<Resource>(uri))
            .or_else(by_template)
    }

    /// The source that a URI is marked for, and its own URI.
    fn marked_owner<'a>(&self, uri: &'a str) -> Option<(&SourceLibrary, &'a str)> {
        self.all
            .iter()
            .find_map(|it| Some((it, uri::unmarked(uri, &it.id)?)))
    }

    /// The owner of a URI, and the URI that it has there.
    async fn owner<'a>(&self, uri: &'a str) -> Option<(&SourceLibrary, &'a str)> {
        let only = self.all.first().filter(|_| self.all.len() == 1);
        let sure = only.or_else(|| self.claimant(uri)).map(|it| (it, uri));
        if let Some(owner) = self.marked_owner(uri).or(sure) {
            return Some(owner);
        }
        let found = self.find(SourceLibrary::update_resources, MAX_LIST_WAIT, || {
            self.known_owner(uri)
        });
        Some((found.await?, uri))
    }

    /// Sees to it that the URI of each resource among `parts` leads back to `source`, which has
    /// returned them.
    pub(super) async fn own_links(&self, source: &SourceId, parts: Vec<&mut Content>) {
        if !parts.iter().any(|it| has_uri(it)) || self.get(source).is_none() {
            return;
        }
        if self.all.len() > 1 {
            join_all(
                self.all
                    .iter()
                    .map(|it| it.update_resources(Fetch::IfChanged, MAX_OWNER_WAIT)),
            )
            .await;
        }
        let claim = |uri: &str| match self.known_owner(uri) {
            Some(owner) if owner.id != *source => marked(uri, source),
            _ => {
                self.links.insert(uri, source);
                uri.to_owned()
            }
        };
        for part in parts {
            match part {
                Content::ResourceLink { uri, .. } => *uri = claim(uri),
                Content::Resource { resource, .. } => {
                    let uri = claim(resource.uri());
                    *resource = std::mem::take(resource).with_uri(uri);
                }
                _ => {}
            }
        }
    }

    /// Asks each source in turn for a URI that has no known owner. Those that are slow to list come
    /// last, since they may be as slow to refuse.
    async fn read_from_any(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        let mut sources = Vec::from_iter(&self.all);
        sources.sort_by_cached_key(|it| it.lists.resources.is_fetching());
        for source in sources {
            match source
                .calls
                .track_future(source.library.read_resource(uri, cx))
                .await
            {
                Err(error) if error.kind() != ErrorKind::Cancelled => {}
                outcome => return outcome,
            }
        }
        Err(unknown("resource", uri))
    }
}

#[async_trait]
impl Library for Libraries {
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        let (mut all, mut names) = (Vec::new(), HashSet::new());
        for (source, prompt, is_owner) in self.gather::<Prompt>(|_| None).await {
            match is_owner && names.insert(prompt.name().to_owned()) {
                true => all.push(prompt),
                false => tracing::warn!(
                    "the prompt `{}` of {} is left out: another has its name",
                    prompt.name(),
                    source.id
                ),
            }
        }
        Ok(all)
    }

    async fn get_prompt(
        &self,
        name: &str,
        args: Arguments,
        cx: &Context,
    ) -> Result<PromptMessages, Error> {
        let (cx, owner) = (
            cx.clone().with_identity(&self.caller),
            self.owner_of_prompt(name).await?,
        );
        let mut prompt = owner
            .calls
            .track_future(owner.library.get_prompt(name, args, &cx))
            .await?;
        self.own_links(&owner.id, prompt.contents_mut().collect())
            .await;
        Ok(prompt)
    }

    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        let (mut all, mut listed) = (Vec::new(), HashSet::new());
        for (source, resource, is_owner) in self.gather::<Resource>(|it| self.claimant(it)).await {
            let uri = match is_owner {
                true => resource.uri().to_owned(),
                false => marked(resource.uri(), &source.id),
            };
            all.extend(listed.insert(uri.clone()).then(|| resource.with_uri(uri)));
        }
        Ok(all)
    }

    async fn resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        let mut all = Vec::new();
        for (source, template, is_owner) in self.gather::<ResourceTemplate>(|_| None).await {
            let text = marked(template.uri_template(), &source.id);
            all.push(match is_owner {
                true => template,
                false => template.with_uri_template(text),
            });
        }
        Ok(all)
    }

    async fn read_resource(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        let cx = &cx.clone().with_identity(&self.caller);
        let Some((owner, own_uri)) = self.owner(uri).await else {
            return self.read_from_any(uri, cx).await;
        };
        let contents = owner
            .calls
            .track_future(owner.library.read_resource(own_uri, cx))
            .await?;
        let as_asked = |it: ResourceContents| {
            if it.uri() == own_uri {
                it.with_uri(uri)
            } else {
                it
            }
        };
        Ok(contents.into_iter().map(as_asked).collect())
    }

    async fn complete_argument(
        &self,
        request: CompletionRequest,
        cx: &Context,
    ) -> Result<Completion, Error> {
        let template = request.template().unwrap_or_default();
        let (owner, target) = match (request.prompt(), self.marked_owner(template)) {
            (Some(name), _) => (self.owner_of_prompt(name).await?, name),
            (None, Some(marked)) => marked,
            (None, None) => {
                let look = || {
                    self.lister::<ResourceTemplate>(&uri::shape(template))
                        .or_else(|| self.known_owner(template))
                };
                let found = self
                    .find(SourceLibrary::update_resources, MAX_LIST_WAIT, look)
                    .await;
                (
                    found.ok_or_else(|| unknown("resource template", template))?,
                    template,
                )
            }
        };
        let (request, cx) = (
            request.clone().with_target(target),
            cx.clone().with_identity(&self.caller),
        );
        owner
            .calls
            .track_future(owner.library.complete_argument(request, &cx))
            .await
    }
}
