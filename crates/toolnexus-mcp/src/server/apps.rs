//! MCP Apps: the tools that a page calls through the client that shows it.
//!
//! A page was written for its own server, so it calls a tool by the name that the tool has there,
//! without our prefix. Some clients allow only a name that is in the list, so each such name is
//! listed too, as a tool that is not for models.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use rmcp::model::ClientCapabilities;
use serde_json::json;
use toolnexus_core::{Error, ErrorKind, Origin, Tool, ToolSource, ToolSpec};

use super::tool_list::ToolList;

pub(super) fn are_shown_by(client: Option<&ClientCapabilities>) -> bool {
    let extensions = client.and_then(|client| client.extensions.as_ref());
    extensions.is_some_and(|all| all.contains_key(crate::APPS))
}

/// The tools that pages may call: those of each source that has an app.
pub(super) struct PageTools {
    pub(super) source: Arc<dyn ToolSource>,
    tools: Vec<Arc<dyn Tool>>,
}

impl PageTools {
    pub(super) async fn of(source: Arc<dyn ToolSource>) -> Result<Self, Error> {
        let source = source.for_app_pages().unwrap_or(source);
        let mut tools = source.tools().await?;
        let owner = |tool: &Arc<dyn Tool>| tool.spec().origin().map(|it| it.source().clone());
        let is_of_app =
            |tool: &&Arc<dyn Tool>| tool.spec().app_uri().is_some() || !tool.spec().is_for_models();
        let with_apps: HashSet<_> = tools.iter().filter(is_of_app).map(owner).collect();
        tools.retain(|tool| tool.spec().is_for_apps() && with_apps.contains(&owner(tool)));
        Ok(Self { source, tools })
    }

    /// The tools under each name that a page may use. Our name for a tool comes before another's own.
    fn by_name(&self, exposed: impl Fn(&str) -> String) -> BTreeMap<String, Vec<&ToolSpec>> {
        let specs = || self.tools.iter().map(|tool| tool.spec());
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for spec in specs() {
            let own = spec.origin().map_or(spec.name(), Origin::name);
            by_name.entry(own.to_owned()).or_default().push(spec);
        }
        by_name.extend(specs().map(|spec| (exposed(spec.name()), vec![spec])));
        by_name
    }

    /// Adds each name that is not among `listed`, and that means one tool.
    pub(super) fn add_to(
        &self,
        list: &mut ToolList,
        listed: &HashSet<String>,
        exposed: impl Fn(&str) -> String,
    ) {
        for (name, specs) in self.by_name(exposed) {
            if let [spec] = specs[..]
                && !listed.contains(&name)
                && let Some(tool) = list.add(spec, name)
            {
                if !tool["_meta"]["ui"].is_object() {
                    tool["_meta"]["ui"] = json!({});
                }
                tool["_meta"]["ui"]["visibility"] = json!(["app"]);
            }
        }
    }

    /// Returns the source's name for the tool that a page calls `name`.
    ///
    /// # Errors
    ///
    /// If the apps of several servers have that name. A call does not say which page it is from.
    pub(super) fn find(
        &self,
        name: &str,
        exposed: impl Fn(&str) -> String,
    ) -> Result<Option<&str>, Error> {
        match &self.by_name(&exposed).remove(name).unwrap_or_default()[..] {
            [] => Ok(None),
            [spec] => Ok(Some(spec.name())),
            several => {
                let names = Vec::from_iter(several.iter().map(|spec| exposed(spec.name())));
                let message = format!(
                    "several apps have a tool `{name}`. Call one of: {}",
                    names.join(", ")
                );
                Err(Error::new(ErrorKind::UnknownTool, message))
            }
        }
    }
}
