use std::collections::HashSet;
use std::sync::Arc;

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::source::forward_to;
use crate::{Context, Error, ErrorKind, Tool, ToolSource, async_trait};

/// Chooses tools by name or glob, such as `github_*`. The default keeps all.
///
/// ```
/// use toolnexus_core::ToolFilter;
///
/// let filter = ToolFilter::default().include(["git_*"])?.exclude(["git_push"])?;
/// assert!(filter.allows("git_log") && !filter.allows("git_push") && !filter.allows("bash"));
/// # Ok::<(), toolnexus_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ToolFilter {
    include: Option<Patterns>,
    exclude: Patterns,
}

#[derive(Clone, Debug, Default)]
struct Patterns {
    written: Vec<String>,
    set: GlobSet,
}

impl ToolFilter {
    /// Keeps only the tools that match one of `patterns`, or a pattern from an earlier call. By
    /// default every tool is included.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig) if a glob is invalid, or if an included pattern
    /// is itself excluded.
    pub fn include(
        mut self,
        patterns: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self, Error> {
        self.include.get_or_insert_default().add(patterns)?;
        self.checked()
    }

    /// Leaves out the tools that match one of `patterns`, even if they are included.
    ///
    /// # Errors
    ///
    /// The same as for [`include`](Self::include).
    pub fn exclude(
        mut self,
        patterns: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self, Error> {
        self.exclude.add(patterns)?;
        self.checked()
    }

    /// Returns whether the tool of this name is kept.
    pub fn allows(&self, name: &str) -> bool {
        self.allows_known_as(&[name])
    }

    /// Like [`allows`](Self::allows), for a tool that has several names. A pattern applies if it
    /// matches any of them.
    #[doc(hidden)]
    pub fn allows_known_as(&self, names: &[&str]) -> bool {
        let has = |patterns: &Patterns| names.iter().any(|name| patterns.set.is_match(name));
        self.include.as_ref().is_none_or(has) && !has(&self.exclude)
    }

    /// The patterns that match none of these names.
    #[doc(hidden)]
    pub fn unmatched<'a>(&self, names: impl Iterator<Item = &'a String> + Clone) -> Vec<&String> {
        let mut unmatched = Vec::new();
        for Patterns { written, set } in self.include.iter().chain([&self.exclude]) {
            let matched: HashSet<usize> =
                names.clone().flat_map(|name| set.matches(name)).collect();
            let places = written.iter().enumerate();
            unmatched.extend(
                places.filter_map(|(at, pattern)| (!matched.contains(&at)).then_some(pattern)),
            );
        }
        unmatched
    }

    /// Wraps `source` so that it offers only the tools that this filter keeps, even after its list
    /// changes.
    ///
    /// For a toolkit, use its `view` method instead, which also filters what a search finds.
    pub fn apply<S: ToolSource>(self, source: S) -> Filtered<S> {
        Filtered {
            source,
            filter: self,
        }
    }

    fn checked(self) -> Result<Self, Error> {
        let mut included = self.include.iter().flat_map(|include| &include.written);
        match included.find(|pattern| {
            self.exclude.written.contains(pattern) || self.exclude.set.is_match(pattern)
        }) {
            Some(pattern) => Err(Error::invalid_config(format!(
                "`{pattern}` is both included and excluded"
            ))),
            None => Ok(self),
        }
    }
}

impl Patterns {
    fn add(&mut self, patterns: impl IntoIterator<Item: Into<String>>) -> Result<(), Error> {
        let bad = |error: globset::Error| Error::invalid_config(error.to_string());
        self.written.extend(patterns.into_iter().map(Into::into));
        let mut set = GlobSetBuilder::new();
        for pattern in &self.written {
            set.add(Glob::new(pattern).map_err(bad)?);
        }
        self.set = set.build().map_err(bad)?;
        Ok(())
    }
}

/// A source that offers only the tools that a [`ToolFilter`] keeps. [`ToolFilter::apply`] creates
/// one.
#[derive(Clone, Debug)]
pub struct Filtered<S> {
    source: S,
    filter: ToolFilter,
}

// `for_many_clients` is not forwarded on purpose. The source that it returns may have a search
// tool, which would reveal the tools that the filter hides.
#[async_trait]
impl<S: ToolSource> ToolSource for Filtered<S> {
    forward_to!(self => self.source);

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let mut tools = self.source.tools().await?;
        tools.retain(|tool| self.filter.allows(tool.spec().name()));
        Ok(tools)
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        if self.filter.allows(name) {
            match self.source.resolve(name).await {
                // The source's suggestions could name a tool that the filter hides.
                Err(error) if error.kind() == ErrorKind::UnknownTool => {}
                outcome => return outcome,
            }
        }
        Err(Error::unknown_tool(name, &self.tools().await?))
    }

    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        let source = self.source.for_caller(cx)?;
        Some(Arc::new(self.filter.clone().apply(source)))
    }

    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        let source = self.source.for_inner_calls()?;
        Some(Arc::new(self.filter.clone().apply(source)))
    }

    fn for_app_pages(&self) -> Option<Arc<dyn ToolSource>> {
        let source = self.source.for_app_pages()?;
        Some(Arc::new(self.filter.clone().apply(source)))
    }
}
