use serde::{Deserialize, Serialize};

use crate::Metadata;

/// What a tool says about its own effects. Serializes as MCP's tool annotations.
///
/// A hint that is not given reads as the cautious answer. Hints are claims: trust them as far as
/// you trust the source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hints {
    #[serde(flatten)]
    extra: Metadata,
    #[serde(skip_serializing_if = "Option::is_none")]
    read_only_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destructive_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotent_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    open_world_hint: Option<bool>,
}

impl Hints {
    /// No claims.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says whether the tool changes nothing.
    pub fn read_only(mut self, yes: bool) -> Self {
        self.read_only_hint = Some(yes);
        self
    }

    /// Says whether the tool may overwrite or delete, rather than only add.
    pub fn destructive(mut self, yes: bool) -> Self {
        self.destructive_hint = Some(yes);
        self
    }

    /// Says whether a second call with the same arguments has no further effect.
    pub fn idempotent(mut self, yes: bool) -> Self {
        self.idempotent_hint = Some(yes);
        self
    }

    /// Says whether the tool reaches beyond a closed set of things, as a web search does.
    pub fn open_world(mut self, yes: bool) -> Self {
        self.open_world_hint = Some(yes);
        self
    }

    /// Whether the tool changes nothing. `false` unless it says so.
    pub fn is_read_only(&self) -> bool {
        self.read_only_hint.unwrap_or(false)
    }

    /// Whether the tool may overwrite or delete. `true` unless it is read-only or says otherwise.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.destructive_hint.unwrap_or(true)
    }

    /// Whether a call is safe to repeat. `false` unless the tool is read-only or says so.
    pub fn is_idempotent(&self) -> bool {
        self.is_read_only() || self.idempotent_hint.unwrap_or(false)
    }

    /// Whether the tool reaches an open world. `true` unless it says otherwise.
    pub fn is_open_world(&self) -> bool {
        self.open_world_hint.unwrap_or(true)
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
