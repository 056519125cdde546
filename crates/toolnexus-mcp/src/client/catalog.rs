//! What a server offers, as it listed it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::connection::Connection;
use super::reply;
use super::request::{self, RequestError};
use super::transport::{Fault, FaultKind, unwrap_tool};

const MAX_ITEMS: usize = 100_000;
const MAX_PAGES: usize = 10_000;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// The tools are kept as raw JSON, so that one malformed tool does not fail the rest.
    pub(super) tools: Vec<Box<RawValue>>,
    pub(super) instructions: Option<String>,
    pub(super) has_prompts: bool,
    pub(super) has_resources: bool,
    #[serde(default)]
    pub(super) has_completions: bool,
    /// How long the list of tools is good for, if the server says so and announces no changes.
    #[serde(skip)]
    pub(super) lifetime: Option<Duration>,
    /// The other lists that a cached file has. Whoever reads the file takes them out.
    #[serde(default, skip_serializing)]
    pub(super) lists: Lists,
}

/// One of the lists that a server offers besides its tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Prompts,
    Resources,
    Templates,
}

/// The latest items of each such list that has been fetched.
pub(super) type Lists = BTreeMap<Kind, Arc<[Value]>>;

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::Prompts, Self::Resources, Self::Templates];

    /// The method that fetches a page, and the key of its items.
    pub(super) fn method_and_key(self) -> (&'static str, &'static str) {
        match self {
            Self::Prompts => ("prompts/list", "prompts"),
            Self::Resources => ("resources/list", "resources"),
            Self::Templates => ("resources/templates/list", "resourceTemplates"),
        }
    }
}

impl Catalog {
    pub(super) async fn fetch(connection: &Connection) -> Result<Self, Fault> {
        let info = connection.info.as_deref();
        let offers = info
            .map(|info| info.capabilities.clone())
            .unwrap_or_default();
        let mut pages = Pages::new("tools");
        if offers.tools.is_some() {
            pages.fetch("tools/list", connection).await?;
        }
        let announces = offers.tools.is_some_and(|it| it.list_changed == Some(true));
        let tools = pages.items.iter().map(unwrap_tool);
        Ok(Self {
            tools: tools.filter_map(|tool| to_raw_value(tool).ok()).collect(),
            instructions: info.and_then(|info| info.instructions.clone()),
            has_prompts: offers.prompts.is_some(),
            has_resources: offers.resources.is_some(),
            has_completions: offers.completions.is_some(),
            lifetime: pages.lifetime.filter(|_| !announces),
            lists: Lists::new(),
        })
    }

    pub(super) fn offers(&self, kind: Kind) -> bool {
        match kind {
            Kind::Prompts => self.has_prompts,
            Kind::Resources | Kind::Templates => self.has_resources,
        }
    }
}

impl PartialEq for Catalog {
    fn eq(&self, other: &Self) -> bool {
        serde_json::to_string(self).ok() == serde_json::to_string(other).ok()
    }
}

/// Collects a paged list. It ends at a cursor that is missing, empty or seen before.
pub(super) struct Pages {
    key: &'static str,
    next: Option<Value>,
    cursors: HashSet<String>,
    pub(super) items: Vec<Value>,
    /// The shortest `ttlMs` of a page.
    lifetime: Option<Duration>,
}

impl Pages {
    /// Starts a list whose items are under `key` in each page.
    pub(super) fn new(key: &'static str) -> Self {
        Self {
            key,
            next: Some(json!({})),
            cursors: HashSet::new(),
            items: Vec::new(),
            lifetime: None,
        }
    }

    /// Fetches every page. A server that does not know the method has no items.
    pub(super) async fn fetch(
        &mut self,
        method: &str,
        connection: &Connection,
    ) -> Result<(), Fault> {
        while let Some(params) = self.next_params() {
            match request::send(connection, method, &params, None).await {
                Ok(page) => self.add(reply::into_json(page).unwrap_or_default()),
                Err(RequestError::Rejected(refusal))
                    if refusal.code == ErrorCode::METHOD_NOT_FOUND =>
                {
                    break;
                }
                Err(RequestError::Rejected(refusal)) => Err(format!(
                    "it refused to list its {}: {}",
                    self.key, refusal.message
                )),
                Err(RequestError::Fault(fault)) => return Err(fault),
            }
            .map_err(|cause| Fault::new(FaultKind::Refused, cause))?;
        }
        Ok(())
    }

    pub(super) fn next_params(&mut self) -> Option<Value> {
        self.next.take()
    }

    pub(super) fn add(&mut self, mut page: Value) -> Result<(), String> {
        let key = self.key;
        match page.get_mut(key).map(Value::take) {
            Some(Value::Array(items)) => self.items.extend(items),
            // Go writes an empty list as `null`.
            Some(Value::Null) => {}
            _ => return Err(format!("its reply has no list of `{key}`")),
        }
        if self.items.len() > MAX_ITEMS || self.cursors.len() >= MAX_PAGES {
            return Err(format!(
                "it lists over {MAX_ITEMS} {key}, or over {MAX_PAGES} pages"
            ));
        }
        let lifetime = page["ttlMs"].as_u64().map(Duration::from_millis);
        self.lifetime = self.lifetime.into_iter().chain(lifetime).min();
        let cursor = page["nextCursor"]
            .as_str()
            .filter(|cursor| !cursor.is_empty());
        let unseen = cursor.filter(|&cursor| self.cursors.insert(cursor.to_owned()));
        self.next = unseen.map(|cursor| json!({"cursor": cursor}));
        Ok(())
    }
}
