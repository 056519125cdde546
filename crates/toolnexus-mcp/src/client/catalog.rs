//! What a server offers, as it listed it.

use std::collections::HashSet;

use rmcp::model::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::connection::{Connection, RequestError};
use super::reply::Reply;
use super::transport::{Fault, FaultKind};

const MAX_ITEMS: usize = 100_000;
const MAX_PAGES: usize = 10_000;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Catalog {
    /// The tools are kept as raw JSON, so that one malformed tool does not fail the rest.
    pub(super) tools: Vec<Box<RawValue>>,
    pub(super) instructions: Option<String>,
    pub(super) has_prompts: bool,
    pub(super) has_resources: bool,
}

impl Catalog {
    pub(super) async fn fetch(connection: &Connection) -> Result<Self, Fault> {
        let info = connection.info.as_deref();
        let offers = info
            .map(|info| info.capabilities.clone())
            .unwrap_or_default();
        let mut pages = Pages::new("tools");
        while let Some(params) = pages.next_params().filter(|_| offers.tools.is_some()) {
            match connection.request("tools/list", params, None).await {
                Ok(page) => pages.add(Value::from_result(page).unwrap_or_default()),
                Err(RequestError::Rejected(refusal))
                    if refusal.code == ErrorCode::METHOD_NOT_FOUND =>
                {
                    break;
                }
                Err(RequestError::Rejected(refusal)) => {
                    Err(format!("it refused to list its tools: {}", refusal.message))
                }
                Err(RequestError::Fault(fault)) => return Err(fault),
            }
            .map_err(|cause| Fault::new(FaultKind::Refused, cause))?;
        }
        Ok(Self {
            tools: pages
                .items
                .iter()
                .filter_map(|tool| to_raw_value(tool).ok())
                .collect(),
            instructions: info.and_then(|info| info.instructions.clone()),
            has_prompts: offers.prompts.is_some(),
            has_resources: offers.resources.is_some(),
        })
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
}

impl Pages {
    /// Starts a list whose items are under `key` in each page.
    pub(super) fn new(key: &'static str) -> Self {
        Self {
            key,
            next: Some(json!({})),
            cursors: HashSet::new(),
            items: Vec::new(),
        }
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
        let cursor = page["nextCursor"]
            .as_str()
            .filter(|cursor| !cursor.is_empty());
        let unseen = cursor.filter(|&cursor| self.cursors.insert(cursor.to_owned()));
        self.next = unseen.map(|cursor| json!({"cursor": cursor}));
        Ok(())
    }
}
